"""What the verbs share as they run: plans, time limits, effects and the words for a result."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from quackd_mcp.bodies.arm.control.arm import Arm, MotionResult, Progress
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget, Stage, named
from quackd_mcp.bodies.arm.control.operator_data import CHANGED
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
    """A motion that sets nothing down, so that it fails if even what is held meets the table."""
    held = scene.held(await arm.read())
    return await arm.follow_stages(stages, progress, held=held.box if held else None, parking=parking)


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
