"""The verbs that take a place or a name in place of angles: `move_to`, `go_to_pose` and `perform`."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from anyio import to_thread
from pydantic import Field, WithJsonSchema, create_model

from quackd_mcp.bodies.lerobot import moves
from quackd_mcp.bodies.lerobot.controller import Snapshot
from quackd_mcp.bodies.lerobot.motion.geometry import in_metres, rounded, tool_position
from quackd_mcp.bodies.lerobot.motion.kinematics import DOWN, JAW, ROLL, pitch_of
from quackd_mcp.bodies.lerobot.motion.saved import Step
from quackd_mcp.bodies.lerobot.motion.space import ALIGN, UNALIGNED_MARGIN_M, Space
from quackd_mcp.bodies.lerobot.reading import in_words
from quackd_mcp.bodies.lerobot.servos import GRIPPER, Pose, clamp
from quackd_mcp.bodies.lerobot.verbs import LONGEST_S, Duration, effects_of, reporting, timing, within
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION

GUIDE = (
    "Prefer move_to, pick and place to angles: metres from the base, x forward, y left, z up; "
    "it works best at x 0.15 to 0.3. A move that would collide is refused."
)
Metres = Annotated[float, Field(ge=-10, le=10)]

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


class Perform(Args):
    motion: str


def _one_of(model: type[Args], field: str, names: Iterable[str]) -> Any:
    # Pydantic would publish a single name as a constant, and hosts and deciders expect an enum.
    listed = list(names)
    named = Annotated[Literal[*listed], WithJsonSchema({"type": "string", "enum": listed})]  # type: ignore[valid-type]
    fields: dict[str, Any] = {field: (named, ...)}
    return create_model(model.__name__, __base__=model, **fields)


class Reaching:
    def __init__(self, space: Space) -> None:
        self._space, self._arm = space, space.arm
        saved = space.repertoire.read()
        self._poses, self._motions = saved.poses, saved.motions
        """As they were at the start, since the tool list is fixed for a server's life."""

    def verbs(self) -> list[Verb[Any]]:
        low, high = self._arm.frame.travel[ROLL]
        roll = Field(None, description="wrist_roll in degrees. Leave it out to keep it.")
        move_to = create_model("MoveTo", __base__=MoveTo, roll=(within(low, high) | None, roll))
        poses = ["home", *(["rest"] if self._space.rest() else []), *self._poses]
        move_s = LONGEST_S + 1440 / self._arm.speed
        verbs: list[Verb[Any]] = [
            Verb(
                "move_to",
                "Move the fingertips to a position in metres: x forward, y left, z up from the table.",
                move_to,
                self.move_to,
                check=lambda args, _: self._space.why_not(partial(self._path, args)),
                effects=[ARM_MOTION],
                timeout_s=move_s,
            ),
            Verb(
                "go_to_pose",
                "Go to a named pose, leaving the gripper as it is. At home the hand is high above the table.",
                _one_of(GoToPose, "pose", poses),
                self.go_to_pose,
                check=lambda args, _: self._space.why_not(partial(self._way, args.pose)),
                effects=[ARM_MOTION],
                timeout_s=move_s,
            ),
        ]
        if self._motions:
            longest_s = max(sum((step.duration_s or 0) + move_s for step in steps) for steps in self._motions.values())
            verbs.append(
                Verb(
                    "perform",
                    "Play a motion that the operator has saved.",
                    _one_of(Perform, "motion", self._motions),
                    self.perform,
                    check=lambda args, _: self._space.objection(self._targets(self._motions[args.motion])),
                    timeout_s=longest_s,
                    effects=[ARM_MOTION],
                    effects_of=lambda args: effects_of(self._targets(self._motions[args.motion])),
                    grips=any(step.gripper is not None for steps in self._motions.values() for step in steps),
                )
            )
        return verbs

    async def move_to(self, args: MoveTo, call: Call) -> Outcome:
        path = await to_thread.run_sync(self._path, args, await self._arm.look(), abandon_on_cancel=True)
        moved = await self._arm.follow(path, args.duration_s, reporting(call, "moving"))
        if moved.trouble:
            return Outcome(False, moved.trouble)
        angles = self._space.angles(moved.after.position)
        tool, pitch = tool_position(angles), math.degrees(pitch_of(angles))
        miss_m = math.dist(tool, (args.x, args.y, args.z))
        summary = f"the tool is at {in_metres(tool)}, pitch {pitch:.0f}, {miss_m * 1000:.0f} mm from the goal,"
        data = {"tool": rounded(tool), "miss_m": round(miss_m, 4)}
        return Outcome(miss_m <= ARRIVED_M, f"{summary} {timing(moved, args.duration_s, self._arm)}", data)

    async def go_to_pose(self, args: GoToPose, call: Call) -> Outcome:
        path = await self._space.find_way(self._pose(args.pose))
        moved = await self._arm.follow(
            path, None, reporting(call, f"going to {args.pose}"), parking=args.pose == "rest"
        )
        return Outcome(moved.ok, moved.trouble or f"at {args.pose}: {in_words(moved.after.position, range(GRIPPER))}")

    async def perform(self, args: Perform, call: Call) -> Outcome:
        steps = self._motions[args.motion]
        for index, (step, target) in enumerate(zip(steps, self._targets(steps), strict=True)):
            doing = f"step {index + 1} of {len(steps)} of {args.motion}"
            call.progress(index / len(steps), doing)
            try:
                # The first step comes from wherever the arm is, which may be much further than when it was recorded.
                trouble = (await self._arm.follow([target], step.duration_s if index else None)).trouble
            except Refused as refusal:
                if not index:
                    raise
                trouble = str(refusal)
            if trouble:
                return Outcome(False, f"stopped at {doing}: {trouble}")
        return Outcome(True, f"performed {args.motion}; each of its {len(steps)} steps was read back")

    def _way(self, name: str, now: Snapshot) -> list[Pose]:
        path = self._space.way_to(self._pose(name), now)
        return path if name == "rest" else self._arm.allowed(path, now)

    def _path(self, args: MoveTo, now: Snapshot) -> list[Pose]:
        from quackd_mcp.bodies.lerobot.motion.planner import Goal

        start, planner = self._space.start(now), self._space.planner(now)
        usual = pitch_of(start) if now.holding or args.straight else DOWN
        pitch = usual if args.pitch is None else math.radians(args.pitch)
        roll = clamp(now.aim[ROLL], *self._arm.frame.travel[ROLL]) if args.roll is None else args.roll
        rolled = self._space.angles((*now.aim[:ROLL], roll))[ROLL]
        goal = Goal((args.x, args.y, args.z), pitch, rolled, args.pitch is None, args.straight)
        try:
            path = planner.move_to(start, goal)
        except Refused as why:
            wide = f"{UNALIGNED_MARGIN_M * 1000:g} mm" in str(why)
            raise Refused(f"{why}; {ALIGN}" if wide else str(why)) from None
        return self._arm.allowed([self._space.pose(pose[:JAW]) for pose in path[1:]], now)

    def _pose(self, name: str) -> Pose:
        if name == "rest":
            return self._space.rest() or ()
        return self._space.home() if name == "home" else self._space.cut(self._poses[name].joints)

    def _targets(self, steps: Sequence[Step]) -> list[moves.Target]:
        return [(*(self._space.cut(step.joints) if step.joints else (None,) * GRIPPER), step.gripper) for step in steps]
