"""Where the first camera stands, as `quackd arm calibrate-camera` measured it."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Vector
from quackd_mcp.common.schema import Closed
from quackd_mcp.common.store import Store

if TYPE_CHECKING:
    from quackd_mcp.rendering.camera_model import CameraModel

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

    def for_frames_of(self, camera: str, size: tuple[int, int]) -> "CameraModel":
        import numpy as np

        from quackd_mcp.rendering.camera_model import CameraModel

        if (camera, size) != (self.camera, self.size):
            raise Refused(
                f"the calibration is for the camera {self.camera} at {self.size[0]} by {self.size[1]}, "
                f"and this is {camera} at {size[0]} by {size[1]}; {_CALIBRATE}"
            )
        return CameraModel(np.array(self.matrix), self.eye, self.size)


class SavedCamera(BaseModel):
    model_config = ConfigDict(defer_build=True)

    measured: CameraCalibration | None = None


def camera_store(arm_key: str) -> Store[SavedCamera]:
    return Store(f"camera-{arm_key}", SavedCamera)
