"""From a patch's outline to the upright box on the table that would look like it."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from quackd_mcp.bodies.arm.perception.segmentation import Mask, Patch
from quackd_mcp.common.geometry import Box, upright
from quackd_mcp.rendering.camera_model import CameraModel, Points

_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DIRECTIONS = np.array([np.cos(_TURN), np.sin(_TURN)])
_BOX = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1))))
_ROUND = np.array([(x / 2, y / 2, z) for x, y in _DIRECTIONS.T for z in (0, 1)])
_STARTS = np.radians([0, 30, 60])
# A yaw is kept as this many metres a radian, so that one damping suits every unknown.
_ARC_M = 0.02
_NUDGE_M, _NOISE_PX, _HIDDEN_WEIGHT = 1e-5, 0.4, 0.05
# A shape whose score is within this factor of the best cannot be ruled out.
_RIVAL = 1.25
FLAT_M = 0.004
# A smaller mark cannot be told from the one visible face of a cube that has another on top.
_LEAST_MARK_M = 0.04


class _Shape(NamedTuple):
    corners: Points
    sides: Points
    """From its free lengths to its three sides."""
    handicap: float
    """The more lengths are free, the better it has to fit."""


# A cube, a flat square, a cylinder, a square post and any box.
_SHAPES = (
    _Shape(_BOX, np.array([[1, 1, 1]]), 1),
    _Shape(_BOX, np.array([[1, 1, 0]]), 1),
    _Shape(_ROUND, np.array([[1, 1, 0], [0, 0, 1]]), 1.4),
    _Shape(_BOX, np.array([[1, 1, 0], [0, 0, 1]]), 1.5),
    _Shape(_BOX, np.eye(3), 1.9),
)


@dataclass(frozen=True)
class Fit:
    box: Box
    round: bool
    miss: float
    """How far its outline is from the patch's, as a share of the patch's width."""
    doubt_m: float
    """How far its centre could be moved without showing. Hidden corners and rival shapes add to it."""


@dataclass(frozen=True)
class _Problem:
    camera: CameraModel
    table_m: float
    hidden: Mask
    extent: Points
    """How far the patch reaches in each of the directions."""
    shape: _Shape

    def misses(self, guesses: Points) -> tuple[Points, Points]:
        """For rows of (x, y, yaw, lengths): the overshoot in each direction, and whether that corner is hidden."""
        own = self.shape.corners * np.abs(guesses[:, None, 3:] @ self.shape.sides)
        cos, sin = np.cos(guesses[:, 2:3] / _ARC_M), np.sin(guesses[:, 2:3] / _ARC_M)
        x = guesses[:, :1] + own[..., 0] * cos - own[..., 1] * sin
        y = guesses[:, 1:2] + own[..., 0] * sin + own[..., 1] * cos
        pixels = self.camera.pixels(np.stack([x, y, own[..., 2] + self.table_m], axis=-1))
        reaches = pixels @ _DIRECTIONS
        u, v = np.clip(pixels[0, reaches[0].argmax(axis=0)], 0, np.subtract(self.camera.size, 1)).astype(int).T
        return reaches.max(axis=1) - self.extent, self.hidden[v, u]

    def solve(self, guess: Points) -> tuple[float, Points, float]:
        """Gauss-Newton. A hidden corner may stick out past the patch, but must not fall short of it."""
        nudges = np.eye(len(guess) + 1, len(guess), -1) * _NUDGE_M
        for _ in range(12):
            misses, hidden = self.misses(guess + nudges)
            weights = np.where(np.logical_and(hidden, misses[0] > 0), _HIDDEN_WEIGHT, 1)
            slopes, miss = (misses[1:] - misses[0]) / _NUDGE_M, misses[0] * weights
            step = np.linalg.solve(_normal(slopes * weights, 300), slopes * weights @ miss)
            guess = guess - step
            if np.abs(step).max() < 2 * _NUDGE_M:
                break
        spread = np.linalg.inv(_normal(slopes * np.logical_not(hidden), 10))
        return float(np.sqrt(np.mean(miss**2))), guess, float(np.sqrt(spread[0, 0] + spread[1, 1])) * 2


def _normal(slopes: Points, damping: float) -> Points:
    return slopes @ slopes.T + damping**2 * np.eye(len(slopes))


def fit_box(patch: Patch, camera: CameraModel, table_m: float, hidden: Mask) -> Fit | None:
    """The simplest shape that fits. None if it is not on the table."""
    middle = camera.at_height(patch.centre, table_m)
    if middle is None:
        return None
    extent = (patch.outline @ _DIRECTIONS).max(axis=0) + 0.5
    width_px = extent.mean() * 2
    side = width_px / 1.5 * np.linalg.norm(np.subtract(middle, camera.eye)) / np.linalg.norm(camera.matrix[0, :3])
    x, y, _ = camera.at_height(patch.centre, table_m + side / 2) or middle
    fits: list[tuple[float, Fit]] = []
    for shape in _SHAPES:
        if fits and min(score for score, _ in fits) * _RIVAL < _NOISE_PX * shape.handicap:
            break
        problem = _Problem(camera, table_m, hidden, extent, shape)
        starts = (np.array([x, y, yaw * _ARC_M, *[side] * len(shape.sides)]) for yaw in _STARTS)
        miss_px, found, doubt_m = min(map(problem.solve, starts), key=lambda solved: solved[0])
        a, b, c = (np.abs(found[3:] @ shape.sides) / 2).tolist()
        box = Box(upright((float(found[0]), float(found[1]), table_m + c), found[2] / _ARC_M), (a, b, c))
        fit = Fit(box, shape.corners is _ROUND, miss_px / width_px, doubt_m)
        if 2 * c >= FLAT_M or 2 * max(a, b) >= _LEAST_MARK_M:
            fits.append((max(miss_px, _NOISE_PX) * shape.handicap, fit))
    if not fits:
        return None
    least, best = min(fits, key=lambda scored: scored[0])
    apart_m = max(math.dist(fit.box.centre, best.box.centre) for score, fit in fits if score <= least * _RIVAL)
    return replace(best, doubt_m=max(best.doubt_m, apart_m / 2))
