"""ArUco markers in a frame. It needs OpenCV."""

from typing import Any

import cv2
import numpy as np
from PIL.Image import Image

from quackd_mcp.rendering.camera_model import Points


def markers(image: Image) -> list[tuple[int, Points]]:
    """Each marker of the dictionary 4X4_50: its id, and its four corners."""
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), settings)
    found: Any = detector.detectMarkers(np.asarray(image.convert("L")))
    corners, ids = found[0], () if found[1] is None else np.ravel(found[1]).tolist()
    return [(number, np.reshape(square, (4, 2)) + 0.5) for number, square in zip(ids, corners, strict=True)]
