"""Everything that one frame shows on the table, as boxes in the base frame. It needs OpenCV."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL.Image import Image

from quackd_mcp.bodies.arm.perception import segmentation
from quackd_mcp.bodies.arm.perception.labels import FIRST_FLAT_MARKER
from quackd_mcp.bodies.arm.perception.segmentation import Mask, Patch
from quackd_mcp.bodies.arm.perception.shape_fit import FLAT_M, Fit, fit_box
from quackd_mcp.common.geometry import Box, shifted, upright
from quackd_mcp.rendering.camera_model import CameraModel

_MOST_PATCHES, _REACH_M, _WIDEST_M = 30, 0.6, 0.3
_WHOLE_MISS, _MOST_MISS, _MOST_DOUBT_M = 0.02, 0.04, 0.003
# Anything this small that peeps out from behind another may be the corner of something larger.
_SLIVER_M = 0.022
_SAME_PLACE_M, _SAME_SIZE_M = 0.008, 0.002


@dataclass(frozen=True)
class Detection:
    label: str
    """A colour, or `marker N`."""
    box: Box
    clear: bool = True
    """False where too much of it is hidden, or it is not shaped like a box, to trust its position."""
    round: bool = False

    @property
    def flat(self) -> bool:
        return 2 * self.box.half[2] < FLAT_M


@dataclass(frozen=True)
class TableView:
    camera: CameraModel
    table_m: float
    cube_m: float
    arm: Sequence[Box]
    """The arm and what it holds, which may be any colour and are never taken for things."""

    def covered(self, boxes: Sequence[Box]) -> Mask:
        return segmentation.filled(self.camera.size, [self.camera.pixels(box.corners()) for box in boxes])

    def hides(self, boxes: Sequence[Box], thing: Box) -> bool:
        return bool(self.covered(boxes)[self.covered([thing])].any())

    def detections(self, image: Image) -> list[Detection]:
        tagged = list(filter(None, (self._tagged(*marker) for marker in segmentation.markers(image))))
        known = self.covered([*self.arm, *(detection.box for detection in tagged)])
        largest = sorted(segmentation.patches(image, known), key=lambda patch: -np.ptp(patch.outline, axis=0).prod())
        return tagged + self._coloured(largest[:_MOST_PATCHES], known)

    def standing_at(self, image: Image, colour: str, box: Box) -> list[Detection]:
        """A whole thing just where `box` is, above the table. One that fell behind its support would be cut by it."""
        if box.bottom - self.table_m < FLAT_M:
            return []
        raised, arm = replace(self, table_m=box.bottom), self.covered(self.arm)
        whole = (patch for patch in segmentation.patches(image, arm) if patch.colour == colour and patch.convex)
        return [
            Detection(colour, fit.box, round=fit.round)
            for fit in filter(None, (raised._fit(patch, arm) for patch in whole))
            if fit.miss <= _WHOLE_MISS
            and math.dist(fit.box.centre, box.centre) < _SAME_PLACE_M
            and math.dist(sorted(fit.box.half), sorted(box.half)) < _SAME_SIZE_M
        ]

    def _tagged(self, number: int, corners: np.ndarray) -> Detection | None:
        height = self.cube_m if number < FIRST_FLAT_MARKER else 0
        points = list(filter(None, (self.camera.at_height(corner, self.table_m + height) for corner in corners)))
        if len(points) < 4:
            return None
        (x, y, _), edge = np.mean(points, axis=0).tolist(), shifted(points[1], points[0], -1)
        side = math.hypot(*edge)
        frame = upright((x, y, self.table_m + height / 2), math.atan2(edge[1], edge[0]))
        return Detection(f"marker {number}", Box(frame, ((height or side) / 2, (height or side) / 2, height / 2)))

    def _coloured(self, patches: Sequence[Patch], known: Mask) -> list[Detection]:
        """Each is fitted alone, and again if another that stands up may be hiding its corners."""
        reach = max(2, self.camera.size[0] // 200)
        behind_the_arm = segmentation.grown(known, reach)
        alone = [(patch, fit) for patch in patches if (fit := self._fit(patch, behind_the_arm))]
        standing = [
            (patch, segmentation.grown(patch.mask, reach)) for patch, fit in alone if 2 * fit.box.half[2] >= FLAT_M
        ]
        fitted = []
        for patch, fit in alone:
            touching = [mask for other, mask in standing if other is not patch and mask[patch.mask].any()]
            sliver = False
            if touching and not (patch.convex and fit.miss <= _WHOLE_MISS and fit.doubt_m <= _MOST_DOUBT_M):
                fit = self._fit(patch, np.any([behind_the_arm, *touching], axis=0)) or fit
                sliver = 2 * min(fit.box.half[:2]) < _SLIVER_M
            clear = not sliver and fit.miss <= _MOST_MISS and fit.doubt_m <= _MOST_DOUBT_M
            fitted.append((patch, Detection(patch.colour, fit.box, clear, fit.round)))
        found: list[Detection] = []
        for patch, detection in sorted(fitted, key=lambda pair: math.dist(pair[1].box.centre, self.camera.eye)):
            found.append(self._stacked(detection, patch, found))
        return found

    def _fit(self, patch: Patch, hidden: Mask) -> Fit | None:
        fit = fit_box(patch, self.camera, self.table_m, hidden)
        return fit if fit and math.hypot(*fit.box.centre) < _REACH_M and 2 * max(fit.box.half) < _WIDEST_M else None

    def _stacked(self, detection: Detection, patch: Patch, nearer: Sequence[Detection]) -> Detection:
        """A thing that hides the top of a nearer one stands on it. It looks the same there, nearer and smaller."""
        for under in sorted(nearer, key=lambda other: -other.box.top):
            top = self.camera.pixels((*under.box.centre[:2], under.box.top))
            u, v = np.clip(top, 0, np.subtract(self.camera.size, 1)).astype(int)
            if not under.flat and patch.mask[v, u]:
                eye, (frame, (x, y, z)) = self.camera.eye, detection.box
                scale = (eye[2] - under.box.top) / (eye[2] - self.table_m)
                centre = shifted(eye, shifted(frame.origin, eye, -1), scale)
                box = Box(frame._replace(origin=centre), (x * scale, y * scale, z * scale))
                squarely = math.dist(centre[:2], under.box.centre[:2]) < min(under.box.half[:2]) / 2
                sure = under.clear and squarely and max(box.half[:2]) < 1.15 * max(under.box.half[:2])
                return replace(detection, box=box, clear=detection.clear and sure)
        return detection
