"""What the verbs share as they run: plans, time limits, effects and the words for a result."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from quackd_mcp.bodies.arm.control.arm import Arm, MotionResult, Progress
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import GRIPPED, JointTarget, Stage, filled, named
from quackd_mcp.bodies.arm.control.operator_data import CHANGED
from quackd_mcp.bodies.arm.control.trajectory import length
from quackd_mcp.bodies.arm.models.joints import GRIPPER
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.verbs.arguments import LONGEST_PATH_S, LONGEST_S
from quackd_mcp.bodies.seam import Call, Outcome, Refused
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

A = TypeVar("A", bound=Args)
P = TypeVar("P")

_LATE_S = 0.1


def planned(
    arm: Arm, plan: Callable[[A], Awaitable[P]], run: Callable[[A, P, Call], Awaitable[Outcome]]
) -> dict[str, Any]:
    """A verb's `plan` and `run`, such that a plan is only run under the saved data that it was made with."""

    async def make_plan(args: A) -> object:
        async with arm.files.pinned():
            return arm.saved, await plan(args)

    async def run_plan(args: A, call: Call) -> Outcome:
        saved, made = call.plan
        if not arm.saved.extends(saved):
            raise Refused(CHANGED)
        return await run(args, made, call)

    return {"plan": make_plan, "run": run_plan}


@dataclass(frozen=True)
class PlannedMove:
    targets: Sequence[JointTarget]
    path_s: float = 0
    """How long it is expected to take, if it has `via`."""
    went_round: bool = False


def planned_move(
    arm: Arm, targets: Sequence[JointTarget], now: Snapshot, duration_s: float | None, via: bool
) -> PlannedMove:
    path_s = arm.expected_s(now.setpoint, Stage(targets, duration_s)) if via else 0
    if path_s > LONGEST_PATH_S:
        raise Refused(f"the path would take {path_s:.0f} s, and the limit is {LONGEST_PATH_S}; send it in parts")
    return PlannedMove(targets, path_s)


def path_seconds(plan: tuple[object, PlannedMove]) -> float:
    """A `Verb.seconds_of`, for a plan that was made through `planned`."""
    return plan[1].path_s


async def follow_clear(
    arm: Arm, scene: PlanningScene, stages: Sequence[Stage], progress: Progress, *, parking: bool = False
) -> MotionResult:
    """A motion that sets nothing down, so that it fails if even what is held meets the table.

    Where the gripper takes hold or lets go, the arm stops, and the rest is checked again with things as they then are.
    """
    done: MotionResult | None = None
    share = 0.0

    def report(before: float, part: float, fraction: float) -> None:
        nonlocal share
        progress(share := before + (1 - before) * part * fraction)

    while True:
        held = scene.held(now := await arm.read())
        stages, later, part = _until_let_go(stages, now)
        try:
            moved = await arm.follow_stages(
                stages, partial(report, share, part), held=held.box if held else None, parking=parking
            )
        except Refused as why:
            if done is None:
                raise
            change = GRIPPED if held else "the gripper let go on the way"
            return replace(done, failure=f"{change}, and the arm stopped there: {why}")
        before = done or MotionResult(None, now)
        done = replace(
            moved,
            planned_s=before.planned_s + (moved.took_s if moved.left else moved.planned_s),
            stretched=before.stretched or moved.stretched,
            took_s=before.took_s + moved.took_s,
        )
        if not (rest := moved.left or (later if moved.ok else None)):
            return done
        stages = [rest]


def _until_let_go(stages: Sequence[Stage], now: Snapshot) -> tuple[Sequence[Stage], Stage | None, float]:
    """The motion up to the point at which a gripping jaw has opened, the rest, and the first part's share of it."""
    if not now.holding or len(stages) > 1:
        return stages, None, 1
    stage, poses = stages[0], filled(now.setpoint, stages[0].targets)
    opened = next((index for index, pose in enumerate(poses) if pose[GRIPPER] > now.position[GRIPPER]), 0)
    if not opened or not named(stage.targets[opened:]) - {GRIPPER}:
        return stages, None, 1
    part = length(poses[: opened + 1]) / length(poses)
    first = replace(stage, targets=stage.targets[:opened], duration_s=stage.duration_s and stage.duration_s * part)
    rest = replace(stage, targets=stage.targets[opened:], duration_s=stage.duration_s and stage.duration_s * (1 - part))
    return [first], rest, part


def longest_move_s(arm: Arm) -> float:
    """For a path of several legs at the operator's speed, with the servos trailing."""
    return LONGEST_S + 1440 / arm.speed


def effects_of(targets: Sequence[JointTarget]) -> set[str]:
    return {GRIP if joint == GRIPPER else ARM_MOTION for joint in named(targets)}


def reporting(call: Call, message: str) -> Progress:
    return lambda fraction: call.progress(fraction, message)


def grip_in_words(moved: MotionResult) -> str:
    at = moved.after.position[GRIPPER]
    if moved.after.grip_doubt:
        return f"the gripper stopped at {at:.0f} and counts as holding, but {moved.after.grip_doubt}"
    if moved.after.holding:
        return f"the gripper stopped on something at {at:.0f}: holding it"
    return "the gripper shut on nothing" if moved.after.shut else f"the gripper is open at {at:.0f}"


def timing(moved: MotionResult, asked_s: float | None, arm: Arm) -> str:
    stretched = f" (stretched from {asked_s or 0:g} s: joints peak at {arm.speed:g} degrees a second)"
    late = f" (not {asked_s:g} s: the servos could not keep up)" if asked_s and moved.took_s > asked_s + _LATE_S else ""
    return f"in {moved.took_s:.1f} s{stretched if moved.stretched else late}"
