"""The verbs that take a place or a name in place of angles: `move_to` and `go_to_pose`."""

import math
from functools import partial
from typing import Annotated, Any

from pydantic import Field, create_model

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.saved_poses import known_name
from quackd_mcp.bodies.arm.control.state import in_words
from quackd_mcp.bodies.arm.models.joints import GRIPPER, ROLL, Pose, clamp
from quackd_mcp.bodies.arm.planning.kinematics import DOWN, pitch_of
from quackd_mcp.bodies.arm.planning.planning_scene import ALIGN, UNALIGNED_MARGIN_M, PlanningScene
from quackd_mcp.bodies.arm.verbs.arguments import Duration, Metres, one_of, within
from quackd_mcp.bodies.arm.verbs.running import longest_move_s, planned, reporting, timing
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.common.geometry import by_axis, in_metres
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION

# A real servo settles within a degree or two, which at full reach is this far.
ARRIVED_M = 0.02


class MoveTo(Args):
    x: Metres
    y: Metres
    z: Metres
    pitch: Annotated[float, Field(ge=-180, le=180)] | None = Field(
        None, description="Degrees below level; 90 is straight down. Leave it out to point down as far as reach allows."
    )
    roll: float | None = None
    straight: bool = Field(False, description="Keep the tool on a straight line.")
    duration_s: Duration = None


class GoToPose(Args):
    pose: str


class Reaching:
    def __init__(self, arm: Arm, scene: PlanningScene) -> None:
        self._scene, self._arm = scene, arm

    def verbs(self) -> list[Verb[Any]]:
        roll = Field(None, description="wrist_roll in degrees. Leave it out to keep it.")
        move_to = create_model("MoveTo", __base__=MoveTo, roll=(within(self._arm, ROLL) | None, roll))
        plan = partial(self._scene.plan, self._arm)
        both: dict[str, Any] = {"effects": [ARM_MOTION], "timeout_s": longest_move_s(self._arm)}
        return [
            Verb(
                "move_to",
                "Move the fingertips to a position in metres: x forward, y left, z up from the table.",
                move_to,
                **planned(self._arm, lambda args: plan(partial(self._path, args)), self.move_to),
                **both,
            ),
            Verb(
                "go_to_pose",
                "Go to a named pose, leaving the gripper as it is. At home the hand is high above the table.",
                one_of(GoToPose, "pose", self._scene.poses(), self._pose),
                **planned(self._arm, lambda args: plan(partial(self._way, args.pose)), self.go_to_pose),
                **both,
            ),
        ]

    async def move_to(self, args: MoveTo, path: list[Pose], call: Call) -> Outcome:
        moved = await self._arm.follow(path, args.duration_s, reporting(call, "moving"))
        if moved.failure:
            return Outcome(False, moved.failure)
        angles = self._scene.angles(moved.after.position)
        tool, pitch = self._arm.model.tool_position(angles), math.degrees(pitch_of(angles))
        miss_m = math.dist(tool, (args.x, args.y, args.z))
        summary = f"the tool is at {in_metres(tool)}, pitch {pitch:.0f}, {miss_m * 1000:.0f} mm from the goal,"
        data = {"tool": by_axis(tool), "miss_m": round(miss_m, 4)}
        return Outcome(miss_m <= ARRIVED_M, f"{summary} {timing(moved, args.duration_s, self._arm)}", data)

    async def go_to_pose(self, args: GoToPose, path: list[Pose], call: Call) -> Outcome:
        moved = await self._arm.follow(
            path, None, reporting(call, f"going to {args.pose}"), parking=args.pose == "rest"
        )
        return Outcome(moved.ok, moved.failure or f"at {args.pose}: {in_words(moved.after.position, range(GRIPPER))}")

    def _way(self, name: str, now: Snapshot) -> list[Pose]:
        path = self._scene.route_to(self._pose(name), now)
        return path if name == "rest" else self._arm.allowed(path, now)

    def _path(self, args: MoveTo, now: Snapshot) -> list[Pose]:
        from quackd_mcp.bodies.arm.planning.planner import Goal

        start, planner = self._scene.start(now), self._scene.planner(now)
        usual = pitch_of(start) if now.holding or args.straight else DOWN
        pitch = usual if args.pitch is None else math.radians(args.pitch)
        roll = clamp(now.setpoint[ROLL], *self._arm.mapping.travel[ROLL]) if args.roll is None else args.roll
        rolled = self._scene.angles((*now.setpoint[:ROLL], roll))[ROLL]
        goal = Goal((args.x, args.y, args.z), pitch, rolled, args.pitch is None, args.straight)
        try:
            path = planner.move_to(start, goal)
        except Refused as why:
            wide = f"{UNALIGNED_MARGIN_M * 1000:g} mm" in str(why)
            raise Refused(f"{why}; {ALIGN}" if wide else str(why)) from None
        return self._arm.allowed([self._scene.pose(pose[:GRIPPER]) for pose in path[1:]], now)

    def _pose(self, name: str) -> Pose:
        if name not in (poses := self._scene.poses()):
            self._arm.saved.require("profile" if name == "rest" else "library")
        pose = poses[known_name(name, poses, "pose")]
        return pose if name == "rest" else self._scene.clamped(pose)
