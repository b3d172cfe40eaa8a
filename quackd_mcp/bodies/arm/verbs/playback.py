"""`perform`: playing a saved motion, over several calls if one is too short for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from quackd_mcp.bodies.arm.control import motions
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget
from quackd_mcp.bodies.arm.control.saved_poses import LONGEST_STEP_S, MOST_STEPS, Step, known_name
from quackd_mcp.bodies.arm.models.joints import GRIPPER, Pose, is_between
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.verbs.arguments import one_of
from quackd_mcp.bodies.arm.verbs.running import effects_of, longest_move_s, planned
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
    targets: Sequence[JointTarget]
    next_step: int
    motions: int
    """`Arm.motions` at the pause."""
    between: tuple[Pose, Pose]
    """The ends of the leg on which the arm was left."""


@dataclass(frozen=True)
class _Remaining:
    first: int
    seconds: list[float]
    """The planned time of each step from `first` on."""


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
            effects_of=lambda args: effects_of(self._targets(args.motion)),
            grips=any(step.gripper is not None for steps in motions.values() for step in steps),
            **planned(
                self._arm, lambda args: self._scene.plan(self._arm, partial(self._plan, args.motion)), self._perform
            ),
        )
        return [verb]

    async def _perform(self, args: Perform, left: _Remaining, call: Call) -> Outcome:
        name, targets = args.motion, self._targets(args.motion)
        total, until_s = len(targets), self._arm.now_s + call.limit_s
        for index, seconds in enumerate(left.seconds, left.first):
            if seconds + _SLACK_S > call.limit_s:
                raise Refused(
                    f"step {index + 1} of {name} takes {seconds:.0f} s, which is too long for this client's calls of "
                    f"{call.limit_s:g} s; `quackd pilot` has no such limit"
                )
        for index, seconds in enumerate(left.seconds, left.first):
            here, there = motions.filled((await self._arm.read()).setpoint, [targets[index]])
            if index > left.first and self._arm.now_s + seconds + _SLACK_S > until_s:
                self._paused = _Paused(name, targets, index, self._arm.motions, (here, here))
                summary = (
                    f"{name} is not finished: it paused after step {index} of {total}, because a call may run for "
                    f"{call.limit_s:g} s. Call again, before any other move, to continue from step {index + 1}"
                )
                return Outcome(False, summary, {"steps_done": index, "steps": total})
            doing = f"step {index + 1} of {total} of {name}"
            call.progress(index / total, doing)
            try:
                failure = (await self._arm.follow([targets[index]], self._duration_s(name, index))).failure
            except Refused as refusal:
                if index == left.first:
                    raise
                failure = str(refusal)
            finally:
                # Slow servos can still run the call out of time, and the executor then says to call again.
                if self._arm.now_s >= until_s - _CLOCKS_APART_S:
                    self._paused = _Paused(name, targets, index, self._arm.motions, (here, there))
            if failure:
                return Outcome(False, f"stopped at {doing}: {failure}")
        self._paused = None
        continued = f", continuing from step {left.first + 1}" if left.first else ""
        return Outcome(True, f"performed {name}{continued}; each of its {total} steps was read back")

    def _plan(self, name: str, now: Snapshot) -> _Remaining:
        targets = self._targets(name)
        first = self._first_step(name, targets, now)
        self._scene.check(targets[first:], now)
        legs = enumerate(pairwise(motions.filled(now.setpoint, targets[first:])), first)
        return _Remaining(first, [self._planned_s(*leg, self._duration_s(name, index)) for index, leg in legs])

    def _planned_s(self, start: Pose, end: Pose, duration_s: float | None) -> float:
        return max(duration_s or 0, self._arm.trajectory(start, [motions.Stage([end], duration_s)]).duration_s)

    def _first_step(self, name: str, targets: Sequence[JointTarget], now: Snapshot) -> int:
        """Where the motion paused, unless it has been replaced, or a call or a hand has moved the arm since."""
        paused = self._paused
        if not paused or (paused.motion, paused.targets, paused.motions) != (name, targets, self._arm.motions):
            return 0
        unmoved = is_between(now.position, *paused.between, self._arm.model.tuning.max_trim)
        return paused.next_step if unmoved and all(now.telemetry.torque) else 0

    def _steps(self, name: str) -> Sequence[Step]:
        self._arm.saved.require("library")
        motions = self._arm.saved.library.motions
        return motions[known_name(name, motions, "saved motion")]

    def _duration_s(self, name: str, index: int) -> float | None:
        # The first step comes from wherever the arm is, which may be much further than when it was recorded.
        return self._steps(name)[index].duration_s if index else None

    def _targets(self, name: str) -> list[JointTarget]:
        clamped = self._scene.clamped
        return [
            (*(clamped(step.joints) if step.joints else (None,) * GRIPPER), step.gripper) for step in self._steps(name)
        ]
