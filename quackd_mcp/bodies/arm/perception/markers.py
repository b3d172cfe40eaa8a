"""Finding calibration's marker in a frame, before anything is known about the camera. It needs OpenCV."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from quackd_mcp.bodies.arm.perception import segmentation
from quackd_mcp.bodies.arm.perception.labels import HUES
from quackd_mcp.rendering.camera_model import Pixel, Points

# Out of 255. With a picture of the empty table to rule out wood, a paler or shaded face can be let in.
_STRONG, _PALE, _LEAST_VALUE = 120, 60, 25
_HUE_SLACK_DEG, _LEAST_CHANGE = 10, 0.15
_LEAST_SHARE, _MOST_SHARE = 1 / 6000, 1 / 15
# How much of its convex hull a cube fills, even with a glint on it.
_LEAST_SOLIDITY = 0.8
_MOST_CANDIDATES, _UNMOVED_PX, _FAR_OUT_M = 3, 3, 0.03


def median(frames: Sequence[Image.Image]) -> Image.Image:
    """What stayed in place through most of them."""
    stack = np.stack([np.asarray(frame) for frame in frames])
    stack.sort(axis=0, kind="stable")
    return Image.fromarray(stack[len(frames) // 2])


def candidates(label: str, image: Image.Image, background: Image.Image | None = None) -> list[Pixel]:
    """The middles of what may be the marker, the likeliest first. Any that the frame's edge cuts is left out."""
    if label.startswith("marker"):
        tags = (corners for number, corners in segmentation.markers(image) if label == f"marker {number}")
        return [(u, v) for u, v in (corners.mean(axis=0).tolist() for corners in tags)]
    hue, saturation, value = np.moveaxis(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2HSV), 2, 0)
    (low, high), slack = HUES[label], _HUE_SLACK_DEG if background else 0
    mask = ((np.arange(256) * 2 - low + slack) % 360 < high - low + 2 * slack)[hue] & (value >= _LEAST_VALUE)
    mask &= saturation >= (_PALE if background else _STRONG)
    if background:
        mask &= np.abs(_chromaticity(image) - _chromaticity(background)).sum(axis=2) > _LEAST_CHANGE
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    found = []
    for contour in cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        inside = left and top and left + width < image.width and top + height < image.height
        area, hull = cv2.contourArea(contour), cv2.moments(cv2.convexHull(contour))
        if inside and _LEAST_SHARE <= area / mask.size <= _MOST_SHARE and area >= _LEAST_SOLIDITY * hull["m00"]:
            middle = hull["m10"] / hull["m00"] + 0.5, hull["m01"] / hull["m00"] + 0.5
            found.append((area * (area / hull["m00"]) ** 8, middle))
    return [middle for _, middle in sorted(found, reverse=True)[:_MOST_CANDIDATES]]


def _chromaticity(image: Image.Image) -> NDArray[np.float32]:
    """Colour without brightness, so that a shadow is no change."""
    colours = np.asarray(image, np.float32) + 8
    return np.asarray(colours / colours.sum(axis=2, keepdims=True), np.float32)


def followed(spots: Points, seen: Sequence[Sequence[Pixel]]) -> dict[int, Pixel]:
    """By the index of each spot, the candidate that went there. The arm, or a hand, may have the marker's colour."""
    moved = {
        index: np.array(new)
        for index, (before, now) in enumerate(zip([[], *seen], seen, strict=False))
        if (new := [at for at in now if all(np.hypot(*np.subtract(at, old)) > _UNMOVED_PX for old in before)])
    }
    best = dict.fromkeys(moved, 0)
    if len(moved) > 4 and any(len(pixels) > 1 for pixels in moved.values()):
        rng, least = np.random.default_rng(0), np.inf
        # RANSAC: the right four give a perspective that puts a candidate on every other spot too.
        for _ in range(1500):
            four = rng.permutation(list(moved))[:4]
            pixels = np.array([moved[index][rng.integers(len(moved[index]))] for index in four], np.float32)
            to_table = cv2.getPerspectiveTransform(pixels, spots[four, :2].astype(np.float32))
            misses = {
                index: np.hypot(*(cv2.perspectiveTransform(each[None], to_table)[0] - spots[index, :2]).T)
                for index, each in moved.items()
            }
            if (cost := sum(min(_FAR_OUT_M, each.min()) for each in misses.values())) < least:
                least, best = cost, {index: int(each.argmin()) for index, each in misses.items()}
    return {index: tuple(moved[index][which].tolist()) for index, which in best.items()}
