"""The verbs that steer by what the camera detects."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from quackd_mcp.bodies.mobile.base import TICK_S, Base, BaseState, Head, SeenObject, Twist
from quackd_mcp.bodies.mobile.sim.world import LABELS
from quackd_mcp.bodies.mobile.verbs.driving import drive, standing
from quackd_mcp.bodies.mobile.verbs.head import aim
from quackd_mcp.bodies.seam import Call, Outcome, Verb
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.numbers import wrapped
from quackd_mcp.common.schema import Args

_APPROACH_SPEED = 0.18
_FACING = math.radians(3)
# Further off than this, it turns on the spot first.
_ROUGHLY_FACING = math.radians(20)


def _label(target: str) -> str:
    """Models write "the orange ball" as often as "ball"."""
    named = [label for label in LABELS if label in re.findall("[a-z]+", target.lower())]
    if len(named) != 1:
        raise ValueError(f"name one thing that the camera detects; {near_miss(target, LABELS)}")
    return named[0]


class Seek(Args):
    target: Annotated[str, Field(max_length=80, description=f"{', '.join(LABELS)}."), AfterValidator(_label)] = "ball"


class Approach(Seek):
    stop_distance: Annotated[float, Field(ge=0.1, le=1.5, description="Metres left between them.")] = 0.25


class GoTo(Approach):
    timeout_s: Annotated[float, Field(gt=0, le=60)] = 20


class ApproachAnd(Approach):
    then: Annotated[str, Field(max_length=64, description="A verb to run there, with no arguments.")]


class SearchScan(Seek):
    step_deg: Annotated[float, Field(ge=15, le=120)] = 45
    max_steps: Annotated[int, Field(ge=1, le=16)] = 8


def in_view(sense: BaseState) -> str:
    return f"in view: {'; '.join(map(str, sense.seen or ())) or 'nothing'}"


def _find(sense: BaseState, label: str) -> SeenObject | None:
    return next((each for each in sense.seen or () if each.label == label), None)


def _turn_rate(error: float) -> float:
    """Closes the error in a few ticks, and never overshoots it."""
    return error / (3 * TICK_S)


async def _look_ahead(base: Base, call: Call) -> None:
    if base.sense().head not in (None, Head()):
        await aim(base, Head(), call)


async def _go_to(base: Base, args: Approach, limit_s: float, call: Call) -> Outcome:
    first = _find(base.sense(), args.target)
    if first is None:
        return Outcome(False, f"the {args.target} is not in view, so nothing moved. Call search_scan first")

    def arrived(seen: SeenObject) -> bool:
        return seen.gap_m <= args.stop_distance + 0.005 and abs(seen.bearing) <= _FACING

    def steer(sense: BaseState, spent: float) -> Twist | None:
        if (seen := _find(sense, args.target)) is None or arrived(seen):
            return None
        call.progress(1 - seen.gap_m / max(first.gap_m, seen.gap_m, 0.01), str(seen))
        ahead = max(0.0, seen.gap_m - args.stop_distance) if abs(seen.bearing) < _ROUGHLY_FACING else 0
        return Twist(min(_APPROACH_SPEED, 3 * ahead + 0.02 * bool(ahead)), 0, _turn_rate(seen.bearing))

    if base.sense().head not in (None, Head()):
        # Seen with the head turned, it may be out of view once the head is straight.
        await _turn(base, first.bearing, lambda: call.progress(0, "turning"))
        await _look_ahead(base, call)
    driven = await drive(base, steer, limit_s)
    if (seen := _find(base.sense(), args.target)) is None:
        return Outcome(False, f"{driven.trouble or f'it lost sight of the {args.target}'}, and stopped")
    if driven.trouble or not arrived(seen):
        return Outcome(False, f"{driven.trouble or f'{limit_s:g} s was not enough'}: {seen}", seen.fields())
    return Outcome(True, f"arrived in {driven.seconds:.1f} s: {seen}", seen.fields())


async def _turn(base: Base, angle: float, each_tick: Callable[[], None]) -> str | None:
    """Turn on the spot by up to half a circle. Return what went wrong, if anything did."""
    goal = base.sense().pose.heading + angle

    def steer(sense: BaseState, spent: float) -> Twist | None:
        each_tick()
        error = wrapped(goal - sense.pose.heading)
        return Twist(wz=_turn_rate(error)) if abs(error) > 0.01 else None

    return (await drive(base, steer, 6)).trouble


def seeking_verbs(base: Base) -> list[Verb[Any]]:
    async def go_to(args: GoTo, call: Call) -> Outcome:
        return await _go_to(base, args, args.timeout_s, call)

    async def search_scan(args: SearchScan, call: Call) -> Outcome:
        await _look_ahead(base, call)
        steps = 0
        while (seen := _find(base.sense(), args.target)) is None:
            if steps == args.max_steps:
                return Outcome(False, f"no {args.target} was seen in a turn of {steps * args.step_deg:g} deg")
            report = partial(call.progress, steps / args.max_steps, "searching")
            if trouble := await _turn(base, math.radians(args.step_deg), report):
                return Outcome(False, f"{trouble}, and stopped searching")
            steps += 1
        return Outcome(True, f"found after a turn of {steps * args.step_deg:g} deg: {seen}", seen.fields())

    async def approach_and(args: ApproachAnd, call: Call) -> Outcome:
        there = await _go_to(base, args, 60, call)
        if not there.ok:
            return there
        done = await call.nested(args.then, {})
        return replace(done, summary=f"{there.summary}. Then {args.then}: {done.summary}")

    go = "Go straight to a target that is in view, and face it. It steers round nothing."
    scan = "Turn on the spot to the left, in steps, until a target is in view."
    both = "Do as go_to does, then run another verb, such as kick."
    shape = "{label, distance_m, bearing_deg}"
    return [
        Verb("go_to", go, GoTo, go_to, check=standing, timeout_s=70, data_shape=shape),
        Verb("search_scan", scan, SearchScan, search_scan, check=standing, timeout_s=60, data_shape=shape),
        Verb(
            "approach_and",
            both,
            ApproachAnd,
            approach_and,
            check=standing,
            timeout_s=90,
            grips=True,
            nests=lambda args: args.then,
        ),
    ]
