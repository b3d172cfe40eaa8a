"""Where the first camera stands, as `quackd arm calibrate-camera` measured it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from quackd_mcp.bodies.arm.models.geometry import Vector
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.schema import Closed
from quackd_mcp.common.store import Store

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.perception.camera_model import CameraModel, Pixel

FEWEST_SPOTS = 6
MOST_MISS_M = 0.006
# Seen from higher than this, a tall thing looks like a flat one. From lower, a pixel covers too much table.
ELEVATIONS_DEG = (20, 75)
_CALIBRATE = "the operator can run `quackd arm calibrate-camera`"
UNCALIBRATED = f"the camera is not calibrated, so it cannot place anything on the table; {_CALIBRATE}"


class CameraCalibration(Closed):
    camera: str
    size: tuple[int, int]
    matrix: tuple[Vector, Vector, Vector]
    eye: Vector
    cube_m: float
    """The side of the cubes that carry markers."""
    miss_m: float
    """How far the worst spot was from where the fit puts it."""

    @property
    def lens(self) -> "CameraModel":
        import numpy as np

        from quackd_mcp.bodies.arm.perception.camera_model import CameraModel

        return CameraModel(np.array(self.matrix), self.eye, self.size)

    def for_frames_of(self, camera: str, size: tuple[int, int]) -> "CameraModel":
        if (camera, size) != (self.camera, self.size):
            raise Refused(
                f"the calibration is for the camera {self.camera} at {self.size[0]} by {self.size[1]}, "
                f"and this is {camera} at {size[0]} by {size[1]}; {_CALIBRATE}"
            )
        return self.lens


class SavedCamera(BaseModel):
    model_config = ConfigDict(defer_build=True)

    measured: CameraCalibration | None = None


def camera_store(arm_key: str) -> Store[SavedCamera]:
    return Store(f"camera-{arm_key}", SavedCamera)


def measure(
    camera: str, size: tuple[int, int], spots: Sequence[tuple[Vector, "Pixel"]], cube_m: float
) -> CameraCalibration:
    """Fit a camera to where it saw each spot, or say why it cannot be trusted."""
    from quackd_mcp.bodies.arm.perception.camera_model import fit_lens

    if len(spots) < FEWEST_SPOTS:
        raise QuackdError(f"the camera saw {len(spots)} of the spots, and {FEWEST_SPOTS} are needed; nothing was saved")
    points, pixels = zip(*spots, strict=True)
    lens = fit_lens(points, pixels, size)
    found = (lens.at_height(pixel, point[2]) if lens else None for point, pixel in spots)
    miss_m = max(math.dist(point, at) if at else math.inf for point, at in zip(points, found, strict=True))
    if lens is None or not miss_m <= MOST_MISS_M:
        raise QuackdError(
            "the spots do not agree on where the camera is, so nothing was saved. Check that it did not move, "
            "that its picture is not mirrored, and that the marker was on each spot and in full view"
        )
    x, y, z = (eye - sum(axis) / len(axis) for eye, axis in zip(lens.eye, zip(*points, strict=True), strict=True))
    elevation = math.degrees(math.atan2(z, math.hypot(x, y)))
    if not ELEVATIONS_DEG[0] <= elevation <= ELEVATIONS_DEG[1]:
        raise QuackdError(
            f"the camera looks down at {elevation:.0f} degrees, where heights and distances cannot both be seen, so "
            f"nothing was saved. Mount it to look down at {ELEVATIONS_DEG[0]} to {ELEVATIONS_DEG[1]}"
        )
    return CameraCalibration(
        camera=camera, size=size, matrix=lens.matrix.tolist(), eye=lens.eye, cube_m=cube_m, miss_m=miss_m
    )
