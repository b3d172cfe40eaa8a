"""Timing along a path: speed rises, holds and falls, and no joint passes the top speed."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import sqrt

from quackd_mcp.bodies.arm.models.joints import Pose, clamp

RISE_S = 0.2


def _gap(one: Pose, other: Pose) -> float:
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


def length(poses: Sequence[Pose]) -> float:
    """Degrees along the path, counting on each leg the joint that goes furthest."""
    return sum(_gap(*leg) for leg in pairwise(poses))


def shortest_s(distance: float, speed: float) -> float:
    cruise_s = distance / speed
    return cruise_s + RISE_S if cruise_s >= RISE_S else 2 * sqrt(cruise_s * RISE_S)


class Trajectory:
    """Straight legs through `poses` in `duration_s`, which is stretched if `speed` cannot make it."""

    def __init__(self, poses: Sequence[Pose], duration_s: float, speed: float) -> None:
        self._poses = poses
        self._marks = [0.0, *accumulate(_gap(*leg) for leg in pairwise(poses))]
        self.duration_s = max(duration_s, shortest_s(self._marks[-1], speed))

    def at(self, time_s: float) -> Pose:
        if time_s >= self.duration_s:
            return self._poses[-1]
        along = self._marks[-1] * self._fraction(time_s)
        leg = bisect_right(self._marks, along)
        if leg == len(self._marks):
            return self._poses[-1]
        part = (along - self._marks[leg - 1]) / (self._marks[leg] - self._marks[leg - 1])
        return tuple(a + (b - a) * part for a, b in zip(self._poses[leg - 1], self._poses[leg], strict=True))

    def _fraction(self, time_s: float) -> float:
        rise_s = min(RISE_S, self.duration_s / 2)
        cruise_s = self.duration_s - rise_s
        rising, falling = min(time_s, rise_s), max(0.0, time_s - cruise_s)
        covered = (rising**2 - falling**2) / (2 * rise_s) + time_s - rising
        return clamp(covered / cruise_s, 0, 1)
