"""`quackd arm calibrate-camera`."""

import sys
from collections.abc import Iterator
from typing import Annotated

from cyclopts import Parameter, validators

from quackd_mcp.bodies.arm.commands.cli.app import Robot
from quackd_mcp.bodies.arm.commands.cli.selection import saving_for
from quackd_mcp.bodies.arm.control.saved_camera import CameraCalibration, camera_store
from quackd_mcp.bodies.arm.perception.labels import EXAMPLES, FIRST_FLAT_MARKER, label_in
from quackd_mcp.bodies.webcam.capture import need_opencv
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.operator_session import OperatorSession
from quackd_mcp.cli.terminal import agrees, say
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.geometry import in_metres

Spot = tuple[float, float]

CUBE_M, _SMALLEST_M = 0.03, 0.02


def calibrate_camera(
    *,
    robot: Robot = None,
    marker: str = "red",
    ruler: bool = False,
    cube: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=0.06))] = CUBE_M,
    yes: bool = False,
    options: RobotFlags = NO_OPTIONS,
) -> None:
    """Measure where the camera stands, so that locate, pick and place can use it. The arm carries a cube to 8 spots.

    Example: `quackd arm calibrate-camera --robot arm-01 --camera 0 --marker red`

    Args:
        marker: The cube's colour, or the ArUco marker on its top, as "marker 7".
        ruler: Move the marker to each spot yourself. The arm stays still.
        cube: The cube's side in metres. With --ruler it may be 0, for a flat mark.
        yes: The cube is in place and the table is clear, so do not ask.
    """
    need_opencv()
    if (label := label_in(marker)) is None:
        raise UsageError(f"--marker: {EXAMPLES}")
    flat = label.startswith("marker") and int(label.split()[1]) >= FIRST_FLAT_MARKER
    if not ruler and (flat or cube < _SMALLEST_M):
        raise UsageError(f"the arm carries a cube of 2 cm or more, or a marker below {FIRST_FLAT_MARKER}; add --ruler")
    with saving_for(robot, options, whole=True) as run:
        if not (probe := run("camera-spot")).ok:
            absent = "no command" in probe.summary
            raise QuackdError("this arm has no camera; give its server --camera INDEX" if absent else probe.summary)
        behind_cm, spots = (probe.data or {})["pan_axis_x"] * 100, _spots(run)
        say(f"Spots are x forward and y left of a point {behind_cm:.1f} cm behind the axis of the pan.")
        if not ruler and not yes:
            say(f"Clear the table. Put the {label} cube at {_told(spots[0])}, square to the arm.")
            if not agrees("The arm will move for about two minutes. Start?"):
                raise QuackdError("nothing was moved")
        found = calibrate(run, label, _by_ruler(label, spots) if ruler else carried(run, cube), cube, flat)
    say(f"Saved. The camera is at {in_metres(found.eye)}, and the worst spot is {found.miss_m * 1000:.1f} mm out.")


def calibrate(
    run: OperatorSession, label: str, spots: Iterator[Spot], cube_m: float = CUBE_M, flat: bool = False
) -> CameraCalibration:
    """Look as the marker reaches each of `spots`, then fit and save."""
    from quackd_mcp.bodies.arm.perception.calibration import measure

    about, seen = run.must("camera-spot").data or {}, []
    # A colour is seen at its cube's middle, and a marker on its top.
    height = about["table_m"] + (0 if flat else cube_m if label.startswith("marker") else cube_m / 2)
    for x, y in spots:
        looked = run("camera-spot", {"label": label})
        say(f"{_told((x, y))}: {looked.summary}")
        if looked.ok and looked.data:
            seen.append(((x, y, height), tuple(looked.data["pixel"])))
    found = measure(about["camera"], tuple(about["size"]), seen, cube_m or CUBE_M)
    with camera_store(about["arm"]).update() as saved:
        saved.measured = found
    return found


def carried(run: OperatorSession, cube_m: float = CUBE_M) -> Iterator[Spot]:
    """Gripping centres the cube between the jaws only, so the first grip is across the later ones."""
    spots = _spots(run)
    at = {"x": spots[0][0], "y": spots[0][1], "size": cube_m}
    run.must("camera-lift", {**at, "roll": 90})
    run.must("camera-put", {**at, "roll": 0})
    run.must("camera-lift", {**at, "roll": 0})
    for x, y in spots:
        at = {"x": x, "y": y, "size": cube_m, "roll": 0}
        run.must("camera-put", at)
        yield x, y
        if (x, y) != spots[-1]:
            run.must("camera-lift", at)


def _spots(run: OperatorSession) -> list[Spot]:
    return [(x / 100, y / 100) for x, y in (run.must("camera-spot").data or {})["spots_cm"]]


def _by_ruler(label: str, spots: list[Spot]) -> Iterator[Spot]:
    for spot in spots:
        say(f"Put the middle of '{label}' at {_told(spot)}, take your hand away, and press Enter.")
        if not sys.stdin.readline():
            raise QuackdError("nobody pressed Enter, so nothing was saved")
        yield spot


def _told(spot: Spot) -> str:
    return f"x={spot[0] * 100:.0f} cm, y={spot[1] * 100:.0f} cm"
