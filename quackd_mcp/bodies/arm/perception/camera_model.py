"""Between a fixed camera's pixels and the base frame. Slow to import."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from quackd_mcp.bodies.arm.models.geometry import Vector
from quackd_mcp.rendering.drawing import Points

Pixel = tuple[float, float]
"""From the top left corner of the frame."""


@dataclass(frozen=True)
class CameraModel:
    matrix: Points
    """From an offset from the eye to (u * depth, v * depth, depth)."""
    eye: Vector
    size: tuple[int, int]

    def pixels(self, points: ArrayLike) -> Points:
        seen = np.subtract(points, self.eye) @ self.matrix.T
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


def fit_lens(points: Sequence[Vector], pixels: Sequence[Pixel], size: tuple[int, int]) -> CameraModel | None:
    """The camera that shows `points` at `pixels`, taking its pixels as square and its lens as centred and true."""
    import cv2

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
