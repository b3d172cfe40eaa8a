"""Cutting up a patch that may show several things. It needs OpenCV."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception import colours
from quackd_mcp.bodies.arm.perception.labels import COLOURS, HUES
from quackd_mcp.bodies.arm.perception.regions import LEAST_PIXELS
from quackd_mcp.bodies.arm.perception.shape_fit import (
    FLAT_M,
    Form,
    Patch,
)
from quackd_mcp.bodies.arm.perception.tabletop import (
    DOUBTFUL,
    Detection,
    Tabletop,
)
from quackd_mcp.bodies.arm.perception.view import (
    Array,
    contours,
    grown,
    shrunk,
    whole_parts,
)
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.common.geometry import Box, upright

_LEAST_MUG_M, _GOOD_MISS = 0.045, 1.3
_MOST_PARTS, _LEAST_SHARE, _LEAST_NOTCH_PX, _SAME_HUE_DEG = 4, 0.06, 2, 25


def _at_notches(patch: Patch) -> list[Patch]:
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


def _by_colour(patch: Patch, rgb: Array, table: Array, some_coloured: bool) -> list[Patch]:
    """A part for each stretch of one colour. Grey is a white thing's shaded side, or a black one's lit top."""
    classes, hues = colours.classes(rgb, table), colours.balanced(rgb, table)[..., 0]
    has_white = np.mean(classes[patch.mask] == COLOURS.index("white")) > 0.15
    classes[classes == COLOURS.index("grey")] = COLOURS.index("white" if has_white else "black")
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


class Splitter:
    def __init__(self, table: Tabletop) -> None:
        self._table = table

    def separated(self, whole: Detection, supports: Sequence[Target]) -> list[Detection]:
        """A patch may be one thing, a mug with its handle, or several things that overlap in the picture."""
        patch = whole.patch
        if raised := self._raised(whole, supports):
            return [raised]
        halves = _at_notches(patch) if whole.doubt else []
        if halves and (mug := self._with_handle(*halves)):
            return [mug]
        parts = _by_colour(
            patch, self._table.view.smooth[patch.window], self._table.table_colour(patch), not whole.doubt
        )
        by_colour = self._each(parts, supports)
        if not whole.doubt:
            # One good shape in several colours is one patterned thing, unless its parts stand on each other.
            solids = [it for it in by_colour if not it.doubt and min(it.box.half) > 0.007]
            on_top = any(it.box.bottom > self._table.view.table_m + FLAT_M for it in solids)
            in_front = any(not it.fit.hidden and it.fit.edges > 0.4 for it in solids) and any(
                part.convexity < 0.9 for part in parts
            )
            return by_colour if on_top or in_front else [whole]

        def clear_area(things: Sequence[Detection]) -> int:
            return sum(it.patch.area for it in things if not it.doubt and it.box.half[1] > 0.006)

        # Any ragged outline has notches, so a cut there counts only if it gives two good things.
        by_shape = self._each(halves, supports)
        best = max(by_colour, by_shape if not any(it.doubt for it in by_shape) else [], key=clear_area)
        return best if clear_area(best) > 0.2 * patch.area else [whole]

    def _each(self, patches: Sequence[Patch], supports: Sequence[Target]) -> list[Detection]:
        """Parts of one patch, the lowest in the picture first. One whose own outline fits is in front of the rest."""
        found: list[Detection] = []
        for patch in patches:
            others = np.any([other.mask for other in patches if other is not patch], axis=0)
            own = self._table.judged(patch)
            if own is None or own.doubt or own.fit.miss > _GOOD_MISS:
                behind = self._table.judged(replace(patch, hidden=patch.hidden | others))
                own = behind if behind and (own is None or own.doubt or not behind.doubt) else own
            found += [own] if own else []
        found.sort(key=lambda it: math.dist(it.box.centre, self._table.view.camera.eye))
        for index, detection in enumerate(found):
            nearer = [Target("", it.fit.box, "", unclear=bool(it.doubt)) for it in found[:index] if not it.fit.flat]
            found[index] = self._raised(detection, [*supports, *nearer]) or detection
        return found

    def _raised(self, detection: Detection, supports: Sequence[Target]) -> Detection | None:
        """A thing that hides the top of another, and would be over it at that height, rests on it or in it."""
        patch = detection.patch
        for under in sorted(supports, key=lambda support: -support.surface_m):
            if under.flat:
                continue
            corners = np.array(under.box.corners())[1::2]
            corners[:, 2] = under.surface_m
            top = self._table.view.filled((corners * 0.7 + corners.mean(axis=0) * 0.3)[None])[patch.window]
            if (top & patch.mask).sum() < LEAST_PIXELS:
                continue
            seen_whole = replace(patch, hidden=patch.hidden & self._table.behind_arm[patch.window])
            tries = [it for it in (self._table.judged(each, under.surface_m) for each in (seen_whole, patch)) if it]
            raised = min(tries, key=lambda it: bool(it.doubt), default=None)
            if raised and under.covers(raised.box.centre):
                # Seen from one side, a thing on a support and a larger one that is behind it are much alike.
                sure = not under.unclear and not raised.fit.flat
                return raised if sure else replace(raised, doubt=raised.doubt or DOUBTFUL)
        return None

    def _with_handle(self, body: Patch, handle: Patch) -> Detection | None:
        mug = (
            self._table.judged(replace(body, hidden=body.hidden | handle.mask))
            if handle.area < 0.3 * body.area
            else None
        )
        if mug is None or mug.doubt or mug.fit.form not in (Form.CYLINDER, Form.TAPERED):
            return None
        (x, y, z), (radius, _, half_height) = mug.box.centre, mug.box.half
        if 2 * radius < _LEAST_MUG_M or mug.fit.flat:
            return None
        # The handle is taken to be at half the mug's height, and its furthest point gives its direction.
        offsets = replace(self._table.view, table_m=z).on_table(handle.hull + handle.corner)[:, :2] - (x, y)
        dx, dy = offsets.mean(axis=0).tolist()
        out = float(np.clip(np.max(offsets @ (dx, dy)) / math.hypot(dx, dy) - radius, 0.015, 0.04)) / 2
        frame = upright((x, y, z), math.atan2(dy, dx)).then(upright((radius + out, 0, 0)))
        whole = replace(body, mask=body.mask | handle.mask)
        return replace(mug, patch=whole, parts=(Box(frame, (out, 0.012, half_height)),))
