"""The verbs that take a place or a name in place of angles: `move_to` and `go_to_pose`."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field, create_model

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import Stage
from quackd_mcp.bodies.arm.control.saved_poses import MOST_VIA, known_name
from quackd_mcp.bodies.arm.control.state import in_words
from quackd_mcp.bodies.arm.models.joints import GRIPPER, ROLL, Pose
from quackd_mcp.bodies.arm.planning.kinematics import DOWN, pitch_of
from quackd_mcp.bodies.arm.planning.planning_scene import UNALIGNED_MARGIN_M, PlanningScene
from quackd_mcp.bodies.arm.verbs.arguments import LONGEST_PATH_S, VIA, Duration, Metres, Move, Touch, one_of, within
from quackd_mcp.bodies.arm.verbs.running import (
    PlannedMove,
    follow_clear,
    longest_move_s,
    path_seconds,
    planned,
    planned_move,
    reporting,
    timing,
)
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.common.geometry import by_axis, in_metres
from quackd_mcp.common.numbers import clamp
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION

# A real servo settles within a degree or two, which at full reach is this far.
ARRIVED_M = 0.02
_WENT_ROUND = "; the direct way was blocked, so it went round"

Point = Annotated[list[Metres], Field(min_length=3, max_length=3)]


class MoveTo(Move):
    x: Metres
    y: Metres
    z: Metres
    pitch: Annotated[float, Field(ge=-180, le=180)] | None = Field(
        None, description="Degrees below level; 90 is straight down. Leave it out to point down as far as reach allows."
    )
    roll: float | None = None
    straight: bool = Field(False, description="Keep the tool on a straight line, and never go round things.")
    duration_s: Duration = None
    via: Annotated[list[Point], Field(max_length=MOST_VIA)] | None = Field(
        None, description=f"Points [x, y, z], joined by straight lines and {VIA}"
    )
    touch: Touch = None


class GoToPose(Args):
    pose: str


class Reaching:
    def __init__(self, arm: Arm, scene: PlanningScene) -> None:
        self._scene, self._arm = scene, arm

    def verbs(self) -> list[Verb[Any]]:
        roll = Field(None, description="wrist_roll in degrees. Leave it out to keep it.")
        move_to = create_model("MoveTo", __base__=MoveTo, roll=(within(self._arm, ROLL) | None, roll))
        plan = partial(self._scene.plan, self._arm)
        return [
            Verb(
                "move_to",
                "Move the fingertips to a position in metres: x forward, y left, z up from the table.",
                move_to,
                **planned(self._arm, lambda args: plan(partial(self._path, args)), self.move_to),
                effects=[ARM_MOTION],
                timeout_s=LONGEST_PATH_S + longest_move_s(self._arm),
                seconds_of=path_seconds,
            ),
            Verb(
                "go_to_pose",
                "Go to a named pose, leaving the gripper as it is. At home the hand is high above the table.",
                one_of(GoToPose, "pose", self._scene.poses(), self._pose),
                **planned(self._arm, lambda args: plan(partial(self._way, args.pose)), self.go_to_pose),
                effects=[ARM_MOTION],
                timeout_s=longest_move_s(self._arm),
            ),
        ]

    async def move_to(self, args: MoveTo, plan: PlannedMove, call: Call) -> Outcome:
        with self._scene.touching(args.touch):
            stage = Stage(plan.targets, args.duration_s)
            moved = await follow_clear(self._arm, self._scene, [stage], reporting(call, "moving"))
        if moved.failure:
            return Outcome(False, moved.failure)
        angles = self._scene.angles(moved.after.position)
        tool, pitch = self._arm.model.tool_position(angles), math.degrees(pitch_of(angles))
        miss_m = math.dist(tool, (args.x, args.y, args.z))
        summary = f"the tool is at {in_metres(tool)}, pitch {pitch:.0f}, {miss_m * 1000:.0f} mm from the goal,"
        data = {"tool": by_axis(tool), "miss_m": round(miss_m, 4)}
        summary += f" {timing(moved, args.duration_s, self._arm)}{_WENT_ROUND * plan.went_round}"
        return Outcome(miss_m <= ARRIVED_M, summary, data)

    async def go_to_pose(self, args: GoToPose, path: list[Pose], call: Call) -> Outcome:
        progress = reporting(call, f"going to {args.pose}")
        moved = await follow_clear(self._arm, self._scene, [Stage(path)], progress, parking=args.pose == "rest")
        summary = f"at {args.pose}: {in_words(moved.after.position, range(GRIPPER))}{_WENT_ROUND * (len(path) > 1)}"
        return Outcome(moved.ok, moved.failure or summary)

    def _way(self, name: str, now: Snapshot) -> list[Pose]:
        path = self._scene.route_to(self._pose(name), now)
        return path if name == "rest" else self._arm.allowed(path, now)

    def _path(self, args: MoveTo, now: Snapshot) -> PlannedMove:
        from quackd_mcp.bodies.arm.planning.planner import Goal
        from quackd_mcp.bodies.arm.planning.via import path_via

        with self._scene.touching(args.touch):
            start, planner = self._scene.start(now), self._scene.planner(now)
        usual = pitch_of(start) if now.holding or args.straight else DOWN
        pitch = usual if args.pitch is None else math.radians(args.pitch)
        roll = clamp(now.setpoint[ROLL], *self._arm.mapping.travel[ROLL]) if args.roll is None else args.roll
        rolled = self._scene.angles((*now.setpoint[:ROLL], roll))[ROLL]
        goal = Goal((args.x, args.y, args.z), pitch, rolled, args.pitch is None, args.straight)
        try:
            if args.via:
                path, went_round = path_via(planner, start, [(x, y, z) for x, y, z in args.via], goal)
            else:
                path = planner.move_to(start, goal)
                went_round = len(path) > 2 and not args.straight
        except Refused as why:
            wide = f"{UNALIGNED_MARGIN_M * 1000:g} mm" in str(why)
            raise Refused(self._scene.with_cures(str(why), wide)) from None
        targets = self._arm.allowed([self._scene.pose(pose[:GRIPPER]) for pose in path[1:]], now)
        return replace(planned_move(self._arm, targets, now, args.duration_s, bool(args.via)), went_round=went_round)

    def _pose(self, name: str) -> Pose:
        if name not in (poses := self._scene.poses()):
            self._arm.saved.require("profile" if name == "rest" else "library")
        pose = poses[known_name(name, poses, "pose")]
        return pose if name == "rest" else self._scene.clamped(pose)
