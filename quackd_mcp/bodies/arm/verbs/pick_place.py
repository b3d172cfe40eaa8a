"""`pick` and `place`: find, plan it all, then move, and say only what was read back."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget
from quackd_mcp.bodies.arm.models.joints import GRIPPER, Angles
from quackd_mcp.bodies.arm.planning.contact import ContactRules
from quackd_mcp.bodies.arm.planning.planning_scene import ALIGN, UNALIGNED_MARGIN_M, PlanningScene
from quackd_mcp.bodies.arm.planning.targets import ObjectLocator, Target
from quackd_mcp.bodies.arm.verbs.arguments import Metres, Words
from quackd_mcp.bodies.arm.verbs.joints import OPEN
from quackd_mcp.bodies.arm.verbs.running import grip_in_words, planned, reporting
from quackd_mcp.bodies.seam import Call, Outcome, Reading, Refused, Verb
from quackd_mcp.common.geometry import Box, Vector, by_axis, in_metres, upright
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.grasps import GraspPlan

LANDED_WITHIN_M = 0.01
_SAME_PLACE_M, _IN_HAND_M = 0.01, 0.02
# How much further the gripper opens where it cannot open fully, in percent, and how long a thing takes to land.
_AJAR, _LANDING_S = 15, 0.2


class Where(Args):
    x: Metres | None = None
    y: Metres | None = None

    @model_validator(mode="after")
    def _one_way_of_saying_where(self) -> Self:
        given = {name for name in self.model_fields_set if getattr(self, name) is not None}
        if given & {"x", "y", "z"} and not given >= {"x", "y"}:
            raise ValueError("a position needs both x and y")
        if "x" in given and getattr(self, "target", None) not in (None, "object"):
            raise ValueError("give a target or a position, not both")
        return self


class Pick(Where):
    target: Words = "object"
    z: Metres | None = Field(None, description="The height of its centre. By default it stands on the table.")
    size: Annotated[float, Field(gt=0, le=1)] = Field(0.03, description="At x, y it is taken for a cube this wide.")
    yaw: Annotated[float, Field(ge=-180, le=180)] | None = Field(None, description="How it is turned, in degrees.")
    max_s: Annotated[float, Field(ge=1, le=60)] = Field(20, description="Only a policy uses this.")


class Place(Where):
    target: Words | None = Field(None, description="What to set it on.")
    z: Metres | None = Field(None, description="The height of its centre. By default it rests on whatever is there.")

    @property
    def here(self) -> bool:
        return self.target is None and self.x is None

    def effects(self) -> list[str]:
        return [GRIP] if self.here else [GRIP, ARM_MOTION]


class _Interrupted(Exception):
    """The arm has moved, and the rest cannot be done."""


@dataclass(frozen=True)
class _GraspTask:
    plan: "GraspPlan"
    thing: Target
    onto: Target | None = None


def _over(box: Box, x: float, y: float) -> bool:
    return box.padded((0, 0, math.inf)).contains((x, y, box.centre[2]))


class PickAndPlace:
    def __init__(self, arm: Arm, scene: PlanningScene, locator: ObjectLocator) -> None:
        self._arm, self._scene, self._locator = arm, scene, locator

    def verbs(self) -> list[Verb[Any]]:
        guide, timeout_s = self._locator.guide, 20 + 2400 / self._arm.speed
        pick = f"Pick a thing up from above and lift it 5 cm, by its name or at x, y. {guide}"
        place = (
            "Let go of what is held: here, or set down on a target or at x, y, after which the hand rises clear, "
            "and turns aside if it hides the thing from the camera."
        )
        both: dict[str, Any] = {"timeout_s": timeout_s, "grips": True, "effects": [ARM_MOTION]}
        return [
            Verb("pick", pick, Pick, **planned(self._arm, self.plan_pick, self.pick), **both),
            Verb(
                "place",
                place,
                Place,
                check=_holding,
                effects_of=Place.effects,
                **planned(self._arm, self.plan_place, self.place),
                **both,
            ),
        ]

    async def plan_pick(self, args: Pick) -> _GraspTask:
        return await self._scene.plan(self._arm, partial(self._plan_pick, args, await self._locator.survey()))

    async def plan_place(self, args: Place) -> _GraspTask | JointTarget:
        """For letting go where it is, only the jaw's target."""
        if args.here:
            return await self._scene.plan(self._arm, self._opening)
        return await self._scene.plan(self._arm, partial(self._plan_place, args, await self._locator.survey()))

    async def pick(self, args: Pick, task: _GraspTask, call: Call) -> Outcome:
        name = task.thing.name
        self._scene.grasping = replace(task.thing, box=task.plan.thing)
        try:
            with self._scene.under(ContactRules(frozenset([name]), close=True)):
                now = await self._carry_out(task.plan, call, picking=True)
        except _Interrupted as why:
            self._scene.forget_held()
            return Outcome(False, f"did not pick up {name}: {why}")
        finally:
            self._scene.grasping = None
        hand = self._arm.model.hand_frame(self._scene.angles(now.position))
        lifted = replace(task.thing, box=task.plan.thing.seen_from(hand))
        found = await self._locator.recheck(lifted)
        if found and math.dist(found.box.centre, lifted.box.centre) > _IN_HAND_M:
            self._scene.forget_held()
            return Outcome(False, f"the gripper holds something, but {name} is at {in_metres(found.box.centre)}")
        if not found and now.grip_doubt:
            self._scene.forget_held()
            return Outcome(False, f"cannot tell whether {name} was picked up: {now.grip_doubt}")
        was, source = task.thing.box.centre, task.thing.source
        summary = f"picked up {name} at {in_metres(was)}, from {source}; the gripper still holds it after lifting"
        return Outcome(True, summary, {"target": name, "position": by_axis(was), "source": source})

    async def place(self, args: Place, task: _GraspTask | JointTarget, call: Call) -> Outcome:
        if not isinstance(task, _GraspTask):
            moved = await self._arm.follow([task], 0, reporting(call, "letting go"))
            return Outcome(moved.ok, moved.failure or f"let go; {grip_in_words(moved)}")
        name, meant = task.thing.name, task.plan.thing.centre
        try:
            with self._scene.under(ContactRules(frozenset([name]), close=True)):
                await self._carry_out(task.plan, call, picking=False)
        except _Interrupted as why:
            return Outcome(False, f"did not finish setting {name} down: {why}")
        await self._arm.dwell(_LANDING_S)
        on = f"on {task.onto.name} " if task.onto else ""
        found = await self._locator.recheck(replace(task.thing, box=task.plan.thing))
        if found is None:
            summary = (
                f"let go of {name} {on}at {in_metres(meant)}. The gripper is empty; nothing saw where it came to rest"
            )
            return Outcome(True, summary, {"position": by_axis(meant), "seen": False})
        # Let go at a height that was asked for, it is meant to fall.
        lies, axes = found.box.centre, 3 if args.z is None else 2
        miss_m = math.dist(lies[:axes], meant[:axes])
        data = {"position": by_axis(lies), "seen": True, "source": found.source, "miss_m": round(miss_m, 4)}
        where = f"{in_metres(lies)}, {miss_m * 1000:.0f} mm from the aim, going by {found.source}"
        if miss_m > LANDED_WITHIN_M:
            return Outcome(False, f"let go of {name}, but it came to rest at {where}", data)
        return Outcome(True, f"set {name} down {on}at {where}", data)

    def _opening(self, now: Snapshot) -> JointTarget:
        """Wide open or, where there is no room for that, enough to let go."""
        with suppress(Refused):
            self._scene.check([OPEN], now)
            return OPEN
        ajar = (*OPEN[:GRIPPER], min(100, now.position[GRIPPER] + _AJAR))
        self._scene.check([ajar], now)
        return ajar

    def _plan_pick(self, args: Pick, seen: Sequence[Target], now: Snapshot) -> _GraspTask:
        from quackd_mcp.bodies.arm.planning.grasps import plan_pick

        if now.holding:
            raise Refused("the gripper is holding something already; place it first")
        planner = self._scene.planner(now)
        if args.x is None or args.y is None:
            thing = self._locator.choose(args.target, seen)
        else:
            thing = _thing_at(args.x, args.y, args, seen, planner.world.table_m)
        try:
            if thing.flat:
                raise Refused("it is a flat mark on the table")
            if above := next((t for t in seen if _rests_on(t, thing)), None):
                raise Refused(f"{above.name} is on top of it")
            plan = plan_pick(planner.close, self._scene.start(now), thing, [t for t in seen if t is not thing])
        except Refused as why:
            raise self._refusal(f"cannot pick up {thing.name}: {why}") from None
        return self._fit_to_move(_GraspTask(plan, thing), now)

    def _plan_place(self, args: Place, seen: Sequence[Target], now: Snapshot) -> _GraspTask:
        from quackd_mcp.bodies.arm.planning.grasps import plan_place

        if (held := self._scene.held(now)) is None:
            raise Refused("nothing is held any more")
        planner, others = self._scene.planner(now), [t for t in seen if t.name != held.name]
        if args.x is None or args.y is None:
            named = self._locator.choose(args.target or "", seen)
            if named.name == held.name:
                raise Refused(f"{held.name} is what the gripper holds; name what to set it on")
            x, y, _ = named.box.centre
        else:
            x, y = args.x, args.y
        onto = max((t for t in others if _over(t.box, x, y)), key=lambda t: t.box.top, default=None)
        solid = onto.box if onto and not onto.flat else None
        surface_m = solid.top if solid else planner.world.table_m
        spot = x, y, surface_m if args.z is None else max(surface_m, args.z - held.box.half[2])
        try:
            plan = plan_place(planner.close, self._scene.start(now), held.box, spot, solid, others)
        except Refused as why:
            raise self._refusal(f"cannot set {held.name} down there: {why}") from None
        return self._fit_to_move(_GraspTask(plan, held, onto), now)

    def _refusal(self, why: str) -> Refused:
        unaligned = self._scene.table()[1] == UNALIGNED_MARGIN_M
        return Refused(f"{why}; {ALIGN}" if unaligned else why)

    def _fit_to_move(self, task: _GraspTask, now: Snapshot) -> _GraspTask:
        """Heat and alarms refuse it now, rather than half way."""
        path = [*task.plan.descent, (*task.plan.descent[-1][:GRIPPER], task.plan.jaw)]
        self._arm.allowed([self._scene.pose(pose) for pose in path], now)
        return task

    async def _carry_out(self, plan: "GraspPlan", call: Call, picking: bool) -> Snapshot:
        # While something is held the jaw is left out of the targets, so that it keeps its squeeze.
        def targets(path: Sequence[Angles], with_jaw: bool) -> list[JointTarget]:
            return [self._scene.pose(pose if with_jaw else pose[:GRIPPER]) for pose in path[1:]]

        jaw = (*OPEN[:GRIPPER], self._scene.pose((*plan.descent[-1][:GRIPPER], plan.jaw))[GRIPPER])
        stages: list[tuple[str, list[JointTarget], bool]] = [
            ("approaching", targets(plan.approach, picking), not picking),
            ("coming down", targets(plan.descent, False), not picking),
            ("gripping" if picking else "letting go", [jaw], picking),
            ("rising", targets(plan.ascent, False), picking),
        ]
        for index, (doing, stage, holding) in enumerate(stages):
            progress = partial(_stage_progress, call, doing, index / len(stages), 1 / len(stages))
            try:
                moved = await self._arm.follow(stage, 0 if stage == [jaw] else None, progress)
                if holding and stage != [jaw] and moved.ok and not moved.after.holding:
                    # A thing can shift in the jaws without falling, which takes up the squeeze.
                    moved = await self._arm.grip(0)
            except Refused as refusal:
                if not index:
                    raise
                raise _Interrupted(f"before {doing}, {refusal}") from None
            if moved.failure:
                raise _Interrupted(f"while {doing}, {moved.failure}")
            if moved.after.holding != holding:
                raise _Interrupted(
                    grip_in_words(moved) if stage == [jaw] or not holding else f"it slipped out while {doing}"
                )
            self._scene.held(moved.after)
        return moved.after


def _holding(args: Place, reading: Reading) -> str | None:
    return None if reading.holding else "nothing is held; gripper(open=true) opens an empty gripper"


def _stage_progress(call: Call, doing: str, before: float, share: float, fraction: float) -> None:
    call.progress(before + share * fraction, doing)


def _rests_on(upper: Target, lower: Target) -> bool:
    return upper.box.bottom > lower.box.centre[2] and _over(lower.box, *upper.box.centre[:2])


def _thing_at(x: float, y: float, args: Pick, seen: Sequence[Target], table_m: float) -> Target:
    """What is seen at a position, the topmost unless a height is given; else a cube that is taken to be there."""
    there = [t for t in seen if not t.flat and _over(t.box, x, y)]
    there = [t for t in there if args.z is None or t.box.bottom - _SAME_PLACE_M <= args.z <= t.box.top + _SAME_PLACE_M]
    if there:
        return min(there, key=lambda t: -t.box.top if args.z is None else abs(t.box.centre[2] - args.z))
    half = args.size / 2
    centre: Vector = x, y, table_m + half if args.z is None else args.z
    box = Box(upright(centre, math.radians(args.yaw or 0)), (half, half, half))
    return Target("the object", box, "the position given")
