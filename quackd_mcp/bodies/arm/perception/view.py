"""One frame, at the size that perception works at, with the camera that took it. It needs OpenCV."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL.Image import Image

from quackd_mcp.common.geometry import Box
from quackd_mcp.rendering.camera_model import CameraModel, Points

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Window = tuple[slice, slice]
"""Rows and columns of a frame."""

# At this many, a pixel of a camera that sees the arm's whole reach covers about a millimetre.
_MOST_PIXELS = 370_000


@dataclass(frozen=True, eq=False)
class View:
    """Pixels here are array indexes (column, row) of `rgb`."""

    rgb: Array
    camera: CameraModel
    table_m: float

    @classmethod
    def of(cls, image: Image, camera: CameraModel, table_m: float) -> Self:
        rgb, scale = np.asarray(image), math.sqrt(_MOST_PIXELS / (image.width * image.height))
        if scale < 1:
            # Smoothing first gives what INTER_AREA would, in a third of the time.
            smooth = cv2.GaussianBlur(rgb, (0, 0), 0.35 / scale)
            rgb = cv2.resize(smooth, (round(image.width * scale), round(image.height * scale)))
        return cls(rgb, camera, table_m)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rgb.shape[0], self.rgb.shape[1]

    @cached_property
    def scale(self) -> Points:
        """From the camera's own pixels to these."""
        return np.asarray(np.divide(self.shape[::-1], self.camera.size))

    @cached_property
    def smooth(self) -> Array:
        return cv2.GaussianBlur(self.rgb.astype(np.float32), (5, 5), 0.8)

    def pixels(self, points: ArrayLike) -> Points:
        return self.camera.pixels(points) * self.scale - 0.5

    def rays(self, pixels: ArrayLike) -> Points:
        """Unit vectors."""
        rays = self.camera.rays(np.add(pixels, 0.5) / self.scale)
        return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))

    def on_table(self, pixels: ArrayLike) -> Points:
        """Where each pixel meets the table's plane. One that looks over it lands far away."""
        rays = self.rays(pixels)
        depths = (self.camera.eye[2] - self.table_m) / np.maximum(-rays[..., 2:], 0.01)
        return np.asarray(self.camera.eye + rays * depths)

    def pixel_m(self, pixel: ArrayLike) -> float:
        """How wide a pixel is where it meets the table."""
        here, across, down = self.rays(np.add(pixel, [(0, 0), (1, 0), (0, 1)]))
        angle = math.sqrt(np.linalg.norm(here - across) * np.linalg.norm(here - down))
        return angle * float(self.camera.eye[2] - self.table_m) / max(-float(here[2]), 0.01)

    def covered(self, boxes: Iterable[Box]) -> Mask:
        return self.filled(np.array([box.corners() for box in boxes]).reshape(-1, 8, 3))

    def filled(self, solids: Points) -> Mask:
        """The outline of each convex solid, given by its corners."""
        mask = np.zeros(self.shape, np.uint8)
        for pixels in np.clip(np.rint(self.pixels(solids)), -9999, 9999).astype(np.int32):
            cv2.fillConvexPoly(mask, cv2.convexHull(pixels), (1,))
        return mask.view(bool)


def _disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE if radius > 1 else cv2.MORPH_RECT, (2 * radius + 1,) * 2)


def grown(mask: Mask, pixels: int) -> Mask:
    return cv2.dilate(mask.astype(np.uint8), _disc(pixels)).view(bool)


def shrunk(mask: Mask, pixels: int) -> Mask:
    return cv2.erode(mask.astype(np.uint8), _disc(pixels)).view(bool)


def contours(mask: Mask) -> list[Array]:
    """The outer edge of each connected part, as pixels, the longest first."""
    found = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return sorted((contour.reshape(-1, 2) for contour in found), key=len, reverse=True)


def solid(mask: Mask) -> Mask:
    """With its holes filled."""
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), contours(mask), -1, (1,), cv2.FILLED).view(bool)


def components(mask: Mask, least: float, margin: int = 0) -> list[tuple[Window, Mask]]:
    """The connected parts of at least so many pixels, the largest first, each within a window `margin` wider."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    found = []
    for label in sorted(range(1, count), key=lambda label: -stats[label, cv2.CC_STAT_AREA]):
        left, top, width, height, area = stats[label].tolist()
        if area < least:
            break
        window = slice(max(0, top - margin), top + height + margin), slice(max(0, left - margin), left + width + margin)
        found.append((window, labels[window] == label))
    return found


def whole_parts(mask: Mask, least: float) -> list[Mask]:
    """The same parts, each as large as `mask`."""
    parts = []
    for window, own in components(mask, least):
        parts.append(np.zeros_like(mask))
        parts[-1][window] = own
    return parts
