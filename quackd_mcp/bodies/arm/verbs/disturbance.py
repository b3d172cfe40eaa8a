"""Naming the things that moved during a call without being meant to. Where nothing looks again, nothing is claimed."""

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.bodies.seam import Outcome

_MOVED_M = 0.002
# Two looks at a thing that has not moved can differ by this many times the error of one.
_ERRORS = 4


def disturbed(before: Sequence[Target], after: Sequence[Target], meant: Collection[str] = ()) -> dict[str, float]:
    """How far each thing has moved, in metres. A turn counts only where it is known exactly."""
    was, moved = {thing.name: thing for thing in before if not thing.unclear and not thing.flat}, {}
    for thing in after:
        if thing.unclear or thing.name in meant or (old := was.get(thing.name)) is None:
            continue
        error_m, by_m = max(thing.error_m, old.error_m), math.dist(old.box.centre, thing.box.centre)
        if not error_m and not thing.round:
            by_m = max(min(math.dist(one, other) for other in old.box.corners()) for one in thing.box.corners())
            by_m = max(by_m, math.dist(old.box.centre, thing.box.centre))
        if by_m > _MOVED_M + _ERRORS * error_m:
            moved[thing.name] = by_m
    return moved


async def naming_disturbed(arm: Arm, scene: PlanningScene, work: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """The outcome of `work`, with what else moved. What the hand carried, and a success's `target`, were meant to."""

    def lying() -> list[Target]:
        return scene.loose(scene.locator.last_seen(), arm.snapshot) if arm.snapshot else []

    before, outcome = lying(), await work()
    data = outcome.data or {}
    if not (moved := disturbed(before, lying(), [data["target"]] if outcome.ok and "target" in data else ())):
        return outcome
    said = ", ".join(f"{name} by {by_m * 1000:.0f} mm" for name, by_m in moved.items())
    return replace(outcome, summary=f"{outcome.summary}; disturbed {said}", data=data | {"disturbed": list(moved)})
