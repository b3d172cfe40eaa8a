"""Things that are pointed out to the camera, by an ArUco marker or by a rectangle around them. It needs OpenCV."""

import math
from dataclasses import replace

import cv2
import numpy as np
from PIL.Image import Image

from quackd_mcp.bodies.arm.perception import segmentation
from quackd_mcp.bodies.arm.perception.cup_fit import cup_in
from quackd_mcp.bodies.arm.perception.grouping import Grouper
from quackd_mcp.bodies.arm.perception.labels import FIRST_FLAT_MARKER
from quackd_mcp.bodies.arm.perception.look import Rectangle
from quackd_mcp.bodies.arm.perception.regions import LEAST_PIXELS
from quackd_mcp.bodies.arm.perception.shape_fit import Fit, Form, Patch
from quackd_mcp.bodies.arm.perception.tabletop import MARGIN, Detection, Tabletop
from quackd_mcp.bodies.arm.perception.view import Array, components, grown, shrunk, solid
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box, shifted, upright

# GrabCut's time grows with its pixels.
_MOST_PIXELS = 30_000
# Of a rectangle's width and height. Less than this is a fragment of what was meant.
_LEAST_FILL = 0.4


def marked(table: Tabletop, image: Image, cube_m: float) -> list[Detection]:
    view, found = table.view, {}
    for number, corners in segmentation.markers(image):
        height = cube_m if number < FIRST_FLAT_MARKER else 0
        points = list(filter(None, (view.camera.at_height(corner, view.table_m + height) for corner in corners)))
        if len(points) < 4:
            continue
        (x, y, _), edge = np.mean(points, axis=0).tolist(), shifted(points[1], points[0], -1)
        half = (height or math.hypot(*edge)) / 2
        box = Box(upright((x, y, view.table_m + height / 2), math.atan2(edge[1], edge[0])), (half, half, height / 2))
        # A flat marker's white border belongs to it.
        border = 0 if height else 0.4 * half
        for window, own in components(view.covered([box.padded((border, border, 0))]), LEAST_PIXELS, MARGIN):
            fit = Fit(box, Form.BOX, miss=0, doubt_m=0, edges=1, hidden=0, score=0)
            found[number] = Detection(Patch(window, own, np.zeros_like(own)), fit, None, marker=number)
    return list(found.values())


def outlined(table: Tabletop, rectangle: Rectangle) -> Detection:
    """The thing inside a rectangle. The table's edge does not limit this."""
    sides = np.rint(np.multiply(rectangle, np.tile(table.view.scale, 2))).astype(int).tolist()
    found = _cut_out(table, *sides)
    if found is None or found.doubt:
        found = cup_in(table, *sides) or found
    if found is None:
        raise Refused("nothing in that box stands out from what is around it")
    return found


def _cut_out(table: Tabletop, left: int, top: int, right: int, bottom: int) -> Detection | None:
    """What GrabCut tells from its surroundings by colour."""
    view = table.view
    inside = np.zeros(view.shape, bool)
    # People and models draw a box on a thing's edge as often as around it.
    inside[max(top - 3, 1) : min(bottom + 3, view.shape[0] - 1), max(left - 3, 1) : right + 3] = True
    margin = MARGIN + (right - left + bottom - top) // 10
    for window, box in components(inside & ~table.behind_arm, 4 * LEAST_PIXELS, margin)[:1]:
        hidden, size = table.behind_arm[window], box.shape[::-1]
        limits = np.maximum(2.5 * table.background.spread, 0.03)
        plain = table.background.table[window] & (np.abs(table.background.contrast[window]) < limits).all(axis=-1)
        # A face that runs well out of the rectangle is a shadow.
        faces = table.regions.faces[window]
        for number in np.unique(faces[box])[1:]:
            plain |= (faces == number) & (box[faces == number].mean() < 0.8)
        labels: Array = np.where(box, np.where(plain, cv2.GC_PR_BGD, cv2.GC_PR_FGD), cv2.GC_BGD).astype(np.uint8)
        scale = min(1, math.sqrt(_MOST_PIXELS / box.size))
        small = cv2.resize(view.rgb[window], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(labels, small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        if (labels == cv2.GC_PR_FGD).sum() < LEAST_PIXELS:
            break
        cv2.setRNGSeed(0)
        cv2.grabCut(small, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
        mask = solid(cv2.resize((labels == cv2.GC_PR_FGD).astype(np.float32), size) > 0.5)
        for part, own in components(grown(shrunk(mask, 2), 2) if shrunk(mask, 6).any() else mask, LEAST_PIXELS)[:1]:
            mask = np.zeros_like(mask)
            mask[part] = own
            # Where it runs up to the rectangle's side, it may go on beyond.
            if detection := table.judged(Patch(window, mask, hidden | (~box & grown(mask, 1)))):
                detection = Grouper(table).completed(detection, detection.patch) or detection
                _, _, width, height = cv2.boundingRect(detection.patch.hull)
                fills = width > _LEAST_FILL * (right - left) and height > _LEAST_FILL * (bottom - top)
                return detection if fills else replace(detection, doubt="only a part of the box stands out")
    return None
