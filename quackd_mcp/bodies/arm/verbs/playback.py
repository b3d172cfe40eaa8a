"""`perform`: playing a saved motion, over several calls if one is too short for it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget, Stage, filled, named
from quackd_mcp.bodies.arm.control.saved_poses import LONGEST_STEP_S, MOST_STEPS, Step, known_name
from quackd_mcp.bodies.arm.control.trajectory import length
from quackd_mcp.bodies.arm.models.joints import GRIPPER, ROLL, Pose, is_between
from quackd_mcp.bodies.arm.planning.kinematics import pitch_of
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.verbs.arguments import one_of
from quackd_mcp.bodies.arm.verbs.running import effects_of, follow_clear, longest_move_s, planned
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION

# Allowed for a step beyond its planned time, for the servos to trail and settle.
_SLACK_S = 4.0
# The arm's clock and the executor's start a little apart.
_CLOCKS_APART_S = 0.5


class Perform(Args):
    motion: str


@dataclass(frozen=True)
class _Paused:
    motion: str
    steps: Sequence[Step]
    next_step: int
    motions: int
    """`Arm.motions` at the pause."""
    between: tuple[Pose, Pose]
    """The ends of the leg on which the arm was left."""


@dataclass(frozen=True)
class _PlannedStep:
    index: int
    stage: Stage
    ends: tuple[Pose, Pose]
    seconds: float
    touch: Sequence[str]
    blends: bool
    """False for a pause, and for a step that moves the jaw: the arm stops before it and after it."""


class Playback:
    def __init__(self, arm: Arm, scene: PlanningScene) -> None:
        self._scene, self._arm = scene, arm
        self._paused: _Paused | None = None

    def verbs(self) -> list[Verb[Any]]:
        if not (motions := self._arm.saved.library.motions):
            return []
        verb: Verb[Perform] = Verb(
            "perform",
            "Play a motion that the operator has saved.",
            one_of(Perform, "motion", motions, self._steps),
            # Long enough for any motion, since the operator may replace one while the server runs.
            timeout_s=MOST_STEPS * (LONGEST_STEP_S + longest_move_s(self._arm)),
            effects=[ARM_MOTION],
            effects_of=lambda args: effects_of(
                [target for step in self._steps(args.motion) for target in self._targets(step)]
            ),
            grips=any(GRIPPER in named(self._targets(step)) for steps in motions.values() for step in steps),
            **planned(
                self._arm, lambda args: self._scene.plan(self._arm, partial(self._plan, args.motion)), self._perform
            ),
        )
        return [verb]

    async def _perform(self, args: Perform, left: list[_PlannedStep], call: Call) -> Outcome:
        name, steps, first = args.motion, self._steps(args.motion), left[0].index
        total, until_s = len(steps), self._arm.now_s + call.limit_s
        if long := next((step for step in left if step.seconds + _SLACK_S > call.limit_s), None):
            raise Refused(
                f"step {long.index + 1} of {name} takes {long.seconds:.0f} s, which is too long for this client's "
                f"calls of {call.limit_s:g} s; `quackd pilot` has no such limit"
            )
        at = left[0]

        def report(run: Sequence[_PlannedStep], fraction: float) -> None:
            nonlocal at
            ends_s = list(accumulate(step.seconds for step in run))
            at = run[min(bisect_right(ends_s, fraction * ends_s[-1]), len(run) - 1)]
            call.progress(at.index / total, f"step {at.index + 1} of {total} of {name}")

        while left:
            if left[0].index > first and self._arm.now_s + left[0].seconds + _SLACK_S > until_s:
                done, here = left[0].index, (await self._arm.read()).setpoint
                self._paused = _Paused(name, steps, done, self._arm.motions, (here, here))
                summary = (
                    f"{name} is not finished: it paused after step {done} of {total}, because a call may run for "
                    f"{call.limit_s:g} s. Call again, before any other move, to continue from step {done + 1}"
                )
                return Outcome(False, summary, {"steps_done": done, "steps": total})
            run = _run_of(left, until_s - self._arm.now_s - _SLACK_S)
            report(run, 0)
            try:
                with self._scene.touching(at.touch):
                    stages = [step.stage for step in run]
                    failure = (await follow_clear(self._arm, self._scene, stages, partial(report, run))).failure
            except Refused as refusal:
                if run[0].index == first:
                    raise
                failure = str(refusal)
            finally:
                # Slow servos can still run the call out of time, and the executor then says to call again.
                if self._arm.now_s >= until_s - _CLOCKS_APART_S:
                    self._paused = _Paused(name, steps, at.index, self._arm.motions, at.ends)
            if failure:
                return Outcome(False, f"stopped at step {at.index + 1} of {total} of {name}: {failure}")
            left = left[len(run) :]
        self._paused = None
        continued = f", continuing from step {first + 1}" if first else ""
        return Outcome(True, f"performed {name}{continued}; the arm was read back through all {total} steps")

    def _plan(self, name: str, now: Snapshot) -> list[_PlannedStep]:
        steps, start, plan = self._steps(name), now.setpoint, []
        for index in range(self._first_step(name, now), len(steps)):
            step = steps[index]
            stage = Stage([*self._tool_path(step, start, now), *self._targets(step)], step.duration_s)
            # The first step comes from wherever the arm is, which may be much further than when it was recorded.
            if not index and self._arm.expected_s(start, Stage(stage.targets)) > (step.duration_s or 0):
                stage = stage if step.via or step.tool_via else Stage(stage.targets)
            poses = filled(start, stage.targets)
            blends = len({pose[GRIPPER] for pose in poses}) == 1 and length(poses) > self._arm.model.tuning.backlash
            seconds = self._arm.expected_s(start, stage)
            plan.append(_PlannedStep(index, stage, (start, poses[-1]), seconds, step.touch or (), blends))
            start = poses[-1]
        with self._scene.touching({thing for step in plan for thing in step.touch}):
            self._scene.check([target for step in plan for target in step.stage.targets], now)
        return plan

    def _tool_path(self, step: Step, start: Pose, now: Snapshot) -> list[Pose]:
        """The poses on the way to a step that was recorded from `move_to` with `via`."""
        if not (step.tool_via and step.joints):
            return []
        from quackd_mcp.bodies.arm.planning.planner import Goal
        from quackd_mcp.bodies.arm.planning.via import path_via

        scene = self._scene
        end = scene.angles((*scene.clamped(step.joints), start[GRIPPER]))
        goal = Goal(self._arm.model.tool_position(end), pitch_of(end), end[ROLL])
        with scene.touching(step.touch):
            path, _ = path_via(scene.planner(now), scene.angles(start), step.tool_via, goal)
        return [scene.pose(pose[:GRIPPER]) for pose in path[1:]]

    def _first_step(self, name: str, now: Snapshot) -> int:
        """Where the motion paused, unless it has been replaced, or a call or a hand has moved the arm since."""
        paused = self._paused
        if not paused or (paused.motion, paused.steps, paused.motions) != (name, self._steps(name), self._arm.motions):
            return 0
        unmoved = is_between(now.position, *paused.between, self._arm.model.tuning.max_trim)
        return paused.next_step if unmoved and all(now.telemetry.torque) else 0

    def _steps(self, name: str) -> Sequence[Step]:
        self._arm.saved.require("library")
        motions = self._arm.saved.library.motions
        return motions[known_name(name, motions, "saved motion")]

    def _targets(self, step: Step) -> list[JointTarget]:
        joints = self._scene.clamped(step.joints) if step.joints else (None,) * GRIPPER
        return [*(step.via or ()), (*joints, step.gripper)]


def _run_of(steps: Sequence[_PlannedStep], seconds: float) -> Sequence[_PlannedStep]:
    """The first step, and as many after it as can be played with it as one motion within `seconds`."""
    count, seconds = 1, seconds - steps[0].seconds
    for before, step in pairwise(steps):
        if (
            not (before.blends and step.blends and step.touch == before.touch)
            or (seconds := seconds - step.seconds) < 0
        ):
            break
        count += 1
    return steps[:count]
