"""A wide USB camera as OpenCV models it, and what it would show of a table and of a bump."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from quackd_mcp.bodies.arm.commands.cli.camera import FAR_SPOTS_CM
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.perception.calibration import measure
from quackd_mcp.bodies.arm.perception.camera_shift import reference_from
from quackd_mcp.bodies.arm.perception.markers import median
from quackd_mcp.common.geometry import Box, upright
from tests.support.commands import SAMPLES

PHOTOS = SAMPLES / "desk-photos"
RULER_SPOTS = np.array([(x / 100, y / 100, 0.015) for x, y in (*SO101.calibration_spots_cm, *FAR_SPOTS_CM)])
REACH = np.array(
    [
        (SO101.pan_axis_x + far * math.cos(turn), far * math.sin(turn), height)
        for far in np.linspace(0.1, 0.36, 9)
        for turn in np.radians(range(-70, 71, 10))
        for height in (0, 0.05)
    ]
)
_WORK_AREA = np.array([(x, y, 0) for x in (0.14, 0.28) for y in (-0.12, 0.12)])
_ROOM_M = 2


@dataclass(frozen=True)
class WideCamera:
    size: tuple
    intrinsics: np.ndarray
    distortion: np.ndarray
    axes: np.ndarray
    eye: np.ndarray

    @classmethod
    def at(cls, eye, k1=-0.4):
        ahead = np.subtract((0.2, 0, 0), eye)
        right = np.cross(ahead, (0, 0, 1))
        axes = np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(ahead, right), ahead)])
        intrinsics = np.array([[480.0, 0, 328], [0, 480, 170], [0, 0, 1]])
        return cls((640, 360), intrinsics, np.array([k1, 1.2 * k1**2, 0.002, 0]), axes, np.array(eye))

    @classmethod
    def of_the_photos(cls):
        known = {key: np.array(value) for key, value in json.loads((PHOTOS / "camera.json").read_text()).items()}
        pose, size = known["base_from_camera"], tuple(known["size"].tolist())
        return cls(size, known["camera_matrix"], known["dist_coeffs"], pose[:3, :3].T, pose[:3, 3])

    def pixels(self, points):
        own = (np.reshape(points, (-1, 3)) - self.eye) @ self.axes.T
        return cv2.projectPoints(own, np.zeros(3), np.zeros(3), self.intrinsics, self.distortion)[0][:, 0] + 0.5

    def in_view(self, points):
        own, pixels = (points - self.eye) @ self.axes.T, self.pixels(points)
        # Far off its axis, OpenCV's polynomial folds back into the frame.
        return points[((pixels > 0) & (pixels < self.size)).all(axis=1) & (np.hypot(*own.T[:2]) < 1.3 * own[:, 2])]

    def sightings(self, spots=RULER_SPOTS, seed=0, placing_m=0.0015):
        """Each spot, and the pixel of a marker that was put about there."""
        rng, spots = np.random.default_rng(seed), self.in_view(spots)
        pixels = self.pixels(spots + rng.normal(0, placing_m, spots.shape) * (1, 1, 0))
        return list(zip(spots, pixels + rng.normal(0, 0.5, pixels.shape), strict=True))

    def errors_m(self, saved, points=REACH):
        """How far out a calibration places each of the points that are in view."""
        camera, points = saved.for_frames_of(saved.camera, self.size), self.in_view(points)
        placed = (camera.at_height(pixel, z) for pixel, z in zip(self.pixels(points), points[:, 2], strict=True))
        return np.array([math.dist(*pair) for pair in zip(points, placed, strict=True)])

    def calibrated(self, frames):
        saved = measure("0", self.size, self.sightings(placing_m=0), 0.03)
        reference = reference_from(median(frames), frames, saved.for_frames_of("0", self.size), 0, [[]] * len(frames))
        return saved.model_copy(update={"reference": reference})

    @cached_property
    def _seen(self):
        """The point that each pixel shows, on a grid of every tenth: of the table, or of the room behind the arm."""
        grid = np.mgrid[4.5 : self.size[1] : 10, 4.5 : self.size[0] : 10][::-1].transpose(1, 2, 0)
        stop = (cv2.TERM_CRITERIA_COUNT, 30, 0)
        flat = cv2.undistortPoints(grid.reshape(-1, 1, 2), self.intrinsics, self.distortion, criteria=stop)[:, 0]
        rays = np.insert(flat, 2, 1, axis=1) @ self.axes
        table = self.eye + rays / np.maximum(rays[:, 2:] / -self.eye[2], 1 / _ROOM_M)
        return np.where(table[:, :1] < 0, self.eye + rays * _ROOM_M, table).reshape(*grid.shape[:2], 3)

    def bumped(self, image, error_m, rng, turn=1, slide=1):
        """`image` after a random bump that puts the worst corner of the work area `error_m` out."""
        bump = rng.normal(size=6) * np.repeat((3e-4 * turn, 1e-4 * slide), 3)
        nudged = self._moved(bump).pixels(_WORK_AREA)
        to_table = cv2.getPerspectiveTransform(*map(np.float32, (self.pixels(_WORK_AREA), _WORK_AREA[:, :2])))
        out_m = np.hypot(*(cv2.perspectiveTransform(nudged[None], to_table)[0] - _WORK_AREA[:, :2]).T).max()
        flow = self._moved(bump * error_m / out_m).pixels(self._seen) - self.pixels(self._seen)
        flow = cv2.resize(flow.reshape(*self._seen.shape[:2], 2), self.size)
        source = np.float32(np.mgrid[: self.size[1], : self.size[0]][::-1].transpose(1, 2, 0) - flow)
        moved = cv2.remap(np.asarray(image), source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return Image.fromarray(moved)

    def with_cube(self, image, x, y, colour):
        """A 3 cm cube, whose sides are much darker than its top."""
        corners, frame = np.array(Box(upright((x, y, 0.015)), (0.015,) * 3).corners()), np.array(image)
        for points, shade in ((corners, 0.45), (corners[corners[:, 2] > 0.02], 1)):
            outline = cv2.convexHull(np.int32((self.pixels(points) - 0.5) * 16))
            cv2.fillConvexPoly(frame, outline, [shade * part for part in colour], cv2.LINE_AA, 4)
        return Image.fromarray(frame)

    def _moved(self, bump):
        return replace(self, axes=self.axes @ cv2.Rodrigues(bump[:3])[0], eye=self.eye + bump[3:])


def photos():
    """Three in each of eight lightings."""
    return [Image.open(path).convert("RGB") for path in sorted(PHOTOS.glob("*.jpg"))]


def mottled(size, seed=0):
    """A grey view with detail everywhere."""
    blots = np.random.default_rng(seed).uniform(70, 200, (size[1] // 9, size[0] // 9)).astype(np.uint8)
    return Image.fromarray(blots).resize(size, Image.Resampling.BICUBIC).convert("RGB")
