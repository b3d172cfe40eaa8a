"""Finding a cup by its edges alone, where its sides have the table's shade. It needs OpenCV.

Cylinders are drawn at random about the size of a rectangle, and then ever nearer to those whose rim, sides and foot
run closest to the frame's edges.
"""

import cv2
import numpy as np

from quackd_mcp.bodies.arm.perception.shape_fit import Fit, Form, Patch
from quackd_mcp.bodies.arm.perception.tabletop import MARGIN, Detection, Tabletop
from quackd_mcp.bodies.arm.perception.view import Array, components, shrunk
from quackd_mcp.common.geometry import Box, upright
from quackd_mcp.rendering.camera_model import Points

_ROUNDS, _DRAWN, _KEPT, _TRIES = 10, 300, 25, 3
_LEAST_RADIUS_M, _LEAST_PX, _ON_EDGE_PX = 0.02, 40, 1.5
# Of the rim, and of the sides and the foot, the share that must lie on an edge. On a pattern, any line does.
_LEAST_RIM, _LEAST_REST, _MOST_EDGES = 0.8, 0.65, 0.25
_RIM, _FOOT = np.linspace(0, 2 * np.pi, 32, endpoint=False), np.linspace(-1.4, 1.4, 14)
_UP = np.linspace(0.1, 0.9, 6)
_TURNS = np.concatenate([_RIM, _FOOT, np.repeat([-1.5, 1.5], len(_UP))])
_LEVELS = np.concatenate([np.ones_like(_RIM), np.zeros_like(_FOOT), _UP, _UP])


def cup_in(table: Tabletop, left: int, top: int, right: int, bottom: int) -> Detection | None:
    """The rectangle is in the view's pixels."""
    if min(right - left, bottom - top) < _LEAST_PX:
        return None
    view, edges = table.view, table.regions.edges & ~table.behind_arm
    distances = cv2.distanceTransform((~edges).astype(np.uint8), cv2.DIST_L2, 3)
    middle, eye = ((left + right) / 2, (top + bottom) / 2), np.array(view.camera.eye)
    radius_m = 0.36 * min(right - left, bottom - top) * view.pixel_m(middle)

    def outlines(cups: Points) -> Points:
        """For rows of (across, down, radius, height): the pixel of the centre, and then metres."""
        rays, radii, heights = view.rays(cups[:, :2]), cups[:, 2:3], cups[:, 3:]
        centres = eye + rays * (view.table_m + heights / 2 - eye[2]) / np.minimum(rays[:, 2:], -0.01)
        turns = np.arctan2(-rays[:, 1:2], -rays[:, :1]) + _TURNS
        x, y = centres[:, :1] + radii * np.cos(turns), centres[:, 1:2] + radii * np.sin(turns)
        return np.stack([x, y, view.table_m + heights * _LEVELS], axis=-1)

    def misses(cups: Points) -> Array:
        pixels = view.pixels(outlines(cups)).astype(np.float32)
        found = cv2.remap(distances, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        inside = ((pixels > (left - 4, top - 4)) & (pixels < (right + 4, bottom + 4))).all(axis=-1)
        return np.where(inside, found, 99)

    random, found = np.random.default_rng(0), []
    for _ in range(_TRIES):
        mean = np.array([*middle, radius_m, 2 * radius_m])
        covariance = np.diag(np.square([0.04 * (right - left), 0.05 * (bottom - top), 0.15 * radius_m, 0.5 * radius_m]))
        for reach_px in np.geomspace(10, 2.5, _ROUNDS):
            cups = np.abs(random.multivariate_normal(mean, covariance, _DRAWN))
            best = cups[np.minimum(misses(cups), reach_px).mean(axis=1).argsort()[:_KEPT]]
            mean, covariance = best.mean(axis=0), 1.5 * np.cov(best.T)
        found.append(best[0])
    on_edge = misses(np.array(found)) < _ON_EDGE_PX
    chosen = int(on_edge.mean(axis=1).argmax())
    points, (*_, radius, height) = outlines(np.array(found))[chosen], found[chosen].tolist()
    rim, rest = (float(part.mean()) for part in np.split(on_edge[chosen], [len(_RIM)]))
    if rim < _LEAST_RIM or rest < _LEAST_REST or radius < _LEAST_RADIUS_M or height < radius / 2:
        return None
    x, y, _ = points[: len(_RIM)].mean(axis=0).tolist()
    box = Box(upright((x, y, view.table_m + height / 2)), (radius, radius, height / 2))
    for window, own in components(view.filled(points[None]) & ~table.behind_arm, 1, MARGIN)[:1]:
        if edges[window][shrunk(own, 2)].mean() < _MOST_EDGES:
            fit = Fit(box, Form.CYLINDER, miss=1, doubt_m=0.004, edges=rim, hidden=0, score=0)
            return Detection(Patch(window, own, table.behind_arm[window]), fit, None)
    return None
