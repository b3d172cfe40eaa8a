"""`quackd arm pose`, `motion`, `keep-out` and `align`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from quackd_mcp.bodies.arm.backends.factory import HARDWARE
from quackd_mcp.bodies.arm.commands.cli.app import Robot, go_limp
from quackd_mcp.bodies.arm.commands.cli.selection import arm_alone, saving_for
from quackd_mcp.bodies.arm.commands.recorded_motion import recorded_steps
from quackd_mcp.bodies.arm.control.saved_poses import ArmPose, a_pose_name
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.operator_session import OperatorSession, reach
from quackd_mcp.cli.terminal import say
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.geometry import Vector
from quackd_mcp.common.options import RobotOptions

Joint = Literal["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"]

pose = App(name="pose", help="Name poses for go_to_pose.\n\nExample: `quackd arm pose save tray --by-hand`")
motion = App(name="motion", help="Name motions for perform.\n\nExample: `quackd arm motion save wave runs/RUN`")
keep_out = App(
    name="keep-out",
    help="Fence off boxes that no part of the arm may enter.\n\n"
    "Example: `quackd arm keep-out add laptop --from 0.1 0.15 0 --to 0.4 0.4 0.25`",
)

_AHEAD = "Point the whole arm straight ahead, with the hand level and the moving jaw directly on top"
_TOUCHES = (
    "straight down, 8 cm in front of the base",
    "straight down, 15 cm out and to the left",
    "straight down, 22 cm out and to the right",
    "slanted at about 45 degrees, 20 cm out",
    "slanted, 28 cm out and to the left",
    "slanted, 34 cm out and to the right",
    "at about 30 degrees, as far out as it goes",
)


def _tell(robot: str | None, options: RobotOptions, command: str, **arguments: Any) -> None:
    with saving_for(robot, options) as run:
        say(run.must(command, arguments).summary)


def _list(robot: str | None, options: RobotOptions, kind: str, none: str) -> None:
    with reach(arm_alone(robot, options)) as run:
        say("\n".join((run.must("saved", {"kind": kind}).data or {})[kind]) or none)


@contextmanager
def _limp(robot: str | None, options: RobotOptions) -> Iterator[OperatorSession]:
    """A real arm with its torque off, and any server halted, so that it cannot move in a person's hands."""
    if (setup := arm_alone(robot, options)).backend != HARDWARE:
        raise UsageError(f"{setup.spec} is simulated, so no hand can pose it")
    with saving_for(robot, options) as run:
        go_limp(run, handled=True)
        try:
            yield run
        finally:
            say("The arm is limp. Fold it down before you let go.")


def _posed(run: OperatorSession, how: str) -> list[float]:
    say(f"{how}, then press Enter.")
    if not sys.stdin.readline():
        raise QuackdError("nobody pressed Enter, so nothing was saved")
    joints: list[float] = (run.must("joints").data or {})["joints"]
    return joints


@pose.command(name="save")
def save_pose(
    name: str,
    *,
    by_hand: bool = False,
    at: ArmPose | None = None,
    robot: Robot = None,
    options: RobotFlags = NO_OPTIONS,
) -> None:
    """Save where the arm is now under a name. Nothing moves.

    Example: `quackd arm pose save tray --by-hand --robot arm-01`

    Args:
        name: Lower-case letters, digits, - and _.
        by_hand: Let the arm go limp, and wait while you pose it.
        at: Save these five angles instead: pan, lift, elbow, wrist flex and roll.
    """
    try:
        a_pose_name(name)
    except ValueError as error:
        raise UsageError(f"name: {error}") from None
    if by_hand and at:
        raise UsageError("give --by-hand or --at, not both")
    if not by_hand:
        _tell(robot, options, "save-pose", name=name, joints=at)
        return
    with _limp(robot, options) as run:
        _posed(run, "Pose the arm and keep holding it")
        say(run.must("save-pose", {"name": name}).summary)


@pose.command(name="list")
def list_poses(*, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """List the poses, each with its angles and where it puts the tool.

    Example: `quackd arm pose list --robot arm-01`
    """
    _list(robot, options, "poses", "")


@pose.command(name="remove")
def remove_pose(name: str, *, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """Forget a pose.

    Example: `quackd arm pose remove tray --robot arm-01`
    """
    _tell(robot, options, "forget", kind="pose", name=name)


@motion.command(name="save")
def save_motion(
    name: str,
    run: Path,
    *,
    first: int = 1,
    last: int | None = None,
    robot: Robot = None,
    options: RobotFlags = NO_OPTIONS,
) -> None:
    """Save the moves of a recorded run under a name. The run may be from the simulator. Nothing moves.

    Example: `quackd arm motion save wave runs/20270102-092514-arm-wave --robot arm-01`

    Args:
        name: Lower-case letters, digits, - and _.
        run: The run's folder, or its transcript.
        first: Start from this one of its successful moves, counting from 1.
        last: End with this one.
    """
    steps = [step.model_dump(mode="json") for step in recorded_steps(run, first, last)]
    _tell(robot, options, "save-motion", name=name, steps=steps)


@motion.command(name="list")
def list_motions(*, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """List the saved motions.

    Example: `quackd arm motion list --robot arm-01`
    """
    _list(robot, options, "motions", "No motion is saved.")


@motion.command(name="remove")
def remove_motion(name: str, *, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """Forget a motion.

    Example: `quackd arm motion remove wave --robot arm-01`
    """
    _tell(robot, options, "forget", kind="motion", name=name)


@keep_out.command(name="add")
def add_box(
    name: str,
    *,
    corner: Annotated[Vector, Parameter(name="--from")],
    opposite: Annotated[Vector, Parameter(name="--to")],
    robot: Robot = None,
    options: RobotFlags = NO_OPTIONS,
) -> None:
    """Add a box between two opposite corners. It binds a running server from its next motion.

    Example: `quackd arm keep-out add laptop --from 0.1 0.15 0 --to 0.4 0.4 0.25 --robot arm-01`

    Args:
        name: What a refusal will call it.
        corner: One corner: metres from the base, x forward, y left and z up.
        opposite: The opposite corner.
    """
    _tell(robot, options, "keep-out", name=name, corner=corner, opposite=opposite)


@keep_out.command(name="list")
def list_boxes(*, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """List the boxes that bind this arm.

    Example: `quackd arm keep-out list --robot arm-01`
    """
    _list(robot, options, "boxes", "No keep-out box is set.")


@keep_out.command(name="remove")
def remove_box(name: str, *, robot: Robot = None, options: RobotFlags = NO_OPTIONS) -> None:
    """Take a box away.

    Example: `quackd arm keep-out remove laptop --robot arm-01`
    """
    _tell(robot, options, "let-in", name=name)


def align(
    *,
    backwards: Annotated[tuple[Joint, ...], Parameter(name="--reversed")] = (),
    robot: Robot = None,
    options: RobotFlags = NO_OPTIONS,
) -> None:
    """Measure a real arm's zero errors and the table's height, by hand. It stays limp, and nothing is driven.

    Example: `quackd arm align --robot arm-01`

    Args:
        backwards: A joint that was built to turn the opposite way from the maker's.
    """
    align_by_hand(robot, options, backwards)


def align_by_hand(
    robot: str | None,
    options: RobotOptions,
    backwards: tuple[Joint, ...] = (),
    before_pose: Callable[[int], None] = lambda number: None,
) -> None:
    """`before_pose` is given each pose's number, from 0, so that a rehearsal can put its virtual arm there."""
    with _limp(robot, options) as run:
        before_pose(0)
        ahead, touches = _posed(run, _AHEAD), []
        say("Now rest the tip of the fixed finger on the table at each spot. The distances need not be exact.")
        for number, how in enumerate(_TOUCHES, 1):
            before_pose(number)
            touches.append(_posed(run, f"{number} of {len(_TOUCHES)}: the hand {how}"))
        say(run.must("align", {"ahead": ahead, "touches": touches, "reversed": list(backwards)}).summary)
