"""A camera and its lens: from points in the world to pixels, and back. Slow to import."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quackd_mcp.common.geometry import Vector

Points = NDArray[np.float64]
Pixel = tuple[float, float]
"""From the top left corner of the frame."""


# Distances from the lens's axis, in focal lengths. The last is 76 degrees off it.
_RADII = np.linspace(0, 4, 2001)
# Past the part of the frame that it was fitted to, a polynomial turns back, and would show what is out of view.
_LEAST_SLOPE = 0.2


@dataclass(frozen=True)
class Lens:
    """OpenCV's model of radial distortion, between a pinhole camera's pixels and those of the real frame."""

    focal: float
    centre: Pixel
    radial: tuple[float, float, float]
    """k1, k2 and k3."""

    @cached_property
    def _bent_radii(self) -> Points:
        k1, k2, k3 = self.radial
        squares = ((_RADII[1:] + _RADII[:-1]) / 2) ** 2
        slopes = 1 + squares * (3 * k1 + squares * (5 * k2 + squares * 7 * k3))
        slopes[np.logical_or.accumulate(slopes < _LEAST_SLOPE)] = _LEAST_SLOPE
        return np.append(0, np.cumsum(slopes) * _RADII[1])

    def distort(self, pixels: ArrayLike) -> Points:
        return self._rescaled(pixels, _RADII, self._bent_radii)

    def undistort(self, pixels: ArrayLike) -> Points:
        return self._rescaled(pixels, self._bent_radii, _RADII)

    def _rescaled(self, pixels: ArrayLike, before: Points, after: Points) -> Points:
        offsets = np.subtract(pixels, self.centre)
        radii = np.clip(np.hypot(offsets[..., :1], offsets[..., 1:]) / self.focal, 1e-9, before[-1])
        return np.asarray(self.centre + offsets * (np.interp(radii, before, after) / radii))


@dataclass(frozen=True)
class CameraModel:
    matrix: Points
    """From an offset from the eye to a pinhole camera's (u * depth, v * depth, depth)."""
    eye: Vector
    size: tuple[int, int]
    lens: Lens | None = None

    @classmethod
    def looking_at(cls, eye: Vector, towards: Vector, fov_deg: float = 45, size: tuple[int, int] = (640, 480)) -> Self:
        """An upright camera, which must not look straight down. `fov_deg` runs from the picture's top to its bottom."""
        ahead = np.subtract(towards, eye)
        right = np.cross(ahead, (0, 0, 1))
        axes = np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(ahead, right), ahead)])
        (width, height), focal = size, size[1] / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(np.asarray([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]] @ axes), eye, size)

    @property
    def pinhole(self) -> Self:
        """The same camera without its distortion, in whose pixels straight lines are straight."""
        return replace(self, lens=None)

    def project(self, points: ArrayLike) -> Points:
        """Before distortion: (u * depth, v * depth, depth)."""
        return np.subtract(points, self.eye) @ self.matrix.T

    def pixels(self, points: ArrayLike) -> Points:
        """Where points appear in the real frame."""
        seen = self.project(points)
        return self.distort(seen[..., :2] / np.maximum(seen[..., 2:], 0.01))

    def distort(self, pixels: ArrayLike) -> Points:
        """From the pixels of `pinhole` to those of the real frame."""
        return self.lens.distort(pixels) if self.lens else np.asarray(pixels, float)

    def undistort(self, pixels: ArrayLike) -> Points:
        """From the pixels of the real frame to those of `pinhole`, which may lie outside `size`."""
        return self.lens.undistort(pixels) if self.lens else np.asarray(pixels, float)

    def rays(self, pixels: ArrayLike) -> Points:
        """The direction that each pixel looks in, scaled to one metre of depth."""
        straight = self.undistort(pixels)
        return np.concatenate([straight, np.ones_like(straight[..., :1])], axis=-1) @ np.linalg.inv(self.matrix).T

    def ray(self, pixel: ArrayLike) -> Vector:
        x, y, z = self.rays(pixel).tolist()
        return x, y, z

    def at_height(self, pixel: ArrayLike, z: float) -> Vector | None:
        """The point at that height which the pixel shows, or None if it looks over it."""
        ray = self.ray(pixel)
        if ray[2] >= 0 or z >= self.eye[2]:
            return None
        depth = (z - self.eye[2]) / ray[2]
        return self.eye[0] + depth * ray[0], self.eye[1] + depth * ray[1], z
