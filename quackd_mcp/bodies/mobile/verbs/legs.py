"""Moves that are built into a legged robot, which it is asked for by name."""

import math
from dataclasses import replace
from typing import Any, Literal

from quackd_mcp.bodies.mobile.base import Base
from quackd_mcp.bodies.mobile.verbs.driving import standing, upright
from quackd_mcp.bodies.seam import Call, Outcome, Verb
from quackd_mcp.common.numbers import rounded
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import VerbClass

_STARTS_WITHIN_S, _ENDS_WITHIN_S = 1.5, 7.0


class Kick(Args):
    leg: Literal["left", "right"] = "right"


class PerformSkill(Args):
    motion: Literal["hold", "kneel", "cuddle", "push_up", "crawl"]


async def skill(base: Base, name: str, call: Call) -> Outcome:
    """Run a built-in move. The robot answers on accepting it, so this watches it begin and end."""
    await base.act("skill", name)
    if not await base.until(lambda sense: sense.doing == name, _STARTS_WITHIN_S, call, name):
        return Outcome(False, f"the robot accepted {name}, but never began it")
    if not await base.until(lambda sense: sense.doing is None, _ENDS_WITHIN_S, call, name):
        return Outcome(False, f"{name} has not ended after {_ENDS_WITHIN_S:g} s")
    fell = base.sense().posture == "fallen"
    return Outcome(not fell, f"it fell during {name}" if fell else f"{name} ran to its end")


async def _take(base: Base, posture: str, call: Call, *action: str) -> Outcome:
    if base.sense().posture == posture:
        return Outcome(True, f"it is already {posture}")
    await base.act(*action)
    taken = await base.until(lambda sense: (sense.posture, sense.doing) == (posture, None), 8, call, posture)
    return Outcome(taken, f"it is {posture}" if taken else f"it is {base.sense().posture}, not {posture}")


def duck_verbs(base: Base) -> list[Verb[Any]]:
    async def sit(args: Args, call: Call) -> Outcome:
        return await _take(base, "sitting", call, "skill", "sit_toggle")

    async def stand(args: Args, call: Call) -> Outcome:
        # A seat is a latch that only the toggle releases, and the toggle would seat a duck in any other posture.
        action = ("skill", "sit_toggle") if base.sense().posture == "sitting" else ("enable",)
        return await _take(base, "standing", call, *action)

    async def kick(args: Kick, call: Call) -> Outcome:
        before = base.sense().ball
        done = await skill(base, f"kick_{args.leg}", call)
        if not done.ok or before is None or (after := base.sense().ball) is None:
            return replace(done, summary=f"{done.summary}; this robot cannot sense whether it hit anything")
        moved = rounded(math.dist(before, after), 2)
        said = f"the ball moved {moved:g} m" if moved else "the kick missed: the ball must be within 0.3 m, and ahead"
        return Outcome(moved > 0, said, {"ball_moved_m": moved})

    async def grab(args: Args, call: Call) -> Outcome:
        done = await skill(base, "ground_pick", call)
        if not done.ok or (holding := base.sense().holding) is None:
            return replace(done, summary=f"{done.summary}; this robot cannot sense what its beak holds")
        return Outcome(
            holding, "it holds the ball" if holding else "it missed: the ball must be within 0.3 m, and ahead"
        )

    return [
        Verb("sit", "Sit down.", Args, sit, check=upright),
        Verb("stand", "Stand from sitting.", Args, stand, check=upright),
        Verb("stand_up", "Get up after a fall, or switch the walking policy on.", Args, stand),
        Verb(
            "kick",
            "Kick what is just ahead.",
            Kick,
            kick,
            check=standing,
            grips=True,
            data_shape="{ball_moved_m}, if seen",
        ),
        Verb("grab", "Pick up what is just ahead with the beak.", Args, grab, check=standing, grips=True),
    ]


def humanoid_verbs(base: Base) -> list[Verb[Any]]:
    async def stand(args: Args, call: Call) -> Outcome:
        return await _take(base, "standing", call, "enable")

    async def perform(args: PerformSkill, call: Call) -> Outcome:
        return await skill(base, args.motion, call)

    return [
        Verb("stand", "Take the standing pose. It cannot get up from a fall.", Args, stand, VerbClass.CONFIRM, upright),
        Verb("perform", "Play a whole-body motion.", PerformSkill, perform, VerbClass.CONFIRM, standing),
    ]
