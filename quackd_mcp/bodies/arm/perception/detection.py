"""Everything that one frame shows on the table, as solids in the base frame. It needs OpenCV."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception import colours
from quackd_mcp.bodies.arm.perception.cup_fit import cup_in
from quackd_mcp.bodies.arm.perception.grouping import Grouper, encloses
from quackd_mcp.bodies.arm.perception.labels import COLOURS
from quackd_mcp.bodies.arm.perception.regions import LEAST_PIXELS, Regions
from quackd_mcp.bodies.arm.perception.shape_fit import (
    Form,
    Patch,
)
from quackd_mcp.bodies.arm.perception.tabletop import (
    MARGIN,
    SMALLEST_M,
    Detection,
    Tabletop,
)
from quackd_mcp.bodies.arm.perception.view import (
    Array,
    Mask,
    components,
    grown,
    shrunk,
)
from quackd_mcp.bodies.arm.planning.targets import Target

_REACH_M, _MOST_PATCHES = 0.5, 40


class Known(NamedTuple):
    pixels: Mask
    hiding: Mask
    """Those of the pixels that another thing could be behind."""
    things: Sequence[Target] = ()
    """Other things may stand on these."""


class Detector:
    def __init__(self, table: Tabletop) -> None:
        self._table = table
        self._grouper = Grouper(table)
        self.beside_arm: list[Detection] = []
        """What was left out because it may be a part of the arm that its model lacks."""

    def detections(self, within: Mask | None = None, known: Known | None = None) -> list[Detection]:
        """Those that touch `within`, leaving out what is known already."""
        certain, faces, hidden = (
            self._table.regions.certain,
            self._table.regions.faces,
            self._table.behind_arm | self._table.beyond,
        )
        if known:
            certain, faces, hidden = certain & ~known.pixels, faces * ~known.pixels, hidden | known.hiding
        supports = known.things if known else ()
        found: list[Detection] = []
        for window, own in components(certain | (faces > 0), LEAST_PIXELS, MARGIN)[:_MOST_PATCHES]:
            if within is None or within[window][own].any():
                regions = Regions(certain[window] & own, faces[window] * own, self._table.regions.edges[window])
                found += self._grouper.things_in(Patch(window, own, hidden[window]), regions, supports)
        if (pale := next(filter(self._may_be_a_pale_cup, found), None)) and (cup := self._cup_around(pale.patch)):
            found = [cup, *(it for it in found if it is not pale)]
        # The shadow or a side of a thing that was completed can be a patch of its own.
        found = [it for it in found if not (it.doubt and any(encloses(other.patch, it.patch) for other in found))]
        return [detection for detection in found if self._on_the_table(detection)]

    def _may_be_a_pale_cup(self, detection: Detection) -> bool:
        """A side that is lost in the table leaves it shapeless, or narrower at its foot."""
        patch, table = detection.patch, self._table
        odd = detection.doubt or detection.fit.form == Form.TAPERED
        pale = math.hypot(*table.contrast(patch)[1:]) < 0.07
        return bool(odd and pale and table.wider_than(patch, 0.05) and not table.at_edge(patch))

    def _cup_around(self, patch: Patch) -> Detection | None:
        low, high = patch.hull.min(axis=0) + patch.corner, patch.hull.max(axis=0) + patch.corner
        room = (high - low) // 7
        return cup_in(self._table, *(low - room).tolist(), *(high + room).tolist())

    def _on_the_table(self, detection: Detection) -> bool:
        """Whether it is a thing within reach, and not a speck, the room's edge or a part of the arm."""
        patch, box = detection.patch, detection.fit.box
        pixel_m = self._table.pixel_m(patch)
        if math.hypot(*box.centre[:2]) - box.half[1] > _REACH_M or not self._table.wider_than(patch, SMALLEST_M):
            return False
        if not detection.doubt:
            return True
        if at_edge := self._table.at_edge(patch):
            depths = cv2.distanceTransform((~self._table.beyond[patch.window]).astype(np.uint8), cv2.DIST_L2, 3)
            if depths[patch.mask].max() < max(10, 0.01 / pixel_m):
                return False
        at_arm = bool((grown(patch.mask, 3) & self._table.behind_arm[patch.window]).any())
        if (at_arm or at_edge) and (
            any(detection.box.gap_to(part) < 0 for part in self._table.arm) or (at_arm and self._like_the_arm(patch))
        ):
            self.beside_arm.append(detection)
            return False
        return True

    def _like_the_arm(self, patch: Patch) -> bool:
        own = colours.shades(self._table.view.smooth[patch.window][patch.mask], self._table.table_colour(patch))
        return bool(np.mean(self._arm_colours[own] > 0.05) > 0.5)

    @cached_property
    def _arm_colours(self) -> Array:
        """The share of the arm that has each shade, leaving out the table that shows through its outline."""
        inner = shrunk(self._table.behind_arm, 8) & (np.abs(self._table.background.contrast).sum(axis=-1) > 0.15)
        if not inner.any():
            return np.zeros(2 * len(COLOURS))
        classes = colours.shades(
            self._table.view.smooth[inner][::5], np.median(self._table.background.rgb[inner][::50], axis=0)
        )
        return np.bincount(classes, minlength=2 * len(COLOURS)) / len(classes)
