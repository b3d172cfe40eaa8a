"""Working out where a camera stands from where it saw a marker. It needs OpenCV."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from quackd_mcp.bodies.arm.control.saved_camera import CameraCalibration
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.geometry import Vector
from quackd_mcp.rendering.camera_model import CameraModel, Pixel

FEWEST_SPOTS = 6
MOST_MISS_M = 0.006
# Seen from higher than this, a tall thing looks like a flat one. From lower, a pixel covers too much table.
ELEVATIONS_DEG = (20, 75)


def measure(
    name: str, size: tuple[int, int], spots: Sequence[tuple[Vector, Pixel]], cube_m: float
) -> CameraCalibration:
    """Fit a camera to where it saw each spot, or say why it cannot be trusted."""
    if len(spots) < FEWEST_SPOTS:
        raise QuackdError(f"the camera saw {len(spots)} of the spots, and {FEWEST_SPOTS} are needed; nothing was saved")
    points, pixels = zip(*spots, strict=True)
    camera = _fit_camera(points, pixels, size)
    found = (camera.at_height(pixel, point[2]) if camera else None for point, pixel in spots)
    miss_m = max(math.dist(point, at) if at else math.inf for point, at in zip(points, found, strict=True))
    if camera is None or not miss_m <= MOST_MISS_M:
        raise QuackdError(
            "the spots do not agree on where the camera is, so nothing was saved. Check that it did not move, "
            "that its picture is not mirrored, and that the marker was on each spot and in full view"
        )
    x, y, z = (eye - sum(axis) / len(axis) for eye, axis in zip(camera.eye, zip(*points, strict=True), strict=True))
    elevation = math.degrees(math.atan2(z, math.hypot(x, y)))
    if not ELEVATIONS_DEG[0] <= elevation <= ELEVATIONS_DEG[1]:
        raise QuackdError(
            f"the camera looks down at {elevation:.0f} degrees, where heights and distances cannot both be seen, so "
            f"nothing was saved. Mount it to look down at {ELEVATIONS_DEG[0]} to {ELEVATIONS_DEG[1]}"
        )
    return CameraCalibration(
        camera=name, size=size, matrix=camera.matrix.tolist(), eye=camera.eye, cube_m=cube_m, miss_m=miss_m
    )


def _fit_camera(points: Sequence[Vector], pixels: Sequence[Pixel], size: tuple[int, int]) -> CameraModel | None:
    """The camera that shows `points` at `pixels`, taking its pixels as square and its lens as centred and true."""
    guess = np.array([[size[0], 0, size[0] / 2], [0, size[0], size[1] / 2], [0, 0, 1]])
    fixed = cv2.CALIB_FIX_PRINCIPAL_POINT | cv2.CALIB_FIX_ASPECT_RATIO | cv2.CALIB_ZERO_TANGENT_DIST
    fixed |= cv2.CALIB_FIX_K1 | cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3 | cv2.CALIB_USE_INTRINSIC_GUESS
    views = [np.array(points, np.float32)], [np.array(pixels, np.float32)]
    try:
        _, inner, _, (turn,), (shift,) = cv2.calibrateCamera(*views, size, guess, np.zeros(5), flags=fixed)
    except cv2.error:
        return None
    axes = np.asarray(cv2.Rodrigues(turn)[0], float)
    x, y, z = (-axes.T @ np.ravel(shift)).tolist()
    return CameraModel(np.asarray(inner, float) @ axes, (x, y, z), size)
