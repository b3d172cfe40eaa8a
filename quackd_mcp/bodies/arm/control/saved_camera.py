"""Where the first camera stands, as `quackd arm calibrate-camera` measured it."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, PositiveFloat

from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Vector
from quackd_mcp.common.schema import Closed
from quackd_mcp.common.store import Store

if TYPE_CHECKING:
    from PIL.Image import Image

    from quackd_mcp.rendering.camera_model import CameraModel

CALIBRATE = "the operator can run `quackd arm calibrate-camera`"
UNCALIBRATED = f"the camera is not calibrated, so it cannot place anything on the table; {CALIBRATE}"


def told(spot: Sequence[float]) -> str:
    """A spot, as the operator is asked for it."""
    return f"x={spot[0] * 100:.0f} cm, y={spot[1] * 100:.0f} cm"


def encoded(image: "Image") -> str:
    """As a JPEG in base64, with colour at full resolution, since a marker is found by its colour."""
    image.save(file := BytesIO(), "JPEG", quality=90, subsampling=0)
    return b64encode(file.getvalue()).decode()


def decoded(jpeg: str) -> "Image":
    from PIL import Image

    return Image.open(BytesIO(b64decode(jpeg)), formats=["JPEG"]).convert("RGB")


class SavedLens(Closed):
    focal: PositiveFloat
    centre: tuple[float, float]
    radial: Vector


class Reference(Closed):
    """What calibration saw, to tell later whether the camera has moved."""

    jpeg: str
    """In base64."""
    landmarks: list[tuple[int, int]]
    table_m: float


class CameraCalibration(Closed):
    camera: str
    size: tuple[int, int]
    matrix: tuple[Vector, Vector, Vector]
    eye: Vector
    cube_m: float
    """The side of the cubes that carry markers."""
    miss_m: float
    """How far the worst spot was from where the fit puts it."""
    lens: SavedLens | None = None
    reference: Reference | None = None
    """Format 1 has neither this nor a lens."""

    def for_frames_of(self, camera: str, size: tuple[int, int]) -> "CameraModel":
        import numpy as np

        from quackd_mcp.rendering.camera_model import CameraModel, Lens

        if (camera, size) != (self.camera, self.size):
            raise Refused(
                f"the calibration is for the camera {self.camera} at {self.size[0]} by {self.size[1]}, "
                f"and this is {camera} at {size[0]} by {size[1]}; {CALIBRATE}"
            )
        lens = Lens(self.lens.focal, self.lens.centre, self.lens.radial) if self.lens else None
        return CameraModel(np.array(self.matrix), self.eye, self.size, lens)


class ExactCalibration(CameraCalibration):
    """The simulator's own camera, which cannot be bumped. It is never saved."""


class SavedCamera(BaseModel):
    model_config = ConfigDict(defer_build=True)

    measured: CameraCalibration | None = None


def _without_lens_or_reference(data: Any) -> Any:
    """Format 1 was fitted as a pinhole camera, and is still right as one."""
    measured = dict(data).get("measured")
    return {**data, "measured": measured and {"lens": None, "reference": None, **measured}}


def camera_store(arm_key: str) -> Store[SavedCamera]:
    return Store(f"camera-{arm_key}", SavedCamera, [_without_lens_or_reference])
