"""`pick` and `place`: find, plan it all, then move, and say only what was read back."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget, Stage
from quackd_mcp.bodies.arm.models.joints import GRIPPER
from quackd_mcp.bodies.arm.planning.contact import ContactRules
from quackd_mcp.bodies.arm.planning.targets import Target, is_inside, riding_on, support_of, words_of
from quackd_mcp.bodies.arm.verbs.arguments import Metres, Words
from quackd_mcp.bodies.arm.verbs.handling import Handling, Interrupted, NeedsALook, in_or_on
from quackd_mcp.bodies.arm.verbs.joints import CLOSE, OPEN
from quackd_mcp.bodies.arm.verbs.running import grip_in_words, planned, reporting
from quackd_mcp.bodies.seam import Call, Outcome, Reading, Refused, Verb
from quackd_mcp.common.geometry import Box, Vector, by_axis, in_metres, upright
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.hand_moves import GraspPlan

LANDED_WITHIN_M = 0.01
_SAME_PLACE_M, _IN_HAND_M = 0.01, 0.02
# How much further the gripper opens where it cannot open fully, in percent.
_AJAR = 15
_TURNED_WITHIN_DEG = 10
_ROLLS = ("sphere", "lying cylinder")

Yaw = Annotated[float, Field(ge=-180, le=180)]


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
    yaw: Yaw | None = Field(None, description="How it is turned, in degrees.")
    max_s: Annotated[float, Field(ge=1, le=60)] = Field(20, description="Only a policy uses this.")


class Place(Where):
    target: Words | None = Field(None, description='What to set it on or in. "table" is the nearest bare spot.')
    z: Metres | None = Field(None, description="The height of its centre. By default it rests on whatever is there.")
    yaw: Yaw | None = Field(None, description="Degrees, as locate gives them.")

    @model_validator(mode="after")
    def _somewhere_to_turn_it(self) -> Self:
        if self.here and self.yaw is not None:
            raise ValueError("yaw needs a target, or x and y")
        return self

    @property
    def here(self) -> bool:
        return self.target is None and self.x is None

    def effects(self) -> list[str]:
        return [GRIP] if self.here else [GRIP, ARM_MOTION]


@dataclass(frozen=True)
class _GraspTask:
    plan: "GraspPlan"
    thing: Target
    onto: Target | None = None
    touch: frozenset[str] = frozenset()
    """The names by which the thing is known as an obstacle."""


_Planned = _GraspTask | NeedsALook[_GraspTask]


class PickAndPlace(Handling):
    def verbs(self) -> list[Verb[Any]]:
        pick = f"Pick a thing up from above and lift it 5 cm, by its name or at x, y. {self._locator.guide}"
        place = (
            "Set down what is held: on a free spot of a target, inside a hollow one, or at x, y. With neither, let go "
            "here. The hand then rises clear, and turns aside if it hides the thing from the camera."
        )
        both: dict[str, Any] = {"timeout_s": self._timeout_s, "grips": True, "effects": [ARM_MOTION]}
        return [
            Verb(
                "pick",
                pick,
                Pick,
                data_shape="{target, position: {x, y, z}}",
                **planned(self._arm, self.plan_pick, self.pick),
                **both,
            ),
            Verb(
                "place",
                place,
                Place,
                check=_holding,
                effects_of=Place.effects,
                data_shape="{position: {x, y, z}, on, seen: bool}",
                **planned(self._arm, self.plan_place, self.place),
                **both,
            ),
        ]

    async def plan_pick(self, args: Pick) -> _Planned:
        return await self._look_and_plan(partial(self._plan_pick, args))

    async def plan_place(self, args: Place) -> _Planned | JointTarget:
        """For letting go where it is, only the jaw's target."""
        if args.here:
            return await self._scene.plan(self._arm, self._opening)
        return await self._look_and_plan(partial(self._plan_place, args))

    async def pick(self, args: Pick, made: _Planned, call: Call) -> Outcome:
        task = await self._finished_plan(made)
        name = task.thing.name
        self._scene.held_thing.expected = replace(task.thing, box=task.plan.thing, parts=())
        try:
            now = await self._take(task, call)
        except Interrupted as why:
            self._scene.held_thing.forget()
            return Outcome(False, f"did not pick up {name}: {why}")
        finally:
            self._scene.held_thing.expected = None
        hand = self._arm.model.hand_frame(self._scene.angles(now.position))
        lifted = replace(task.thing, box=task.plan.thing.seen_from(hand))
        found = await self._locator.recheck(lifted)
        if found and math.dist(found.box.centre, lifted.box.centre) > _IN_HAND_M:
            self._scene.held_thing.forget()
            return Outcome(False, f"the gripper holds something, but {name} is at {in_metres(found.box.centre)}")
        if not found and now.grip_doubt:
            self._scene.held_thing.forget()
            return Outcome(False, f"cannot tell whether {name} was picked up: {now.grip_doubt}")
        was, source = task.thing.box.centre, task.thing.source
        summary = f"picked up {name} at {in_metres(was)}, from {source}; the gripper still holds it after lifting"
        return Outcome(True, summary, {"target": name, "position": by_axis(was), "source": source})

    async def place(self, args: Place, made: _Planned | JointTarget, call: Call) -> Outcome:
        if isinstance(made, Sequence):
            moved = await self._arm.follow([made], 0, reporting(call, "letting go"))
            return Outcome(moved.ok, moved.failure or f"let go; {grip_in_words(moved)}")
        task = await self._finished_plan(made)
        name, meant = task.thing.name, task.plan.thing.centre
        try:
            await self._set_down(task, call)
            found, under = await self._at_rest(replace(task.thing, box=task.plan.thing, parts=()))
        except Interrupted as why:
            return Outcome(False, f"did not finish setting {name} down: {why}")
        if found is None:
            on = f"{in_or_on(task.onto)} " if task.onto else ""
            summary = (
                f"let go of {name} {on}at {in_metres(meant)}. The gripper is empty; nothing saw where it came to rest"
            )
            return Outcome(True, summary, {"position": by_axis(meant), "seen": False})
        # Let go at a height that was asked for, it is meant to fall.
        lies, axes = found.box.centre, 3 if args.z is None else 2
        miss_m = math.dist(lies[:axes], meant[:axes])
        data = {"position": by_axis(lies), "on": under.name if under else "table", "seen": True, "source": found.source}
        data["miss_m"] = round(miss_m, 4)
        aim = "" if task.plan.dropped else f", {miss_m * 1000:.0f} mm from the aim"
        where = f"at {in_metres(lies)} {in_or_on(under)}{aim}, going by {found.source}"
        if fault := _misplaced(args, task, found, under, miss_m):
            return Outcome(False, f"let go of {name}, but it came to rest {where}: {fault}", data)
        return Outcome(True, f"set {name} down {where}", data)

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
        planner = self._planner(seen, now)
        if args.x is None or args.y is None:
            thing = self._locator.choose(args.target, seen)
        else:
            thing = _thing_at(args.x, args.y, args, seen, planner.world.table_m)
        try:
            if thing.flat:
                raise Refused("it is a flat mark on the table")
            if not thing.hollow and (above := riding_on(thing, seen)):
                raise Refused(f"{above[0].name} is on top of it")
            # A position that was given is how something unclear is picked.
            same = {
                each.name
                for each in planner.things
                if thing not in seen and not each.hollow and each.box.contains(thing.box.centre)
            }
            others = (each for each in planner.things if each.name not in {thing.name, *same})
            planner = replace(planner, things=[thing, *others])
            plan = plan_pick(planner, self._scene.start(now), thing)
        except Refused as why:
            raise self._refusal(f"cannot pick up {thing.name}: {why}") from None
        self._require_fit([*map(self._scene.pose, plan.descent), CLOSE], now)
        return _GraspTask(plan, thing, touch=frozenset(same))

    def _plan_place(self, args: Place, seen: Sequence[Target], now: Snapshot) -> _GraspTask:
        from quackd_mcp.bodies.arm.planning.placements import Destination, plan_place

        if (held := self._scene.held(now)) is None:
            raise Refused("nothing is held any more")
        others, spot = self._scene.loose(seen, now), None
        onto: Target | None
        if _means_the_table(args.target, seen):
            onto = None
        elif args.x is None or args.y is None:
            onto = self._locator.choose(args.target or "", seen)
            if onto in seen and onto.name not in {other.name for other in others}:
                raise Refused(f"{onto.name} is what the gripper holds; name what to set it on")
        else:
            spot = args.x, args.y
            there = (thing for thing in others if thing.covers((*spot, 0)) and not thing.unclear)
            onto = max(there, key=lambda thing: thing.surface_m, default=None)
        to = Destination(onto, spot, args.z, None if args.yaw is None else math.radians(args.yaw))
        try:
            plan = plan_place(self._planner(seen, now), self._scene.start(now), held, to)
        except Refused as why:
            raise self._refusal(f"cannot set {held.name} down there: {why}") from None
        self._require_fit([self._scene.pose(pose[:GRIPPER]) for pose in plan.descent], now)
        return _GraspTask(plan, held, onto)

    async def _take(self, task: _GraspTask, call: Call) -> Snapshot:
        """In to the thing with no stop, opening the jaw on the way; then the grip, and the lift."""
        plan = task.plan
        with self._scene.under(ContactRules(task.touch | {task.thing.name}, close=True)):
            await self._move(self._way_in(plan.approach, plan.descent, with_jaw=True), "approaching", call, (0, 0.7))
            gripped = await self._move([Stage([CLOSE], 0)], "gripping", call, (0.7, 0.85))
            if not gripped.after.holding:
                raise Interrupted(grip_in_words(gripped))
            self._scene.held(gripped.after)
            return await self._carry(self._way_out(plan.ascent), "rising", call, (0.85, 1))

    async def _set_down(self, task: _GraspTask, call: Call) -> None:
        plan, rules = task.plan, ContactRules(frozenset([task.thing.name]), close=True)
        with self._scene.under(rules):
            await self._carry(self._way_in(plan.approach, plan.descent), "approaching", call, (0, 0.7))
        with self._scene.under(replace(rules, letting_go=True)):
            moved = await self._move(self._way_out(plan.ascent, with_jaw=True), "letting go", call, (0.7, 1))
        if self._scene.held(moved.after):
            raise Interrupted(grip_in_words(moved))

    async def _carry(self, stages: Sequence[Stage], doing: str, call: Call, span: tuple[float, float]) -> Snapshot:
        moved = await self._move(stages, doing, call, span)
        if not moved.after.holding:
            # A thing can shift in the jaws without falling, which takes up the squeeze.
            moved = await self._move([Stage([CLOSE], 0)], "gripping again", call, (span[1], span[1]))
        if not moved.after.holding:
            raise Interrupted(f"it slipped out while {doing}")
        return moved.after


def _means_the_table(name: str | None, seen: Sequence[Target]) -> bool:
    asked = words_of(name or "")
    return asked in (("table",), ("the", "table")) and all(words_of(thing.name) != ("table",) for thing in seen)


def _holding(args: Place, reading: Reading) -> str | None:
    return None if reading.holding else "nothing is held; gripper(open=true) opens an empty gripper"


def _misplaced(args: Place, task: _GraspTask, found: Target, under: Target | None, miss_m: float) -> str | None:
    """What is wrong with where a thing has come to rest, or None."""
    onto = task.onto
    if onto and onto.hollow:
        # In something deep, it may lie on what was there before, so long as it is wholly below the rim.
        on_its_floor = under is not None and under.name == onto.name
        if not (is_inside(found, onto) and (on_its_floor or found.box.top <= onto.box.top)):
            return f"that is not in {onto.name}"
    elif (
        onto
        and args.target
        and not (support_of(found, [onto]) and (under is None or under.flat or under.name == onto.name))
    ):
        return f"that is not on {onto.name}"
    elif args.target and not onto and under:
        return "that is not the bare table"
    if miss_m > LANDED_WITHIN_M + found.error_m and not (args.target and (task.plan.dropped or found.shape in _ROLLS)):
        return "that is too far"
    if args.yaw is not None and not found.round:
        x, y, _ = found.box.half
        alike_deg = 90 if abs(x - y) <= 0.001 + found.error_m else 180
        if abs(off_deg := math.remainder(math.degrees(found.box.frame.yaw) - args.yaw, alike_deg)) > _TURNED_WITHIN_DEG:
            return f"its yaw is {abs(off_deg):.0f} degrees out"
    return None


def _thing_at(x: float, y: float, args: Pick, seen: Sequence[Target], table_m: float) -> Target:
    """What is seen at a position, the topmost unless a height is given; else a cube that is taken to be there."""
    there = [t for t in seen if not t.flat and not t.unclear and t.covers((x, y, 0))]
    there = [t for t in there if args.z is None or t.box.bottom - _SAME_PLACE_M <= args.z <= t.box.top + _SAME_PLACE_M]
    if there:
        return min(there, key=lambda t: -t.surface_m if args.z is None else abs(t.box.centre[2] - args.z))
    half = args.size / 2
    centre: Vector = x, y, table_m + half if args.z is None else args.z
    box = Box(upright(centre, math.radians(args.yaw or 0)), (half, half, half))
    return Target("the object", box, "the position given")
