"""`push`: slide a thing in straight strokes, looking after each, and say where it ended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.planning.contact import ContactRules
from quackd_mcp.bodies.arm.planning.targets import Target, riding_on, support_of
from quackd_mcp.bodies.arm.verbs.arguments import Metres, Words
from quackd_mcp.bodies.arm.verbs.handling import CAREFUL, Handling, Interrupted, NeedsALook, in_or_on
from quackd_mcp.bodies.arm.verbs.pick_place import LANDED_WITHIN_M
from quackd_mcp.bodies.arm.verbs.running import planned
from quackd_mcp.bodies.seam import Call, Outcome, Reading, Refused, Verb
from quackd_mcp.common.geometry import Box, Vector, by_axis, in_metres
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.pushes import PushPlan

_MOST_STROKES = 4
_NEAR_ENOUGH_M = 0.006
# A thing whose centre ends this much lower or higher has fallen over, or climbed something.
_TOPPLED_M = 0.004
_LOOKS_FLAT_M = 0.007
_SLIDING = 0.45
"""A share of the speed, like `CAREFUL`."""


class Push(Args):
    target: Words
    x: Metres | None = None
    y: Metres | None = None
    onto: Words | None = Field(None, description="A flat mark, instead of x and y.")

    @model_validator(mode="after")
    def _one_way_of_saying_where(self) -> Self:
        if (self.x is None, self.y is None) != (self.onto is not None,) * 2:
            raise ValueError("give x and y, or else onto")
        return self


@dataclass(frozen=True)
class _PushTask:
    thing: Target
    goal: Vector
    onto: Target | None
    plan: "PushPlan | None" = None
    """None if it is there already."""


class Pushing(Handling):
    def verbs(self) -> list[Verb[Any]]:
        return [
            Verb(
                "push",
                "Slide a thing in a straight line to x, y or onto a flat mark. Succeeds if it is then seen there.",
                Push,
                check=_empty_handed,
                timeout_s=2 * self._timeout_s,
                effects=(ARM_MOTION, GRIP),
                data_shape="{position: {x, y, z}, on, miss_m}",
                **planned(self._arm, lambda args: self._look_and_plan(partial(self._plan, args)), self._push),
            )
        ]

    def _plan(self, args: Push, seen: Sequence[Target], now: Snapshot) -> _PushTask:
        from quackd_mcp.bodies.arm.planning.pushes import free_spot_on

        thing = self._locator.choose(args.target, seen)
        onto = _as_a_mark(self._locator.choose(args.onto, seen)) if args.onto else None
        seen = _with(onto, seen)
        try:
            if thing.flat:
                raise Refused("it is a flat mark on the table")
            if not thing.hollow and (above := riding_on(thing, seen)):
                raise Refused(f"{above[0].name} is on top of it")
            if (under := support_of(thing, seen)) and not under.flat:
                raise Refused(f"it is {in_or_on(under)}; use pick and place")
            goal = args.x or 0, args.y or 0, thing.box.centre[2]
            if onto:
                goal = free_spot_on(onto, thing, self._planner(seen, now))
            return self._stroke(_PushTask(thing, goal, onto), seen, now)
        except Refused as why:
            raise self._refusal(f"cannot push {thing.name} there: {why}") from None

    def _stroke(self, task: _PushTask, seen: Sequence[Target], now: Snapshot) -> _PushTask:
        from quackd_mcp.bodies.arm.planning.pushes import plan_push

        if math.dist(task.thing.box.centre[:2], task.goal[:2]) <= _NEAR_ENOUGH_M:
            return replace(task, plan=None)
        plan = plan_push(self._planner(_with(task.onto, seen), now), self._scene.start(now), task.thing, task.goal)
        self._require_fit([self._scene.pose(pose) for pose in plan.stroke], now)
        return replace(task, plan=plan)

    async def _push(self, args: Push, made: _PushTask | NeedsALook[_PushTask], call: Call) -> Outcome:
        task = await self._finished_plan(made)
        name, why_not, under = task.thing.name, "", support_of(task.thing, self._locator.last_seen())
        toppled = False
        for stroke in range(_MOST_STROKES):
            if task.plan is None:
                break
            try:
                await self._slide(task, task.plan, call, stroke)
                there = Box(task.thing.box.frame._replace(origin=task.goal), task.thing.box.half)
                found, under = await self._at_rest(replace(task.thing, box=there))
            except Interrupted as why:
                return Outcome(False, f"did not finish pushing {name}: {why}")
            if found is None:
                return Outcome(False, f"pushed {name} towards {in_metres(task.goal)}, but cannot see where it ended")
            task = replace(task, thing=found)
            if toppled := abs(found.box.centre[2] - task.goal[2]) > _TOPPLED_M + 2 * found.error_m:
                why_not = "; it has fallen over"
                break
            try:
                task = await self._scene.plan(self._arm, partial(self._stroke, task, self._locator.last_seen()))
            except Refused as why:
                why_not = f"; it cannot be pushed again: {why}"
                break
        lies, miss_m = task.thing.box.centre, math.dist(task.thing.box.centre[:2], task.goal[:2])
        ok = miss_m <= LANDED_WITHIN_M
        if onto := task.onto:
            # What was taken for a mark may have been pushed along.
            onto = next((it for it in self._locator.last_seen() if it.name == onto.name and not it.unclear), onto)
            ok = onto.covers(lies, task.thing.error_m)
            under = onto if ok else under
        ok = ok and not toppled
        where = f"{in_or_on(under)} at {in_metres(lies)}, {miss_m * 1000:.0f} mm from the aim"
        data = {
            "target": name,
            "position": by_axis(lies),
            "on": under.name if under else "table",
            "miss_m": round(miss_m, 4),
        }
        return Outcome(ok, f"{name} is {where}, going by {task.thing.source}{'' if ok else why_not}", data)

    async def _slide(self, task: _PushTask, plan: "PushPlan", call: Call, stroke: int) -> None:
        """Each stroke takes half of the progress that is left, since few pushes need more than two."""
        before, after = 1 - 0.5**stroke, 1 - 0.5 ** (stroke + 1)
        middle = (before + after) / 2
        mark = frozenset([task.onto.name] if task.onto else [])
        with self._scene.under(ContactRules(mark, close=True)):
            await self._move(
                self._way_in(plan.approach, plan.descent, with_jaw=True), "approaching", call, (before, middle)
            )
        with self._scene.under(ContactRules(mark | {task.thing.name}, close=True)):
            stages = [self._stage(plan.stroke, _SLIDING), self._stage(plan.retreat, CAREFUL)]
            await self._move(stages, "pushing", call, (middle, after))


def _as_a_mark(thing: Target) -> Target:
    """A camera cannot tell a mark from a very low thing, so then the caller's word decides."""
    return replace(thing, shape="pad") if thing.error_m and 2 * thing.box.half[2] <= _LOOKS_FLAT_M else thing


def _with(mark: Target | None, things: Sequence[Target]) -> list[Target]:
    return [mark if mark and thing.name == mark.name else thing for thing in things]


def _empty_handed(args: Push, reading: Reading) -> str | None:
    return "the gripper is holding something; place it first" if reading.holding else None
