"""Completing a pale thing on a pale table, whose lit top stands out while its sides do not. It needs OpenCV.

An edge that is lost in the noise at each pixel can still be seen along a whole outline. So the top is let down to the
table from each height in turn, and the height is kept whose outline runs along an edge.
"""

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception.background import Background
from quackd_mcp.bodies.arm.perception.shape_fit import Patch
from quackd_mcp.bodies.arm.perception.view import Mask, View

_HEIGHTS_M = np.concatenate([np.arange(0.004, 0.03, 0.001), np.arange(0.03, 0.12, 0.002)])
_STRETCHES, _SAMPLES = 12, 7
# A step in brightness of this share counts in full, where the table's noise allows.
_STEP, _LEAST_SCORE = 0.025, 0.6
# A side that is darker than this would have been found as a face.
_DARKEST_SIDE = -0.22


def with_sides(view: View, background: Background, top: Patch) -> Mask | None:
    """The whole thing, as a mask of the frame. None if nothing shows below the top."""
    corners = (top.hull + top.corner).astype(float)
    rays, eye = view.rays(corners), np.array(view.camera.eye)
    heights = _HEIGHTS_M[: np.searchsorted(_HEIGHTS_M, (eye[2] - view.table_m) / 2)]
    feet = eye + rays * ((eye[2] - view.table_m - heights)[:, None] / np.maximum(-rays[:, 2], 0.01))[..., None]
    feet[..., 2] = view.table_m
    lowered = view.pixels(feet)
    down = (lowered[0] - corners).mean(axis=0)
    sideways = corners @ (down[1], -down[0])
    first, last = int(sideways.argmin()), int(sideways.argmax())
    one, other = ((a + np.arange((b - a) % len(corners) + 1)) % len(corners) for a, b in ((first, last), (last, first)))
    lower = max(one, other, key=lambda chain: (corners[chain] @ down).mean())

    shares = (np.arange(_STRETCHES * _SAMPLES) + 0.5) / (_STRETCHES * _SAMPLES)
    outlines, samples = [], []
    for foot in lowered:
        outlines.append(np.concatenate([corners[lower[:1]], foot[lower], corners[lower[-1:]]]))
        along = np.append(0, np.cumsum(np.hypot(*np.diff(outlines[-1], axis=0).T)))
        samples.append(np.interp(shares * along[-1], along, outlines[-1] @ (1, 1j)))
    points = np.array(samples)
    across = 1j * np.exp(1j * np.angle(np.gradient(points, axis=1)))
    sides = [(points + offset * across).astype(np.complex64) for offset in (-1.5, 1.5)]
    inner, outer = (cv2.remap(background.contrast, at.real.copy(), at.imag.copy(), cv2.INTER_LINEAR) for at in sides)
    steps = np.abs((inner - outer)[..., 0].reshape(len(points), _STRETCHES, _SAMPLES).mean(axis=2))
    scores = np.minimum(steps / max(_STEP, 2 * float(background.spread[0])), 1).mean(axis=1)
    # Within the blur of the top's own edge, every outline runs along one.
    scores[np.linalg.norm(lowered - corners, axis=2).mean(axis=1) < 3.5] = 0
    if scores.max() < max(_LEAST_SCORE, np.median(scores) + 0.15):
        return None
    # A shadow beyond the foot can have an outline as good, so the first peak is taken.
    start = int(np.argmax(scores >= 0.85 * scores.max()))
    best = start + int(scores[start : start + 3].argmax())
    whole, own = np.zeros(view.shape, np.uint8), np.zeros(view.shape, bool)
    cv2.fillConvexPoly(whole, cv2.convexHull(np.rint(np.concatenate([corners, outlines[best]])).astype(np.int32)), (1,))
    own[top.window] = top.mask
    added = background.contrast[whole.view(bool) & ~own]
    like_a_side = len(added) and np.median(added[:, 0]) > _DARKEST_SIDE and np.abs(added[:, 1:]).mean() < 0.05
    return whole.view(bool) if like_a_side else None
