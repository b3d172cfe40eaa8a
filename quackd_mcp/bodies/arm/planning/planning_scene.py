"""One arm in its place: its tool's position, what it holds, and the check that every one of its motions passes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from anyio import to_thread

from quackd_mcp.bodies.arm.control import motions
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.parking import Parking
from quackd_mcp.bodies.arm.control.saved_poses import HOME_DEG
from quackd_mcp.bodies.arm.control.servos import GRIPPER, Pose, clamp
from quackd_mcp.bodies.arm.models import geometry
from quackd_mcp.bodies.arm.models.geometry import HAND, TOOL, Angles, Box, Z, link_frames, shifted
from quackd_mcp.bodies.arm.planning.kinematics import JAW, pitch_of
from quackd_mcp.bodies.arm.planning.obstacles import LEAST_MARGIN_M, TABLE, Hit, Obstacle, Surroundings
from quackd_mcp.bodies.arm.planning.targets import Finder, Target
from quackd_mcp.bodies.seam import Reading, Refused

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.planner import Planner

T = TypeVar("T")

ALIGNED_MARGIN_M = 0.005
# Five degrees at the shoulder, with the hand a third of a metre out.
UNALIGNED_MARGIN_M = 0.03
ALIGN = "the arm is not aligned, so it keeps a wide margin until the operator runs `quackd arm align`"
_UNKNOWN = "something"
_STANDS_BELOW_M = 0.04
_JAW_ROOM_M = 0.01
_SAME_POSE_DEG = 0.2


class PlanningScene:
    def __init__(self, arm: Arm, care: Parking, hardware: bool, finder: Finder) -> None:
        self.arm, self.hardware, self.finder = arm, hardware, finder
        self.grasping: Target | None = None
        """What a pick is about to shut on, in the frame of the hand."""
        self._held: Target | None = None
        self._loaded = False
        arm.check_path, care.way_to = self._check_path, self.find_way

    async def load(self) -> None:
        """Import MuJoCo and numpy off the event loop. Everything that checks or plans needs this first."""
        if not self._loaded:
            await to_thread.run_sync(import_module, f"{__package__}.planner", abandon_on_cancel=True)
            self._loaded = True

    def angles(self, pose: Pose) -> Angles:
        return tuple(map(math.radians, self.arm.frame.to_model(pose)))

    def pose(self, angles: Angles) -> Pose:
        return self.arm.frame.from_model(tuple(map(math.degrees, angles)))

    def start(self, now: Snapshot) -> Angles:
        """Where the next motion starts. A gripping jaw is where the thing stops it, not where it is aimed."""
        return self.angles((*now.aim[:GRIPPER], (now.position if now.holding else now.aim)[GRIPPER]))

    def poses(self) -> dict[str, Pose]:
        """Every pose that has a name."""
        saved = self.arm.saved
        built_in = {"home": self.cut(saved.frame.from_model(HOME_DEG)), **({"rest": saved.rest} if saved.rest else {})}
        return built_in | {name: pose.joints for name, pose in saved.repertoire.poses.items()}

    def cut(self, pose: Pose) -> Pose:
        """A pose that was read from the arm can lie a little past what may be asked of it."""
        return tuple(clamp(value, *ends) for value, ends in zip(pose, self.arm.frame.travel, strict=False))

    def surroundings(self, now: Snapshot) -> Surroundings:
        table_m, margin_m = self.table()
        boxes = (
            Obstacle(f"the keep-out box '{box.name}'", geometry.between(box.low, box.high), margin_m)
            for box in self.arm.saved.boxes
        )
        held = self.held(now)
        return Surroundings(table_m, margin_m, tuple(boxes), held.box if held else None, not self.hardware)

    def planner(self, now: Snapshot) -> "Planner":
        from quackd_mcp.bodies.arm.planning.planner import Planner

        ends = zip(*(self.angles(side) for side in zip(*self.arm.frame.travel, strict=True)), strict=True)
        return Planner([(min(pair), max(pair)) for pair in ends], self.surroundings(now))

    def held(self, now: Snapshot) -> Target | None:
        """What is in the gripper, in the frame of the hand, as it was when the grip was first read."""
        if not now.holding:
            self._held = None
        elif self._held is None:
            self._held = self._sensed(self.angles(now.position))
        return self._held

    def forget_held(self) -> None:
        """What is gripped may not be the thing that was meant, so it loses that name and shape."""
        self._held = None

    async def plan(self, planning: Callable[[Snapshot], T]) -> T:
        """Run `planning` on a thread, from where the arm is. Nothing that checks a path may run on the event loop."""
        self.arm.saved.require_safety_data()
        await self.load()
        return await to_thread.run_sync(planning, await self.arm.look(), abandon_on_cancel=True)

    def check(self, targets: Sequence[motions.Target], now: Snapshot) -> None:
        """Refuse what `Arm.follow` would refuse."""
        if refusal := self.arm.objection(targets, now) or self.in_the_way(motions.filled(now.aim, targets), now):
            raise Refused(refusal)

    def in_the_way(self, poses: Sequence[Pose], now: Snapshot) -> str | None:
        from quackd_mcp.bodies.arm.planning.collision import first_hit

        least_jaw = now.position[GRIPPER] if now.holding else -math.inf
        path = [self.angles((*pose[:GRIPPER], max(pose[GRIPPER], least_jaw))) for pose in poses]
        around = self.surroundings(now)
        if self.hardware and all(pose[:GRIPPER] == poses[0][:GRIPPER] for pose in poses):
            around = _for_the_jaw_alone(around, path[0])
        hit = first_hit(path, around)
        if hit and self._proven(poses[-1]):
            hit = first_hit(path, around, proven_end=True)
        return self.explained(hit) if hit else None

    async def find_way(self, joints: Pose) -> list[Pose]:
        return await self.plan(partial(self.way_to, joints))

    def way_to(self, joints: Pose, now: Snapshot) -> list[Pose]:
        """Targets that end at a pose: straight there or, if something is in the way, up and over by way of home."""
        if not (refusal := self.in_the_way(motions.filled(now.aim, [joints]), now)):
            return [joints]
        for detour in self.planner(now).detours(self.start(now), self.angles((*joints, now.aim[GRIPPER]))):
            targets = [*(self.pose(pose[:JAW]) for pose in detour[1:-1]), joints]
            if not self.in_the_way(motions.filled(now.aim, targets), now):
                return targets
        raise Refused(refusal)

    def explained(self, hit: Hit) -> str:
        said = [str(hit)]
        if (hit.link, hit.obstacle) == ("forearm", "the shoulder"):
            said.append("open the elbow as well, with elbow_flex at 85 or less")
        elif hit.obstacle == TABLE:
            said.append("raise the hand first, with a lower elbow_flex" if hit.already else "keep the hand higher")
        return "; ".join([*said, ALIGN] if hit.margin_m > ALIGNED_MARGIN_M else said)

    def described(self, reading: Reading, now: Snapshot) -> Reading:
        """`reading` with the tool's position, and the margin that is kept."""
        reading = replace(reading, warnings=(*reading.warnings, *self.arm.saved.damage.values()))
        if "profile" in self.arm.saved.damage:
            return reading
        angles, (_, margin_m) = self.angles(now.position), self.table()
        tool, pitch = geometry.tool_position(angles), round(math.degrees(pitch_of(angles)), 1) + 0.0
        summary = f"{reading.summary}; tool at {geometry.in_metres(tool)}"
        values = {"tool": geometry.rounded(tool) | {"pitch": pitch}, "table_margin_m": margin_m}
        if self.hardware:
            values["aligned"] = margin_m != UNALIGNED_MARGIN_M
        if margin_m == UNALIGNED_MARGIN_M:
            summary += f"; not aligned, so the table margin is a wide {margin_m * 1000:g} mm"
        if (held := self.held(now)) and held.name != _UNKNOWN:
            values["held"] = held.name
        return replace(reading, summary=summary, values={**reading.values, **values})

    async def _check_path(self, poses: Sequence[Pose]) -> None:
        if refusal := await self.plan(partial(self.in_the_way, poses)):
            raise Refused(refusal)

    def table(self) -> tuple[float, float]:
        """Its height, and the margin."""
        if not self.hardware:
            return 0.0, LEAST_MARGIN_M
        table_m = self.arm.saved.profile.table_m
        return (0.0, UNALIGNED_MARGIN_M) if table_m is None else (table_m, ALIGNED_MARGIN_M)

    def _proven(self, end: Pose) -> bool:
        """Whether the real arm has stood there, as near as the servos will go."""
        taught = [self.cut(pose.joints) for pose in self.arm.saved.repertoire.poses.values() if pose.proven]
        return any(pose and math.dist(pose, end[:GRIPPER]) < _SAME_POSE_DEG for pose in (self.arm.saved.rest, *taught))

    def _sensed(self, angles: Angles) -> Target:
        hand, half = link_frames(angles)[HAND], geometry.jaw_gap(angles[JAW]) / 2
        centre = hand.point(shifted(TOOL, Z, half))
        for target in self.finder.known() or ():
            own = target.box.frame.inverse().point(centre)
            if not target.flat and all(abs(at) <= side for at, side in zip(own, target.box.half, strict=True)):
                return replace(target, box=target.box.seen_from(hand.inverse()))
        if self.grasping:
            return self.grasping
        # Nothing is known but the jaw's gap: take it for a cube, which stood on the table if it was gripped that low.
        above = centre[2] - self.table()[0]
        upright = geometry.turned(centre, Z, math.atan2(hand.y[1], hand.y[0]))
        box = Box(upright, (half, half, above if half < above < _STANDS_BELOW_M else half))
        return Target(_UNKNOWN, box.seen_from(hand.inverse()), "the jaw's gap")


def _for_the_jaw_alone(around: Surroundings, angles: Angles) -> Surroundings:
    """With the arm still, its errors do not matter: wherever the table is, it is below the fixed finger."""
    if around.table_margin_m == UNALIGNED_MARGIN_M:
        lowest = min(box.bottom for box in geometry.link_boxes(angles)["gripper"])
        around = replace(around, table_m=round(min(around.table_m, lowest - _JAW_ROOM_M), 3))
    return replace(around, table_margin_m=LEAST_MARGIN_M)
