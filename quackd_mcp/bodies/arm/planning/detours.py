"""Ways round what blocks a direct move. A fixed family is tried, the shortest first."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise, product
from typing import TYPE_CHECKING

from quackd_mcp.bodies.arm.models.joints import GRIPPER, PAN, ROLL, Angles
from quackd_mcp.common.geometry import Z, shifted
from quackd_mcp.common.numbers import clamp

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.planning.planner import Path, Planner

_STEPS_UP_M, _ARCS_M, _BACK_M, _ASIDE_M = (0.04, 0.09), (0.04, 0.09), 0.06, 0.004
# Shoulder, elbow and wrist in degrees: the hand as high as it goes, and drawn in above the base.
_HIGH_DEG = ((-15, -45, 20), (-70, 0, 60))

_Poses = tuple[tuple[float, ...], ...]


def way_round(
    planner: "Planner", start: Angles, end: Angles, clear: Callable[[Sequence[Angles]], bool]
) -> "Path | None":
    """Straight out from `start`, across by way of higher poses, and straight in to `end`."""
    start, end = tuple(start), tuple(end)
    piece_is_clear = cache(clear)
    ways = product(_exits(planner, start), _crossings(planner, start, end), _exits(planner, end))
    for out, across, back in sorted(ways, key=lambda way: _length([*way[0], *way[1], *way[2][::-1]])):
        pieces = [out, back[::-1], *pairwise([out[-1], *across, back[-1]])]
        path: Path = [*out, *across, *back[::-1]]
        if all(piece_is_clear(piece) for piece in pieces if len(piece) > 1) and clear(path):
            return path
    return None


def _length(path: Sequence[Angles]) -> float:
    return sum(math.dist(one[:GRIPPER], other[:GRIPPER]) for one, other in pairwise(path))


def _exits(planner: "Planner", pose: Angles) -> list[_Poses]:
    """No step at all, up, back along the fingers, and up after the fixed finger has left what it touches."""
    hand, nowhere = planner.model.hand_frame(pose), (0, 0, 0)
    lines = [planner.straight_by(pose, shifted(nowhere, Z, up)) for up in _STEPS_UP_M]
    lines.append(planner.straight_by(pose, shifted(nowhere, hand.x, -_BACK_M)))
    aside = None if planner.world.held else planner.straight_by(pose, shifted(nowhere, hand.z, -_ASIDE_M))
    if aside and (up := planner.straight_by(aside[-1], shifted(nowhere, Z, _STEPS_UP_M[0]))):
        lines.append(aside + up[1:])
    return [tuple(map(tuple, line)) for line in ([pose], *lines) if line]


def _crossings(planner: "Planner", start: Angles, end: Angles) -> list[_Poses]:
    middle = tuple((a + b) / 2 for a, b in zip(start, end, strict=True))
    arcs = (planner.straight_by(middle, (0, 0, up)) for up in _ARCS_M)
    ways: list[_Poses] = [(), *((tuple(arc[-1]),) for arc in arcs if arc)]
    for bends in (planner.model.home_deg[PAN + 1 : ROLL], *_HIGH_DEG):
        one, other = ((pose[PAN], *map(math.radians, bends), *pose[ROLL:]) for pose in (start, end))
        ways += [(one,), (other,), (one, other)]
    return [
        tuple(tuple(clamp(angle, *ends) for angle, ends in zip(pose, planner.limits, strict=True)) for pose in way)
        for way in ways
    ]
