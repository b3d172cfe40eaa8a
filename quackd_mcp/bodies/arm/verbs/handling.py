"""What `pick`, `place` and `push` share: looking before planning, moving in stages, and seeing where a thing ended."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

from quackd_mcp.bodies.arm.control.arm import Arm, MotionResult, require_safe_for_servos
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget, Stage
from quackd_mcp.bodies.arm.models.joints import GRIPPER, Angles
from quackd_mcp.bodies.arm.planning.planning_scene import UNALIGNED_MARGIN_M, PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Missing, ObjectLocator, Target, Unclear, support_of
from quackd_mcp.bodies.seam import Call, Refused
from quackd_mcp.common.errors import QuackdError

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.planner import Planner

P = TypeVar("P")

# Shares of the speed that the servos can keep up: in the open, and close to things.
QUICK, CAREFUL = 1.0, 0.9
_BLEND_DEG = 4.0
# A thing that moves less than this between two looks is at rest, and one that is not by the last look is still moving.
_AT_REST_M, _LOOK_EVERY_S, _MOST_LOOKS = 0.0001, 0.04, 100


class Interrupted(Exception):
    """The arm has moved, and the rest cannot be done."""


@dataclass(frozen=True)
class NeedsALook(Generic[P]):
    """Stands in for a plan whose thing is unclear. Planning may move nothing, so the second look waits for the run."""

    name: str
    plan: Callable[[Sequence[Target], Snapshot], P]


class Handling:
    def __init__(self, arm: Arm, scene: PlanningScene, locator: ObjectLocator) -> None:
        self._arm, self._scene, self._locator = arm, scene, locator
        self._timeout_s = 20 + 2400 / arm.speed

    async def _look_and_plan(self, plan: Callable[[Sequence[Target], Snapshot], P]) -> P | NeedsALook[P]:
        try:
            return await self._scene.plan(self._arm, partial(plan, await self._locator.survey()))
        except Unclear as unclear:
            return NeedsALook(unclear.name, plan)

    async def _finished_plan(self, made: P | NeedsALook[P]) -> P:
        if not isinstance(made, NeedsALook):
            return made
        motions, seen = self._arm.motions, await self._locator.look_again(made.name)
        try:
            return await self._scene.plan(self._arm, partial(made.plan, seen))
        except Refused as why:
            if motions == self._arm.motions:
                raise
            raise QuackdError(f"moved aside to look again, but {why}") from None

    def _planner(self, seen: Sequence[Target], now: Snapshot) -> "Planner":
        """It avoids what is seen now and, if the camera has failed, what was seen last."""
        planner = self._scene.planner(now)
        return replace(planner, things=self._scene.loose(seen, now)) if seen else planner

    def _refusal(self, why: str) -> Refused:
        return Refused(self._scene.with_cures(why, self._scene.table()[1] == UNALIGNED_MARGIN_M))

    def _require_fit(self, targets: Sequence[JointTarget], now: Snapshot) -> None:
        """Heat and alarms refuse it now, rather than half way."""
        require_safe_for_servos(targets, now, self._arm.mapping.travel)

    def _stage(self, path: Sequence[Angles], share: float, with_jaw: bool = False) -> Stage:
        """While something is held the jaw is left out, so that it keeps its squeeze."""
        targets = [self._scene.pose(pose if with_jaw else pose[:GRIPPER]) for pose in path[1:]]
        return Stage(targets, share=1, cruise=share * min(self._arm.speed, self._arm.model.tuning.sustained_speed))

    def _way_in(self, approach: Sequence[Angles], descent: Sequence[Angles], with_jaw: bool = False) -> list[Stage]:
        return [self._stage(approach, QUICK, with_jaw), self._stage(descent, CAREFUL, with_jaw)]

    def _way_out(self, ascent: Sequence[Angles], with_jaw: bool = False) -> list[Stage]:
        """It ends in the open, so nothing waits for the arm to be quite still."""
        return [replace(self._stage(ascent, QUICK, with_jaw), hurried=True)]

    async def _move(self, stages: Sequence[Stage], doing: str, call: Call, span: tuple[float, float]) -> MotionResult:
        """One motion, which takes the call's progress through `span`. Only the first can still be a refusal."""

        def progress(fraction: float) -> None:
            call.progress(span[0] + (span[1] - span[0]) * fraction, doing)

        try:
            moved = await self._arm.follow_stages(stages, progress, blend_deg=_BLEND_DEG)
        except Refused as refusal:
            if not span[0]:
                raise
            raise Interrupted(f"before {doing}, {refusal}") from None
        if moved.failure:
            raise Interrupted(f"while {doing}, {moved.failure}")
        return moved

    async def _at_rest(self, expected: Target) -> tuple[Target | None, Target | None]:
        """The thing once it has stopped, and what it is on. The first is None if it is not seen."""
        places = []
        while exact := next((thing for thing in self._locator.known() if thing.name == expected.name), None):
            places.append(exact.box.centre)
            if len(places) > 1 and math.dist(*places[-2:]) < _AT_REST_M:
                break
            if len(places) > _MOST_LOOKS:
                raise Interrupted("it is still moving")
            if failure := (await self._arm.dwell(_LOOK_EVERY_S)).failure:
                raise Interrupted(f"while it came to rest, {failure}")
        try:
            found = await self._locator.recheck(expected)
        except Missing as why:
            raise Interrupted(f"it is not where it was left: {why}") from None
        return found, support_of(found, self._locator.last_seen()) if found else None


def in_or_on(support: Target | None) -> str:
    return f"{'in' if support.hollow else 'on'} {support.name}" if support else "on the table"
