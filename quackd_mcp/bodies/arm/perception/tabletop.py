"""One frame of the table, and whether a patch of it can be trusted as one thing. It needs OpenCV."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception import background, colours
from quackd_mcp.bodies.arm.perception.regions import find_regions
from quackd_mcp.bodies.arm.perception.shape_fit import (
    LEAST_MARK_M,
    THIN_M,
    Fit,
    Patch,
    fit_solid,
    roughness,
)
from quackd_mcp.bodies.arm.perception.view import (
    Array,
    Mask,
    View,
    Window,
    grown,
    shrunk,
)
from quackd_mcp.common.geometry import Box, upright

SMALLEST_M, MOST_DOUBT_M = 0.008, 0.01
_WIDEST_M, _SLIVER_M, _LEAST_UNCLEAR_HEIGHT_M = 0.35, 0.009, 0.015
_MOST_MISS, _MOST_CONCAVITY, _PATTERNED = 2.6, 0.06, 0.12
MARGIN = 12
"""Pixels of a patch's window that are around it."""

HIDDEN, SHAPELESS = "part of it is hidden", "it is not one simple shape, or it touches another thing"
DOUBTFUL, FAINT = "its height cannot be told from here", "it is hard to tell from a shadow"


@dataclass(frozen=True, eq=False)
class Detection:
    patch: Patch
    fit: Fit
    doubt: str | None
    """Why its position cannot be trusted."""
    parts: tuple[Box, ...] = ()
    marker: int | None = None

    @property
    def box(self) -> Box:
        """Where that is doubtful, it is made large enough to keep the arm off."""
        box = self.fit.box
        if not self.doubt:
            return box
        (x, y, _), (a, b, c) = box.centre, box.half
        half_height = max(c + min(self.fit.doubt_m, 0.02) / 2, _LEAST_UNCLEAR_HEIGHT_M / 2)
        return Box(upright((x, y, box.bottom + half_height), box.frame.yaw), (a, b, half_height))


class Tabletop:
    """`arm` is the arm and what it holds, which may be any colour and are never listed."""

    def __init__(self, view: View, arm: Sequence[Box]) -> None:
        self.view, self.arm, self.behind_arm = view, arm, view.covered(arm)
        self.background = background.estimate(view, self.behind_arm)
        self.regions = find_regions(view, self.background, self.behind_arm)
        self.beyond = ~self.background.table
        self.beyond[[0, -1]] = self.beyond[:, [0, -1]] = True

    def judged(self, patch: Patch, base_m: float | None = None) -> Detection | None:
        """The patch as one thing."""
        fit = fit_solid(self.view, patch, self.view.table_m if base_m is None else base_m)
        if fit is None:
            return None
        return Detection(patch, fit, self._doubt(patch, fit))

    def _doubt(self, patch: Patch, fit: Fit) -> str | None:
        (length, width, height), patterned = (2 * half for half in fit.box.half), self.patterned(patch)
        # Parts of a pattern can match the table, which frays its outline. The same misfit moves a large thing further.
        most_miss = _MOST_MISS + 0.5 * patterned - 0.6 * (width > 0.1)
        if fit.miss > most_miss or 1 - patch.convexity > _MOST_CONCAVITY * (1 + patterned) or length > _WIDEST_M:
            return SHAPELESS
        maybe_a_face = height < THIN_M and (patterned or width < LEAST_MARK_M)
        if maybe_a_face or fit.doubt_m > np.clip(0.15 * width, MOST_DOUBT_M, 1.5 * MOST_DOUBT_M):
            return HIDDEN if fit.hidden else DOUBTFUL
        if max(width, height) < _SLIVER_M:
            return "it is so thin that it may be a part of something"
        # A long thing whose end is hidden looks like a shorter one.
        most_hidden = 0.6 if fit.flat else 0.3 if length > 1.3 * width else 0.42
        # The arm hides more than it seems to, and can be moved. Only a large, upright thing is plain without that.
        if (width < 0.05 or height < 0.03) and (grown(patch.mask, 3) & self.behind_arm[patch.window]).any():
            most_hidden = 0.2
        return HIDDEN if fit.hidden > (0.1 if self.at_edge(patch) else most_hidden) else None

    def patterned(self, patch: Patch) -> bool:
        return roughness(self.view, patch) > _PATTERNED

    def pixel_m(self, patch: Patch) -> float:
        return self.view.pixel_m(patch.hull.mean(axis=0) + patch.corner)

    def wider_than(self, patch: Patch, side_m: float) -> bool:
        """Whether it looks larger than a square of that side."""
        return patch.area * self.pixel_m(patch) ** 2 > side_m**2

    def at_edge(self, patch: Patch) -> bool:
        return bool((grown(patch.mask, 3) & self.beyond[patch.window]).any())

    def colour_words(self, patch: Patch) -> tuple[str, ...]:
        inner = shrunk(patch.mask, 1)
        return colours.colour_words(
            self.view.smooth[patch.window][inner if inner.any() else patch.mask], self.table_colour(patch)
        )

    def contrast(self, patch: Patch) -> Array:
        """Its mean colour against the table's, which changes little with the light."""
        return np.asarray(self.background.contrast[patch.window][patch.mask].mean(axis=0))

    def table_colour(self, patch: Patch) -> Array:
        column, row = (patch.hull.mean(axis=0) + patch.corner).astype(int)
        return np.asarray(np.maximum(self.background.rgb[row, column], 1))


def cropped(patch: Patch, mask: Mask) -> Patch:
    """A part of a patch, in a window of its own."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(0, top - MARGIN), min(mask.shape[0], top + height + MARGIN))
    columns = slice(max(0, left - MARGIN), min(mask.shape[1], left + width + MARGIN))
    x, y = patch.corner.tolist()
    window: Window = slice(y + rows.start, y + rows.stop), slice(x + columns.start, x + columns.stop)
    return Patch(window, mask[rows, columns], patch.hidden[rows, columns])
