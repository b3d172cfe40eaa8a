"""`move`, and the one loop through which every velocity goes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from quackd_mcp.bodies.mobile.base import TICK_S, Base, BaseCommand, BaseState, Twist
from quackd_mcp.bodies.seam import Call, Outcome, Reading, Verb
from quackd_mcp.common.numbers import rounded
from quackd_mcp.common.schema import Args

# Lets a turn be weighed against a distance: one radian counts as this many metres.
_METRES_A_RADIAN = 0.2
_ENOUGH = 0.5
_NOT_STANDING = {
    "fallen": "It has fallen. Call stand_up if it has that verb; otherwise a person must stand it up.",
    "sitting": "It is sitting. Call stand first.",
    "kneeling": "It is kneeling. Call stand first.",
    "carried": "It is being carried. A person must put it down.",
    "idle": "Its walking policy is off. Call stand_up first.",
}


def standing(args: Args, reading: Reading) -> str | None:
    if doing := reading.values.get("doing"):
        return f"It is still in the middle of {doing}. Call again in a moment."
    return _NOT_STANDING.get(reading.values.get("posture", ""))


def upright(args: Args, reading: Reading) -> str | None:
    return None if reading.values.get("posture") in ("sitting", "kneeling") else standing(args, reading)


@dataclass(frozen=True)
class Driven:
    went: Twist
    """Metres forward and left, and radians turned, summed along the way."""
    seconds: float
    trouble: str | None


async def drive(base: Base, steer: Callable[[BaseState, float], Twist | None], limit_s: float) -> Driven:
    """Send what `steer` asks for, given a sample and the seconds so far, until it gives None or time is up."""
    began, last, went, trouble = base.now(), base.sense(), Twist(), None

    def follow() -> BaseState:
        nonlocal last, went
        now = base.sense()
        last, went = now, Twist(*(a + b for a, b in zip(went, last.pose.step_to(now.pose), strict=True)))
        return now

    try:
        while not trouble and (spent := base.now() - began) < limit_s - 1e-9 and (twist := steer(last, spent)):
            base.send(BaseCommand(base.clamped(twist)))
            await base.tick(min(TICK_S, limit_s - spent))
            trouble = _trouble(follow())
    finally:
        base.halt()
    seconds, moving = base.now() - began, await base.still_moving()
    follow()
    return Driven(went, seconds, trouble or (moving and f"{moving} did not stop"))


def _trouble(sense: BaseState) -> str | None:
    down = sense.posture not in (None, "standing") and f"is {sense.posture}"
    found = [part for part in (sense.touching and f"ran into the {sense.touching}", down) if part]
    return f"it {' and '.join(found)}" if found else None


class MoveBase(Args):
    vx: Annotated[float, Field(ge=-0.3, le=0.3, description="m/s forward.")] = 0.15
    vy: Annotated[float, Field(ge=-0.2, le=0.2, description="m/s to the left.")] = 0
    wz: Annotated[float, Field(ge=-1.5, le=1.5, description="rad/s to the left.")] = 0
    duration_s: Annotated[float, Field(gt=0, le=10)] = 1

    @property
    def twist(self) -> Twist:
        return Twist(self.vx, self.vy, self.wz)


def _share(went: Twist, twist: Twist, seconds: float) -> float:
    """How much of what was asked for was done, from 0 to about 1."""
    weights = (1, 1, _METRES_A_RADIAN**2)
    asked = sum(weight * rate * rate * seconds for weight, rate in zip(weights, twist, strict=True))
    return sum(math.prod(terms) for terms in zip(weights, twist, went, strict=True)) / asked if asked else 1.0


def move_verb(base: Base) -> Verb[MoveBase]:
    limits = "vx {:g}, vy {:g}, wz {:g}".format(*base.limits)

    def check(args: MoveBase, reading: Reading) -> str | None:
        if args.vy and not base.limits.vy and not (args.vx or args.wz):
            return "This robot cannot move sideways. Turn with wz, then drive with vx."
        return standing(args, reading)

    async def move(args: MoveBase, call: Call) -> Outcome:
        twist = base.clamped(args.twist)

        def steer(sense: BaseState, spent: float) -> Twist:
            call.progress(spent / args.duration_s, "moving")
            return twist

        driven = await drive(base, steer, args.duration_s)
        share = _share(driven.went, twist, args.duration_s)
        trouble = driven.trouble or (share < _ENOUGH and f"that is {max(share, 0):.0%} of what was asked")
        forward, left, turned = rounded(driven.went.vx, 2), rounded(driven.went.vy, 2), math.degrees(driven.went.wz)
        data = {"forward_m": forward, "left_m": left, "turned_deg": rounded(turned, 0)}
        said = "went {forward_m:g} m forward and {left_m:g} m left, and turned {turned_deg:g} deg".format_map(data)
        said += f" (speeds are limited to {limits})" * (twist != args.twist)
        return Outcome(not trouble, f"{said}, but {trouble}" if trouble else said, data)

    about = f"Drive at a velocity for a time, then stop. It avoids nothing. Speeds are clamped to {limits}."
    return Verb("move", about, MoveBase, move, check=check, timeout_s=15, data_shape="{forward_m, left_m, turned_deg}")
