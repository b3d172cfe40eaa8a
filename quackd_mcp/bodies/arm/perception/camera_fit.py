"""The camera and lens that best explain where known points were seen. It needs OpenCV.

A dozen points in one plane cannot fix every term of a lens, and OpenCV's calibration can only free a term or fix it.
So this is least squares with priors: what the points leave open stays near what webcams are like.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from quackd_mcp.rendering.camera_model import CameraModel, Lens, Points

# The lens's unknowns: the log of the focal length in frame widths, its centre's offset in frame widths, k1, and how far
# k2 is from what k1 suggests. They follow three for the camera's turn and three for its position.
_USUAL_LENS = np.array([math.log(0.8), 0, 0, -0.1, 0])
_LENS_SPREAD = np.array([0.5, 0.02, 0.02, 0.25, 0.04])
# How far a marker is taken to be from its spot, at first and at the least.
_USUAL_NOISE_M, _LEAST_NOISE_M = 0.0015, 0.0002
# A plane's perspective takes up eight of the measurements, and k1 a ninth.
_FITTED_TERMS = 9
_NUDGE = 1e-6


@dataclass(frozen=True)
class CameraFit:
    camera: CameraModel
    misses_m: Points
    """How far each point is from where the camera would place it."""
    noise_m: float
    _unknowns: Points
    _covariance: Points

    def doubts_m(self, points: Points) -> Points:
        """The root mean square error to expect at each point, which grows with the distance from those fitted."""
        offsets = partial(_offsets, self.camera.size, points, self.camera.pixels(points))
        slopes = _slopes(offsets, self._unknowns)
        return np.asarray(np.sqrt((slopes @ self._covariance * slopes).reshape(len(points), -1).sum(axis=1)))


def fit_camera(points: Points, pixels: Points, size: tuple[int, int]) -> CameraFit | None:
    """None where no camera above the points could see them so."""
    intrinsics = _intrinsics(size, _USUAL_LENS)
    try:
        _, turn, shift = cv2.solvePnP(points, pixels, intrinsics, np.zeros(4), flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:
        return None
    unknowns = np.concatenate([turn.ravel(), -cv2.Rodrigues(turn)[0].T @ shift.ravel(), _USUAL_LENS])
    offsets, noise_m = partial(_offsets, size, points, pixels), _USUAL_NOISE_M

    def residuals(guess: Points) -> Points:
        return np.append(offsets(guess) / noise_m, (guess[6:] - _USUAL_LENS) / _LENS_SPREAD)

    # The better the points agree, the less the priors count.
    for _ in range(3):
        unknowns = _least_squares(residuals, unknowns)
        noise_m = max(_LEAST_NOISE_M, math.hypot(*offsets(unknowns)) / math.sqrt(pixels.size - _FITTED_TERMS))
    slopes, camera = _slopes(residuals, unknowns), _camera(size, unknowns)
    if camera.eye[2] <= points[:, 2].max():
        return None
    misses_m = np.hypot(*offsets(unknowns).reshape(-1, 2).T)
    return CameraFit(camera, misses_m, noise_m, unknowns, np.asarray(np.linalg.pinv(slopes.T @ slopes), float))


def _intrinsics(size: tuple[int, int], lens: Points) -> Points:
    focal, (across, down) = max(size) * math.exp(lens[0]), np.divide(size, 2) + max(size) * lens[1:3]
    return np.array([[focal, 0, across], [0, focal, down], [0, 0, 1]])


def _camera(size: tuple[int, int], unknowns: Points) -> CameraModel:
    intrinsics, (x, y, z, *_, k1, k2) = _intrinsics(size, unknowns[6:]), unknowns[3:].tolist()
    # A wide lens bends less and less towards its edge. With k1 alone, the fit would fold over there.
    lens = Lens(intrinsics[0, 0].item(), tuple(intrinsics[:2, 2].tolist()), (k1, k1**2 + k2, k1**3 / 2))
    return CameraModel(intrinsics @ cv2.Rodrigues(unknowns[:3])[0], (x, y, z), size, lens)


def _offsets(size: tuple[int, int], points: Points, pixels: Points, unknowns: Points) -> Points:
    """In metres along the table, not in pixels, because most of the noise is in where the marker was put."""
    camera = _camera(size, unknowns)
    rays, to_points = camera.rays(pixels), points - camera.eye
    return np.ravel(rays[:, :2] * to_points[:, 2:] / np.minimum(rays[:, 2:], -0.01) - to_points[:, :2])


def _slopes(function: Callable[[Points], Points], at: Points) -> Points:
    value = function(at)
    return np.transpose([(function(at + nudge) - value) / _NUDGE for nudge in np.eye(len(at)) * _NUDGE])


def _least_squares(residuals: Callable[[Points], Points], guess: Points) -> Points:
    """Gauss-Newton, with each step halved until it helps."""
    for _ in range(20):
        left = residuals(guess)
        step = np.linalg.lstsq(_slopes(residuals, guess), -left)[0]
        step /= max(1, 2 * np.abs(step).max())
        trials = (guess + step / 2**halved for halved in range(10))
        better = next((trial for trial in trials if math.hypot(*residuals(trial)) < math.hypot(*left) - 1e-5), None)
        if better is None:
            break
        guess = better
    return guess
