"""Ways to cut a patch that may show several things. It needs OpenCV."""

from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception import colours
from quackd_mcp.bodies.arm.perception.labels import HUES
from quackd_mcp.bodies.arm.perception.regions import LEAST_PIXELS
from quackd_mcp.bodies.arm.perception.shape_fit import Patch
from quackd_mcp.bodies.arm.perception.view import Array, contours, grown, shrunk, whole_parts

_MOST_PARTS, _LEAST_SHARE, _LEAST_NOTCH_PX, _SAME_HUE_DEG = 4, 0.06, 2, 25


def at_notches(patch: Patch) -> list[Patch]:
    """Where two convex outlines overlap they make two notches. The larger side of the line between them is first."""
    outline = contours(patch.mask)[0]
    corners = np.sort(cv2.convexHull(outline, returnPoints=False).ravel())
    notches = []
    for start, end in zip(corners, [*corners[1:], corners[0] + len(outline)], strict=True):
        if end - start > 4:
            stretch = outline[np.arange(start, end + 1) % len(outline)]
            (dx, dy), offsets = stretch[-1] - stretch[0], stretch - stretch[0]
            depths = np.abs(offsets @ (dy, -dx)) / max(np.hypot(dx, dy), 1)
            notches.append((depths.max(), stretch[depths.argmax()].tolist()))
    deepest = [point for depth, point in sorted(notches, reverse=True)[:2] if depth >= _LEAST_NOTCH_PX]
    if len(deepest) < 2:
        return []
    cut = cv2.line(patch.mask.astype(np.uint8), deepest[0], deepest[1], (0,)).view(bool)
    sides = whole_parts(cut, LEAST_PIXELS)
    return [replace(patch, mask=side) for side in sides] if len(sides) == 2 else []


def by_colour(patch: Patch, rgb: Array, table: Array, some_coloured: bool) -> list[Patch]:
    """A part for each stretch of one colour. Grey and white go together, since a white thing's sides are grey."""
    classes, hues = np.minimum(colours.classes(rgb, table), len(HUES) + 1), colours.balanced(rgb, table)[..., 0]
    least = max(LEAST_PIXELS, _LEAST_SHARE * patch.area)
    coloured = [index for index in np.unique(classes[patch.mask]) if index < len(HUES)]
    means = {index: np.exp(1j * np.radians(hues[patch.mask & (classes == index)])).mean() for index in coloured}
    for one, other in combinations(coloured, 2):
        # One colour can lie on the border between two words.
        if abs(np.angle(means[one] / means[other], deg=True)) < _SAME_HUE_DEG:
            classes[classes == other] = one
    common = np.flatnonzero(np.bincount(classes[patch.mask]) >= least)
    if len(common) < 2 or (some_coloured and common.min() >= len(HUES)):
        return []
    # Shrinking wipes out the fringe where two colours meet.
    cores = [core for index in common for core in whole_parts(shrunk(patch.mask & (classes == index), 1), least / 2)]
    # A pattern has many small parts, with much fringe between them.
    if (
        not 2 <= len(cores) <= _MOST_PARTS
        or sum((grown(core, 2) & patch.mask).sum() for core in cores) < 0.92 * patch.area
    ):
        return []
    distances = [cv2.distanceTransform((~core).astype(np.uint8), cv2.DIST_L2, 3) for core in cores]
    nearest = np.argmin(distances, axis=0)
    return [replace(patch, mask=patch.mask & (nearest == n) & grown(core, 4)) for n, core in enumerate(cores)]
