"""Coloured patches and ArUco markers in a frame. It needs OpenCV."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from quackd_mcp.bodies.arm.perception.labels import HUES
from quackd_mcp.rendering.camera_model import Points

Mask = NDArray[np.bool_]

# Out of 255. Bare wood and skin are paler than the first figure, and hue is noise below the second.
_LEAST_SATURATION, _LEAST_VALUE = 120, 45
_LEAST_SHARE = 1 / 6000


@dataclass(frozen=True)
class Patch:
    colour: str
    mask: Mask
    outline: Points
    """The corners of its convex hull."""

    @property
    def convex(self) -> bool:
        """A box's outline is, unless something stands in front of it."""
        return bool(self.mask.sum() >= 0.97 * cv2.contourArea(self.outline.astype(np.float32)))

    @property
    def centre(self) -> tuple[float, float]:
        moments = cv2.moments(self.outline.astype(np.float32))
        return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def patches(image: Image, ignored: Mask | None = None) -> list[Patch]:
    """Each connected patch of one strong colour. Those that the frame's edge cuts are left out."""
    hue, saturation, value = map(np.asarray, cv2.split(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2HSV)))
    strong = (saturation >= _LEAST_SATURATION) & (value >= _LEAST_VALUE)
    if ignored is not None:
        strong &= ~ignored
    found = []
    for colour, (low, high) in HUES.items():
        within = (np.arange(256) * 2 - low) % 360 < high - low
        # Opening wipes out the fringe where two colours meet.
        mask = cv2.morphologyEx(
            (np.take(within, hue.astype(np.uint8)) & strong).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
        )
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(contour)
            inside = left and top and left + width < image.width and top + height < image.height
            if inside and cv2.contourArea(contour) >= hue.size * _LEAST_SHARE:
                own = np.logical_and(mask, cv2.drawContours(np.zeros_like(mask), [contour], 0, (1,), cv2.FILLED))
                found.append(Patch(colour, own, np.asarray(cv2.convexHull(contour), float).reshape(-1, 2) + 0.5))
    return found


def markers(image: Image) -> list[tuple[int, Points]]:
    """Each marker of the dictionary 4X4_50: its id, and its four corners."""
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), settings)
    found: Any = detector.detectMarkers(np.asarray(image.convert("L")))
    corners, ids = found[0], () if found[1] is None else np.ravel(found[1]).tolist()
    return [(number, np.reshape(square, (4, 2)) + 0.5) for number, square in zip(ids, corners, strict=True)]


def filled(size: tuple[int, int], shapes: list[Points]) -> Mask:
    """The convex hull of each set of pixels."""
    mask = np.zeros(size[::-1], np.uint8)
    for pixels in shapes:
        cv2.fillConvexPoly(mask, cv2.convexHull(np.clip(pixels, -9999, 9999).astype(np.int32)), (1,))
    return mask > 0


def grown(mask: Mask, pixels: int) -> Mask:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0
