"""A pinhole camera: from points in the world to pixels, and back. Slow to import."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quackd_mcp.common.geometry import Vector

Points = NDArray[np.float64]
Pixel = tuple[float, float]
"""From the top left corner of the frame."""


@dataclass(frozen=True)
class CameraModel:
    matrix: Points
    """From an offset from the eye to (u * depth, v * depth, depth)."""
    eye: Vector
    size: tuple[int, int]

    @classmethod
    def looking_at(cls, eye: Vector, towards: Vector, fov_deg: float = 45, size: tuple[int, int] = (640, 480)) -> Self:
        """An upright camera, which must not look straight down. `fov_deg` runs from the picture's top to its bottom."""
        ahead = np.subtract(towards, eye)
        right = np.cross(ahead, (0, 0, 1))
        axes = np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(ahead, right), ahead)])
        (width, height), focal = size, size[1] / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(np.asarray([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]] @ axes), eye, size)

    def project(self, points: ArrayLike) -> Points:
        return np.subtract(points, self.eye) @ self.matrix.T

    def pixels(self, points: ArrayLike) -> Points:
        seen = self.project(points)
        return np.asarray(seen[..., :2] / np.maximum(seen[..., 2:], 0.01))

    def ray(self, pixel: ArrayLike) -> Vector:
        x, y, z = np.linalg.solve(self.matrix, np.append(pixel, 1)).tolist()
        return x, y, z

    def at_height(self, pixel: ArrayLike, z: float) -> Vector | None:
        """The point at that height which the pixel shows, or None if it looks over it."""
        ray = self.ray(pixel)
        if ray[2] >= 0 or z >= self.eye[2]:
            return None
        depth = (z - self.eye[2]) / ray[2]
        return self.eye[0] + depth * ray[0], self.eye[1] + depth * ray[1], z
