"""Timing along a path, so that no joint passes the top speed, or gains it in less than `RISE_S`."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from quackd_mcp.bodies.arm.control.blending import BLEND_DEG, blended, heading, part_way
from quackd_mcp.bodies.arm.models.joints import Pose

RISE_S = 0.2
# On a path that bends, speeding up and turning are at right angles, and each may use this share of the acceleration.
_SHARE = math.sqrt(0.5)
# A turn at a single point has to be made between two goals, which are about this far apart.
_TURN_S = 0.016
# The arm stops at a point where the path turns by more than this many radians.
_SHARP = 0.5
_FITTINGS, _FITTED = 20, 1e-3


class PathSection(NamedTuple):
    """Part of a path. It takes `duration_s` if that can be done at `speed`, and otherwise runs at `speed`."""

    poses: Sequence[Pose]
    speed: float
    duration_s: float = 0
    cruise: float = math.inf
    """A cap on the speed that leaves the acceleration as it is."""


class _Leg(NamedTuple):
    """Speed rises from `entry` to `peak`, holds, and falls to `exit`. Distances are Euclidean, in joint space."""

    length: float
    entry: float
    peak: float
    exit: float
    acceleration: float

    @property
    def duration_s(self) -> float:
        lost = ((self.peak - self.entry) ** 2 + (self.peak - self.exit) ** 2) / (2 * self.acceleration)
        return (self.length + lost) / self.peak

    def covered(self, time_s: float) -> float:
        rising_s = min(time_s, (self.peak - self.entry) / self.acceleration)
        falling_s = max(0.0, time_s - self.duration_s + (self.peak - self.exit) / self.acceleration)
        gained = (self.entry - self.peak) * rising_s + self.acceleration * (rising_s**2 - falling_s**2) / 2
        return self.peak * time_s + gained


def furthest(one: Pose, other: Pose) -> float:
    """How far apart two poses are, in the joint that differs most."""
    return max(abs(a - b) for a, b in zip(one, other, strict=True))


def length(poses: Sequence[Pose]) -> float:
    """Degrees along the path, counting on each leg the joint that goes furthest."""
    return sum(furthest(*leg) for leg in pairwise(poses))


class Trajectory:
    """One motion through `sections`, with its corners rounded. `poses` is the path that it really follows."""

    def __init__(self, sections: Sequence[PathSection], blend_deg: float = BLEND_DEG) -> None:
        self.poses, ends = blended([section.poses for section in sections], blend_deg)
        self._end = sections[-1].poses[-1]
        self._spans = [range(*span) for span in pairwise([0, *ends])]
        self._cruises = [section.cruise for section, span in zip(sections, self._spans, strict=True) for _ in span]
        self._lengths = [math.dist(*leg) for leg in pairwise(self.poses)]
        headings = [heading(*leg) for leg in pairwise(self.poses)]
        self._shares = [max(map(abs, each)) for each in headings]
        """For each leg, the fastest joint's share of the speed along it."""
        self._turns = [math.dist(*pair) for pair in pairwise(headings)]

        speeds, self._legs = self._fitted(sections)
        spare = [math.sqrt(section.speed / speed) for section, speed in zip(sections, speeds, strict=True)]
        self.headroom = min(spare)
        """How many times faster it could be played within the limits."""
        times = []
        for section, span, most in zip(sections, self._spans, spare, strict=True):
            fitted = [self._legs[leg].duration_s for leg in span]
            # This takes up the little by which the fitted speed misses the duration.
            scale = max(section.duration_s / sum(fitted), 1 / most) if fitted else 1
            times += [seconds * scale for seconds in fitted]
        self._marks = [0.0, *accumulate(times)]
        self.duration_s = self._marks[-1] if times else sum(section.duration_s for section in sections)
        self.ends_s = [self._marks[end] if times else self.duration_s for end in ends]
        """When each section ends."""

    def at(self, time_s: float) -> Pose:
        leg = bisect_right(self._marks, max(time_s, 0)) - 1
        if leg == len(self._legs):
            return self._end
        part = (max(time_s, 0) - self._marks[leg]) / (self._marks[leg + 1] - self._marks[leg])
        timing = self._legs[leg]
        return part_way(self.poses[leg], self.poses[leg + 1], timing.covered(part * timing.duration_s) / timing.length)

    def after(self, time_s: float) -> list[Pose]:
        """The poses that are still to come."""
        return self.poses[bisect_right(self._marks, time_s) :]

    def _fitted(self, sections: Sequence[PathSection]) -> tuple[list[float], list[_Leg]]:
        """The speed at which each section takes its duration. Neighbours share a speed, so they are found together."""
        speeds = [section.speed for section in sections]
        legs = self._timed(speeds)
        for _ in range(_FITTINGS):
            better = [
                min(section.speed, speed * sum(legs[i].duration_s for i in span) / section.duration_s)
                if section.duration_s and span
                else speed
                for section, span, speed in zip(sections, self._spans, speeds, strict=True)
            ]
            if all(abs(new / old - 1) < _FITTED for new, old in zip(better, speeds, strict=True)):
                break
            speeds, legs = better, self._timed(better)
        return speeds, legs

    def _timed(self, speeds: Sequence[float]) -> list[_Leg]:
        """The quickest timing: each point's speed is cut to what its turn allows, then to what its neighbours do."""
        allowed = [speed for speed, span in zip(speeds, self._spans, strict=True) for _ in span]
        lengths = self._lengths
        tops = [
            min(speed, cruise) / share
            for speed, cruise, share in zip(allowed, self._cruises, self._shares, strict=True)
        ]
        gains = (
            [allowed[0] / self._shares[0] / RISE_S]
            if len(tops) == 1
            else [_SHARE * speed / RISE_S for speed in allowed]
        )
        at = [0.0] * (len(tops) + 1)
        for point, turn in enumerate(self._turns, 1):
            if turn <= _SHARP:
                sideways = min(gains[point - 1 : point + 1]) / max(turn, 1e-9)
                bend = math.sqrt(sideways * (lengths[point - 1] + lengths[point]) / 2)
                reached = math.sqrt(at[point - 1] ** 2 + 2 * gains[point - 1] * lengths[point - 1])
                at[point] = min(tops[point - 1], tops[point], sideways * _TURN_S, bend, reached)
        for point in reversed(range(len(tops))):
            at[point] = min(at[point], math.sqrt(at[point + 1] ** 2 + 2 * gains[point] * lengths[point]))
        return [
            _Leg(distance, entry, min(top, math.sqrt(gain * distance + (entry**2 + exit_**2) / 2)), exit_, gain)
            for distance, top, gain, (entry, exit_) in zip(lengths, tops, gains, pairwise(at), strict=True)
        ]
