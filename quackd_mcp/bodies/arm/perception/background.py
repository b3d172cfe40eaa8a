"""What the bare table would look like at every pixel, estimated from one frame. It needs OpenCV.

The table is taken to be the commonest surface in front of the arm. Its colour may change slowly across the frame, as
lamps, glare and soft shadows make it. Grain and sensor noise are measured, and set how much of a difference counts.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception.view import Array, Mask, View, components, grown, shrunk
from quackd_mcp.bodies.seam import Refused

# From the arm's base: how far the table is looked at, and how far the arm does most of its work.
_LOOKED_AT_M, _WORKING_M = 0.7, 0.4
_CELL = 4
# From the median absolute deviation to a standard deviation.
_SIGMA = 1.4826
# From red, green and blue to brightness and two axes of colour.
_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0, -0.5], [-0.25, 0.5, -0.25]], np.float32)
# In logarithms: the least spread that is believed, since a JPEG's blocks differ by about this much.
_LEAST_SPREAD = np.array([0.008, 0.004, 0.004], np.float32)
_MOST_SHADING = np.array([0.6, 0.12, 0.06], np.float32)
# Added to 8-bit levels before a ratio is taken, so that noise in the dark is not taken for contrast.
DARK_LEVEL = 8


@dataclass(frozen=True)
class Background:
    rgb: Array
    table: Mask
    """Where the table is within reach, whether or not something stands in front of it."""
    spread: Array
    """The standard deviations of the bare table's `contrast`."""
    contrast: Array
    """The frame against `rgb`, as logarithms of ratios: brightness, red against blue, and green against both."""


def _logarithms(rgb: Array) -> Array:
    return cv2.transform(cv2.log(rgb + np.float32(DARK_LEVEL)), _OPPONENT)


def estimate(view: View, ignored: Mask) -> Background:
    size = view.shape[1] // _CELL, view.shape[0] // _CELL
    fine = _logarithms(view.smooth)
    coarse = cv2.resize(fine, size, interpolation=cv2.INTER_AREA)
    cells = (_grid(size) + 0.5) * np.divide(view.shape[::-1], size) - 0.5
    x, y = np.moveaxis(view.on_table(cells)[..., :2], -1, 0)
    free = cv2.resize(ignored.astype(np.float32), size, interpolation=cv2.INTER_AREA) == 0
    near = (np.hypot(x, y) < _LOOKED_AT_M) & free
    working = near & (np.hypot(x, y) < _WORKING_M) & (x > 0.1)
    if working.sum() < 100:
        raise Refused("the camera sees too little of the table in front of the arm")
    model, bare = _trend(coarse, working)
    trend, seeds = model, bare
    steps = cv2.morphologyEx(coarse, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    gentle = _within(steps, 3 * _spread(steps[bare]) + 3 * _LEAST_SPREAD) & free
    for _ in range(7):
        spread = _spread((coarse - model)[bare & working])
        # The bare table spreads outwards from where it is already known, and so never over an edge.
        alike = _joined(gentle & _within(coarse - model, 2.5 * spread + 3 * _LEAST_SPREAD), seeds)
        bare = alike if alike[working].any() else bare
        model = trend + _interpolated(coarse - trend, bare)
    # Its dim corners are table too, though too unlike the rest to tell its colour by.
    shaded = grown(_joined(gentle & _within(coarse - model, _MOST_SHADING), bare) | bare, 1)
    table = _extent(shaded, np.stack([x, y], axis=-1)) & (np.hypot(x, y) < _LOOKED_AT_M)
    model = cv2.resize(model, view.shape[::-1])
    contrast = fine - model
    sampled = contrast[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL][: size[1], : size[0]]
    rgb = cv2.exp(cv2.transform(model, np.linalg.inv(_OPPONENT))) - np.float32(DARK_LEVEL)
    table = cv2.resize(table.astype(np.float32), view.shape[::-1]) > 0.5
    return Background(rgb, table, _spread(sampled[bare & near]), contrast)


@lru_cache(2)
def _grid(size: tuple[int, int]) -> Array:
    return np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), axis=-1)


def _spread(differences: Array) -> Array:
    some = differences[:: len(differences) // 2000 + 1]
    return np.asarray(np.maximum(_SIGMA * np.median(np.abs(some), axis=0), _LEAST_SPREAD), np.float32)


def _within(differences: Array, limits: Array) -> Mask:
    return cv2.inRange(differences / limits, (-1, -1, -1), (1, 1, 1)) > 0


def _trend(coarse: Array, working: Mask) -> tuple[Array, Mask]:
    """A plane through the commonest colour, and the cells that lie on it."""
    terms = np.concatenate([_grid(working.shape[::-1]) / len(working), np.ones((*working.shape, 1))], axis=-1)
    step = int(working.sum()) // 1500 + 1
    rows, colours = terms[working][::step], coarse[working][::step]
    misses = colours - np.median(colours, axis=0)
    for _ in range(6):
        distances = np.linalg.norm(misses / _spread(misses), axis=1)
        nearest = distances <= np.quantile(distances, 0.6)
        plane = np.linalg.lstsq(rows[nearest], colours[nearest])[0]
        misses = colours - rows @ plane
    model = (terms @ plane).astype(np.float32)
    return model, working & _within(coarse - model, 2 * _spread(misses))


def _interpolated(values: Array, known: Mask) -> Array:
    """A local mean of the known values, which reaches further where there are none nearby."""
    weights = known.astype(np.float32)
    levels = [cv2.merge([*(channel * weights for channel in cv2.split(values)), weights])]
    while min(levels[-1].shape[:2]) > 4:
        levels.append(cv2.pyrDown(levels[-1]))
    total = levels[-1]
    for level in levels[-2:0:-1]:
        total = cv2.GaussianBlur(level, (5, 5), 1) + 0.1 * cv2.pyrUp(total, dstsize=level.shape[1::-1])
    total = total[..., :3] / np.maximum(total[..., 3:], 1e-12)
    return cv2.pyrUp(total, dstsize=values.shape[1::-1])


def _joined(mask: Mask, seeds: Mask) -> Mask:
    """The connected parts of `mask` that hold a fair share of the seeds. A thing's face may hold a few."""
    count, labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)
    held = np.bincount(labels[seeds & mask], minlength=count)
    return np.asarray((held > 0.03 * held.sum())[labels])


def _extent(bare: Mask, positions: Array) -> Mask:
    """A table is convex, so it is the hull of its bare parts, taken in its own plane where its edges are straight."""
    parts = components(shrunk(bare, 1), 1)
    if not parts:
        raise Refused("the camera sees no bare table in front of the arm")
    large = [positions[window][own] for window, own in parts if own.sum() > 0.1 * parts[0][1].sum()]
    plan_m, side = 0.004, 400
    plan = np.zeros((side, side), np.uint8)

    def cell(points: Array) -> Array:
        return np.asarray(np.clip(points / plan_m + side / 2, 0, side - 1), np.int32)

    hull = cv2.convexHull(cell(np.concatenate(large))).reshape(-1, 2)
    cv2.fillConvexPoly(plan, hull, (1,))
    cells = cell(positions)
    convex = np.asarray(plan[cells[..., 1], cells[..., 0]] > 0)
    # An arm is usually square to its table. Then a corner that is missing from the hull has something standing on it.
    square = np.all((cells >= hull.min(axis=0)) & (cells <= hull.max(axis=0)), axis=-1)
    near = np.hypot(*np.moveaxis(positions, -1, 0)) < _WORKING_M
    return (
        convex | (square & near & (positions[..., 0] > 0))
        if (convex & near).sum() > 0.9 * (square & near).sum()
        else convex
    )
