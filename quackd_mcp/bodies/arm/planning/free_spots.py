"""Where on a surface a thing, and the hand that holds it, would have room. It imports numpy."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from quackd_mcp.bodies.arm.planning.contact import pieces
from quackd_mcp.bodies.arm.planning.targets import WALL_M, Target
from quackd_mcp.common.geometry import Box, upright

Spots = NDArray[np.float64]
"""One row for each spot: x and y, or x, y and z."""

_GRID_M = 0.004
# How far from the edge of what it stands on a thing's centre is kept.
_EDGE_M = 0.008
_NEIGHBOURHOOD_M = 0.2


def grid(half_x: float, half_y: float) -> Spots:
    """Points around the origin, which is one of them."""
    across, along = (np.arange(-int(half / _GRID_M), int(half / _GRID_M) + 1) * _GRID_M for half in (half_x, half_y))
    return np.stack(np.meshgrid(across, along), axis=-1).reshape(-1, 2)


def nearest_first(spots: Spots, to: Sequence[float]) -> Spots:
    return spots[np.argsort(np.linalg.norm(spots - to[:2], axis=1), kind="stable")]


def spots_on(target: Target, packed: bool = False) -> Spots:
    """From its middle outwards or, if `packed`, in rows from the side nearest the arm, which leaves the most room."""
    level = upright(target.box.centre, target.box.frame.yaw)
    inset_m = _EDGE_M + target.error_m + WALL_M * target.hollow
    half = [max(0.0, target.box.reach(axis) - inset_m) for axis in (level.x, level.y)]
    own, axes = grid(*half), np.array([level.x[:2], level.y[:2]])
    if target.round:
        own = own[np.linalg.norm(own, axis=1) <= half[0]]
    if not packed:
        return np.asarray(nearest_first(own, (0, 0)) @ axes + level.origin[:2])
    outwards = own * np.copysign(1, axes @ level.origin[:2])
    return np.asarray(own[np.lexsort(outwards.T[:: 1 if half[1] >= half[0] else -1])] @ axes + level.origin[:2])


def clearance(boxes: Iterable[Box], spots: Spots, things: Iterable[Target], above_m: float) -> NDArray[np.float64]:
    """With `boxes` shifted to each spot, their least gap to whatever stands higher than `above_m`, less its error."""
    least, boxes = np.full(len(spots), np.inf), list(boxes)
    for thing in things:
        away_m = np.linalg.norm(spots[:, :2] - thing.box.centre[:2], axis=1).min(initial=np.inf)
        if thing.flat or away_m > _NEIGHBOURHOOD_M + max(thing.box.half):
            continue
        for piece in (piece for piece in pieces(thing) if piece.top > above_m):
            for box in boxes:
                least = np.minimum(least, _gaps(box, spots, piece) - thing.error_m)
    return least


def _gaps(box: Box, spots: Spots, other: Box) -> NDArray[np.float64]:
    """`Box.gap_to`, for many places at once."""
    sides = np.array([*box.frame[1:], *other.frame[1:]])
    reach = np.abs(sides @ sides.T) @ (*box.half, *other.half)
    return np.asarray((np.abs((spots + np.subtract(box.centre, other.centre)) @ sides.T) - reach).max(axis=1))
