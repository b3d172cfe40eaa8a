"""`quackd arm calibrate-camera`."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, repeat
from typing import Annotated

from cyclopts import Parameter, validators

from quackd_mcp.bodies.arm.commands.cli.app import Robot
from quackd_mcp.bodies.arm.commands.cli.selection import saving_for
from quackd_mcp.bodies.arm.control.saved_camera import CameraCalibration, camera_store, decoded, told
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.catalogue import arm_model
from quackd_mcp.bodies.arm.perception.labels import EXAMPLES, FIRST_FLAT_MARKER, label_in
from quackd_mcp.bodies.webcam.capture import need_opencv
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.cli.operator_session import OperatorSession
from quackd_mcp.cli.terminal import agrees, say
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.geometry import in_metres

Spot = tuple[float, float]

CUBE_M, _SMALLEST_M = 0.03, 0.02
# How far from its spot the cube may be, until a grip has centred it each way and afterwards.
_BY_HAND_M, _BY_ARM_M = 0.008, 0.005
# A lens shows only over a wide area. These follow the arm's own spots: as far out as it can set a cube down squarely,
# or with a ruler, to the edge of its reach.
_WIDE_SPOTS_CM = ((11, -24), (26, -17), (32, 0), (26, 17), (11, 24))
FAR_SPOTS_CM = ((10, -28), (30, -24), (38, 0), (30, 24), (10, 28))


def calibrate_camera(
    *,
    robot: Robot = None,
    marker: str = "red",
    ruler: bool = False,
    cube: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=0.06))] = CUBE_M,
    yes: bool = False,
    options: RobotFlags = NO_OPTIONS,
) -> None:
    """Measure the camera's place and lens, for locate, pick and place. The arm carries a cube from spot to spot.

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
        if not (probe := run("camera-frame")).ok:
            absent = "no command" in probe.summary
            raise QuackdError("this arm has no camera; give its server --camera INDEX" if absent else probe.summary)
        model = arm_model((probe.data or {})["model"])
        say(f"Spots are x forward and y left of a point {model.pan_axis_x * 100:.1f} cm behind the axis of the pan.")
        if not ruler and not yes:
            first = _in_metres(model.calibration_spots_cm)[0]
            say(f"Clear the table. Put the {label} cube at {told(first)}, square to the arm.")
            if not agrees("The arm will move for about two minutes. Start?"):
                raise QuackdError("nothing was moved")
        found = calibrate(run, label, _by_ruler(model, label) if ruler else carried(run, cube), cube, flat)
    say(f"Saved. The camera is at {in_metres(found.eye)}, and the worst spot is {found.miss_m * 1000:.1f} mm out.")


def calibrate(
    run: OperatorSession, label: str, spots: Iterator[Spot], cube_m: float = CUBE_M, flat: bool = False
) -> CameraCalibration:
    """Look as the marker reaches each of `spots`, then fit and save."""
    from quackd_mcp.bodies.arm.perception.calibration import Photo, from_photos
    from quackd_mcp.bodies.arm.perception.markers import candidates

    about, photos = run.must("camera-frame").data or {}, []
    model, table_m = arm_model(about["model"]), about["table_m"]
    # A colour is seen at its cube's middle, and a marker on its top.
    height = table_m + (0 if flat else cube_m if label.startswith("marker") else cube_m / 2)
    for spot in spots:
        frame = run.must("camera-frame").data or {}
        # The base never moves, so it is as good a landmark as any.
        photos.append(Photo((*spot, height), decoded(frame["jpeg"]), model.boxes(frame["angles"])[len(model.base) :]))
        say(f"{told(spot)}: {_sighted(label, candidates(label, photos[-1].image))}")
    found = from_photos(about["camera"], label, photos, table_m, cube_m or CUBE_M, say)
    with camera_store(about["arm"]).update() as saved:
        saved.measured = found
    return found


def carried(run: OperatorSession, cube_m: float = CUBE_M) -> Iterator[Spot]:
    """A grip centres the cube between the jaws only, so each is across the last. Else its errors would add up."""
    model = arm_model((run.must("camera-frame").data or {})["model"])
    spots, rolls = _in_metres([*model.calibration_spots_cm, *_WIDE_SPOTS_CM]), cycle((90, 0))
    errors_m = chain([_BY_HAND_M] * 2, repeat(_BY_ARM_M))

    def grip(spot: Spot) -> dict[str, object]:
        return {"spot": spot, "size": cube_m, "roll": next(rolls), "error_m": next(errors_m)}

    run.must("camera-lift", grip(spots[0]))
    run.must("camera-put", {"spot": spots[0]})
    lies: Spot | None = spots[0]
    for index, spot in enumerate(spots):
        moved = run("camera-lift", grip(lies)) if lies else None
        if moved is None or moved.ok:
            moved = run("camera-put", {"spot": spot, "optional": True})
        if not moved.ok:
            if index < len(model.calibration_spots_cm):
                raise QuackdError(moved.summary)
            say(f"The arm has stopped, and the spots so far will be used: {moved.summary}")
            return
        lies = None if (moved.data or {}).get("skipped") else spot
        if lies:
            yield spot
        else:
            say(f"{told(spot)}: skipped; {moved.summary}")
    if not lies:
        run.must("camera-put", {"spot": spots[0]})
    # With no server, nothing would watch the heat of an arm that was left holding.
    if not run.status["serves_clients"] and (parked := run("park")).ok:
        say(f"The arm is {parked.summary}.")


def _in_metres(spots_cm: Sequence[tuple[int, int]]) -> list[Spot]:
    return [(x / 100, y / 100) for x, y in spots_cm]


def _by_ruler(model: ArmModel, label: str) -> Iterator[Spot]:
    near = _in_metres(model.calibration_spots_cm)
    for spot in [*near, *(far := _in_metres(FAR_SPOTS_CM))]:
        if spot == far[0]:
            say("The rest measure the lens. If one is off the table, leave the marker where it is and press Enter.")
        say(f"Put the middle of '{label}' at {told(spot)}, take your hand away, and press Enter.")
        if not sys.stdin.readline():
            if spot in far:
                return
            raise QuackdError("nobody pressed Enter, so nothing was saved")
        yield spot


def _sighted(label: str, pixels: Sequence[Spot]) -> str:
    if len(pixels) > 1:
        return f"several things match '{label}', and the one that moves from spot to spot will be used"
    return "seen at pixel {:.0f}, {:.0f}".format(*pixels[0]) if pixels else f"'{label}' is not in full view"
