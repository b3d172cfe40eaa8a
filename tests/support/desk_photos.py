"""An SO-101 owner's photographs, shown to `locate` as a calibrated camera's frames."""

import io
import json
import math
from contextlib import asynccontextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from quackd_mcp.bodies.arm.control.saved_camera import CameraCalibration, SavedLens, camera_store
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.perception.locator import CameraLocator
from quackd_mcp.bodies.camera import Camera, Shot
from quackd_mcp.bodies.webcam.mosaic import shown_size
from tests.support.commands import SAMPLES
from tests.support.sim import simulated

FOLDER = SAMPLES / "desk-photos"


class StillCamera(Camera):
    name = "still"

    def __init__(self, image):
        self.image = image

    async def shot(self):
        return Shot(self.image, 0)

    async def load(self):
        pass


@asynccontextmanager
async def looking_at(image, matrix, eye, lens=None):
    """A folded arm whose camera shows only `image`."""
    camera = StillCamera(image)
    async with simulated([], SO101.folded, make_locator=lambda arm, scene, _: CameraLocator(arm, scene, camera)) as arm:
        with camera_store(arm.body.arm.files.key).update() as saved:
            saved.measured = CameraCalibration(
                camera=camera.name, size=image.size, matrix=matrix.tolist(), eye=eye, cube_m=0.03, miss_m=0, lens=lens
            )
        yield arm


@dataclass(frozen=True)
class Spoiling:
    """How a worse camera would have taken the same picture."""

    scale: float = 1
    blur_px: float = 0
    noise: float = 0
    gains: tuple = (1, 1, 1)
    mirrored: bool = False

    def of(self, image):
        if self == Spoiling():
            return image
        image = image.resize([round(side * self.scale) for side in image.size], Image.Resampling.LANCZOS)
        levels = np.asarray(image.filter(ImageFilter.GaussianBlur(self.blur_px))) * np.array(self.gains)
        noisy = np.clip(levels + np.random.default_rng(0).normal(0, self.noise, levels.shape), 0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=80)
        image = Image.open(file).convert("RGB")
        return ImageOps.mirror(image) if self.mirrored else image


def labels():
    return json.loads((FOLDER / "cylinder.json").read_text())


async def answers(name, spoiling, listing=True):
    """The metres by which the cylinder is out by name and by pixel, None where refused, and the whole list."""
    given, label = json.loads((FOLDER / "camera.json").read_text()), labels()[name]
    image = spoiling.of(Image.open(FOLDER / name).convert("RGB"))
    inner, pose = np.array(given["camera_matrix"]), np.array(given["base_from_camera"])
    inner[:2, 2] += 0.5
    inner[:2] *= spoiling.scale
    (u, v), truth = np.add(label["pixel"], 0.5) * spoiling.scale, [label["x"], label["y"]]
    if spoiling.mirrored:
        # The same desk, reflected from the arm's left to its right.
        pose = np.diag([1, -1, 1, 1]) @ pose @ np.diag([-1, 1, 1, 1])
        inner[0, 2], u, truth[1] = image.width - inner[0, 2], image.width - u, -truth[1]
    k1, k2, _, _, k3 = given["dist_coeffs"]
    lens = SavedLens(focal=inner[0, 0], centre=inner[:2, 2].tolist(), radial=(k1, k2, k3))
    async with looking_at(image, inner @ pose[:3, :3].T, pose[:3, 3].tolist(), lens) as arm:
        shown, errors = shown_size(image.size)[0] / image.width, []
        for way in ({"target": "purple cylinder"}, {"pixel": [float(u * shown), float(v * shown)]}):
            found = await arm("locate", **way)
            errors.append(math.dist([*found.data["position"].values()][:2], truth) if found.ok else None)
        return *errors, (await arm.must("locate")).data if listing else None


def apart(listed):
    """Whether the cube, the prism, the box and the cylinder each have an entry of their own, clear or not."""
    near = [it for it in (*listed["things"], *listed.get("unclear", ())) if it["position"]["x"] > 0.25]
    small = [it.get("colour") for it in near if max(it["size"]) < 0.085]
    return "black" in small and {"orange", "red"} & set(small) and sum(it in ("blue", "purple") for it in small) >= 2
