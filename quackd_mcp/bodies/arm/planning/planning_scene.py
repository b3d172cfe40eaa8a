"""One arm in its place: its tool's position, what is around it, and the check that every one of its motions passes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from anyio import to_thread

from quackd_mcp.bodies.arm.control import motions
from quackd_mcp.bodies.arm.control.arm import Arm, require_safe_for_servos
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget
from quackd_mcp.bodies.arm.control.operator_data import OperatorData, OperatorFiles
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import ELBOW, GRIPPER, HAND, Angles, Pose, clamp_pose
from quackd_mcp.bodies.arm.planning.contact import ContactRules
from quackd_mcp.bodies.arm.planning.held_thing import UNKNOWN, HeldThing
from quackd_mcp.bodies.arm.planning.kinematics import pitch_of
from quackd_mcp.bodies.arm.planning.obstacles import LEAST_MARGIN_M, TABLE, Collision, CollisionWorld, Obstacle
from quackd_mcp.bodies.arm.planning.targets import ObjectLocator, Target, riding_on
from quackd_mcp.bodies.seam import Reading, Refused
from quackd_mcp.common.geometry import between, by_axis, in_metres
from quackd_mcp.common.numbers import rounded

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.planner import Planner

T = TypeVar("T")

ALIGNED_MARGIN_M = 0.005
# Covers a zero error of five degrees at the shoulder, with the hand a third of a metre out.
UNALIGNED_MARGIN_M = 0.03
ALIGN = "the arm is not aligned, so it keeps a wide margin until the operator runs `quackd arm align`"
_JAW_ROOM_M = 0.01
_SAME_POSE_DEG = 0.2
_RULES = ContextVar("contact rules", default=ContactRules())  # noqa: B039 (it is frozen)


class PlanningScene:
    def __init__(self, model: ArmModel, files: OperatorFiles, hardware: bool) -> None:
        self.model, self.hardware, self._files = model, hardware, files
        self.locator = ObjectLocator()
        """It is set afterwards, because a camera's locator needs this scene."""
        self.held_thing = HeldThing(self)
        self._loaded = False

    @property
    def saved(self) -> OperatorData:
        return self._files.current

    async def load(self) -> None:
        """Import MuJoCo and numpy off the event loop. Everything that checks or plans needs this first."""
        if not self._loaded:
            await to_thread.run_sync(import_module, f"{__package__}.planner", abandon_on_cancel=True)
            self._loaded = True

    def angles(self, pose: Pose) -> Angles:
        return tuple(map(math.radians, self.saved.mapping.to_model(pose)))

    def pose(self, angles: Angles) -> Pose:
        return self.saved.mapping.from_model(tuple(map(math.degrees, angles)))

    def start(self, now: Snapshot) -> Angles:
        """Where the next motion starts. A gripping jaw is where the thing stops it, not where it is aimed."""
        return self.angles((*now.setpoint[:GRIPPER], (now.position if now.holding else now.setpoint)[GRIPPER]))

    def poses(self) -> dict[str, Pose]:
        """Every pose that has a name."""
        saved = self.saved
        built_in = {
            "home": self.clamped(saved.mapping.from_model(self.model.home_deg)),
            **({"rest": saved.rest} if saved.rest else {}),
        }
        return built_in | {name: pose.joints for name, pose in saved.library.poses.items()}

    def clamped(self, pose: Pose) -> Pose:
        """A pose that was read from the arm can lie a little past what may be asked of it."""
        return clamp_pose(pose, self.saved.mapping.travel)

    def collision_world(self, now: Snapshot) -> CollisionWorld:
        table_m, margin_m = self.table()
        boxes = (
            Obstacle(f"the keep-out box '{box.name}'", between(box.low, box.high), margin_m) for box in self.saved.boxes
        )
        held = self.held(now)
        return CollisionWorld(
            self.model,
            table_m,
            margin_m,
            tuple(boxes),
            held.box if held else None,
            not self.hardware,
            margin_m < UNALIGNED_MARGIN_M,
            held.parts if held else (),
        )

    def planner(self, now: Snapshot) -> "Planner":
        from quackd_mcp.bodies.arm.planning.planner import Planner

        ends = zip(*(self.angles(side) for side in zip(*self.saved.mapping.travel, strict=True)), strict=True)
        limits = tuple((min(pair), max(pair)) for pair in ends)
        return Planner(limits, self.collision_world(now), self.loose(self.locator.last_seen(), now), _RULES.get())

    def loose(self, things: Sequence[Target], now: Snapshot) -> list[Target]:
        """Those of `things` that do not go with the hand."""
        held = self.held(now)
        carried = {thing.name for thing in (held, *riding_on(held, things))} if held else set()
        return [self.held_thing.fallen(thing) or thing for thing in things if thing.name not in carried]

    def touching(self, names: Iterable[str] | None) -> AbstractContextManager[None]:
        """Within it, motions may touch the things that these words name."""
        seen = [replace(thing, unclear=False) for thing in self.locator.last_seen()] if names else []
        return self.under(ContactRules(frozenset(self.locator.choose(name, seen).name for name in names or ())))

    @contextmanager
    def under(self, rules: ContactRules) -> Iterator[None]:
        """Within it, this task's plans and motions are checked by `rules`."""
        token = _RULES.set(rules)
        try:
            yield
        finally:
            _RULES.reset(token)

    def held(self, now: Snapshot) -> Target | None:
        """What is in the gripper, in the frame of the hand."""
        return self.held_thing.read(now)

    async def plan(self, arm: Arm, planning: Callable[[Snapshot], T]) -> T:
        """Run `planning` on a thread, from where the arm is. Nothing that checks a path may run on the event loop."""
        self.saved.require_safety_data()
        await self.load()
        return await to_thread.run_sync(planning, await arm.read(), abandon_on_cancel=True)

    async def check_path(self, poses: Sequence[Pose], now: Snapshot) -> None:
        """The arm's `PathCheck`."""
        await self.load()
        if refusal := await to_thread.run_sync(self.obstruction, poses, now, abandon_on_cancel=True):
            raise Refused(refusal)

    def check(self, targets: Sequence[JointTarget], now: Snapshot) -> None:
        """Refuse what `Arm.follow` would refuse."""
        require_safe_for_servos(targets, now, self.saved.mapping.travel)
        if refusal := self.obstruction(motions.filled(now.setpoint, targets), now):
            raise Refused(refusal)

    def obstruction(self, poses: Sequence[Pose], now: Snapshot) -> str | None:
        least_jaw = now.position[GRIPPER] if now.holding else -math.inf
        path = [self.angles((*pose[:GRIPPER], max(pose[GRIPPER], least_jaw))) for pose in poses]
        planner = self.planner(now)
        if self.hardware and all(pose[:GRIPPER] == poses[0][:GRIPPER] for pose in poses):
            planner = replace(planner, world=_for_the_jaw_alone(planner.world, path[0]))
        collision = planner.collision(path)
        if collision and self._proven(poses[-1]):
            collision = planner.collision(path, proven_end=True)
        return self.explained(collision) if collision else None

    async def plan_route(self, arm: Arm, joints: Pose) -> list[Pose]:
        return await self.plan(arm, partial(self.route_to, joints))

    def route_to(self, joints: Pose, now: Snapshot) -> list[Pose]:
        """Targets that end at a pose: straight there or, if something is in the way, round it."""
        if not (refusal := self.obstruction(motions.filled(now.setpoint, [joints]), now)):
            return [joints]
        start = self.start(now)
        end = (*self.angles(joints)[:GRIPPER], start[GRIPPER])
        if isinstance(path := self.planner(now).route(start, end, proven_end=self._proven(joints)), list):
            targets = [*(self.pose(pose[:GRIPPER]) for pose in path[1:-1]), joints]
            if not self.obstruction(motions.filled(now.setpoint, targets), now):
                return targets
        raise Refused(refusal)

    def explained(self, collision: Collision) -> str:
        said = [str(collision)]
        if collision.loose:
            said.append("move_to goes round things, and touch names those that a move may touch")
        if (collision.link, collision.obstacle) == ("forearm", "the shoulder"):
            said.append(f"open the elbow as well, with elbow_flex at {self.model.folded[ELBOW] - 5:g} or less")
        elif collision.obstacle == TABLE:
            said.append(
                "raise the hand first, with a lower elbow_flex" if collision.already else "keep the hand higher"
            )
        return self.with_cures("; ".join(said), collision.margin_m > UNALIGNED_MARGIN_M / 2)

    def with_cures(self, refusal: str, wide_margin: bool) -> str:
        """Adds how to be rid of a remembered thing that it names as in the way, and of an unaligned arm's margin."""
        in_the_way = any(f" '{thing.name}'" in refusal for thing in self.locator.last_seen())
        return "; ".join(filter(None, [refusal, self.locator.if_gone * in_the_way, ALIGN * wide_margin]))

    def described(self, reading: Reading, now: Snapshot) -> Reading:
        """`reading` with the tool's position, and the margin that is kept."""
        reading = replace(reading, warnings=(*reading.warnings, *self.saved.damage.values()))
        if "profile" in self.saved.damage:
            return reading
        angles, (_, margin_m) = self.angles(now.position), self.table()
        tool, pitch = self.model.tool_position(angles), rounded(math.degrees(pitch_of(angles)), 1)
        summary = f"{reading.summary}; tool at {in_metres(tool)}"
        values = {"tool": by_axis(tool) | {"pitch": pitch}, "table_margin_m": margin_m}
        if self.hardware:
            values["aligned"] = margin_m != UNALIGNED_MARGIN_M
        if margin_m == UNALIGNED_MARGIN_M:
            summary += f"; not aligned, so the table margin is a wide {margin_m * 1000:g} mm"
        if (held := self.held(now)) and held.name != UNKNOWN:
            values["held"] = held.name
        return replace(reading, summary=summary, values={**reading.values, **values})

    def table(self) -> tuple[float, float]:
        """The table's height, and the margin that is kept from it, in metres."""
        if not self.hardware:
            return 0.0, LEAST_MARGIN_M
        table_m = self.saved.profile.table_m
        return (0.0, UNALIGNED_MARGIN_M) if table_m is None else (table_m, ALIGNED_MARGIN_M)

    def _proven(self, end: Pose) -> bool:
        """Whether the real arm has stood there, as near as the servos will go."""
        taught = [self.clamped(pose.joints) for pose in self.saved.library.poses.values() if pose.proven]
        return any(pose and math.dist(pose, end[:GRIPPER]) < _SAME_POSE_DEG for pose in (self.saved.rest, *taught))


def _for_the_jaw_alone(world: CollisionWorld, angles: Angles) -> CollisionWorld:
    """With the arm still, its errors do not matter: wherever the table is, it is below the fixed finger."""
    if world.table_margin_m == UNALIGNED_MARGIN_M:
        hand = world.model.hand_frame(angles)
        lowest = min(box.seen_from(hand).bottom for box in world.model.links[HAND].boxes)
        world = replace(world, table_m=round(min(world.table_m, lowest - _JAW_ROOM_M), 3))
    return replace(world, table_margin_m=LEAST_MARGIN_M)
