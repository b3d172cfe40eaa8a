"""The path check. It imports MuJoCo, so it is loaded in the background.

Each pair of things that could meet is followed along the path by itself. How fast two links can close on each other is
bounded by the joints between them, so after measuring their gap the check can skip as far as it would take to close it.
Nothing is missed between samples, and pairs that are far apart cost almost nothing.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, count, product

import mujoco
import numpy as np

from quackd_mcp.bodies.arm.backends.sim.model import arm_bodies, box_geom
from quackd_mcp.bodies.arm.models.geometry import BASE, HAND, LINKS, Angles, Box, between, dot
from quackd_mcp.bodies.arm.planning.obstacles import HELD, HELD_NEARER_M, TABLE, Hit, Surroundings

# A folded arm has very little room between its own links.
_SELF_MARGIN_M = 0.001
# Between two samples that both keep that margin and are this far apart, there can be no contact.
_STRIDE_M = 0.001
# How much deeper a real arm's overlap may seem to get on its way out of its fold. Five degrees move the hand this far.
_UNFOLDING_M = 0.01
# A gap that shrinks by less than this has only been rounded differently.
_SAME_M = 0.0001
# Further than this beyond the margin, a lower bound on a gap will do.
_NEAR_M = 0.004
_FAR_M = 1.0
_FIXED = -1

Sample = tuple[float, float]
"""How far a pair can have closed since the start, and its gap there."""


@dataclass(frozen=True)
class _Part:
    name: str
    link: int
    outer: int
    """The geom that encloses all of `geoms`."""
    geoms: Sequence[int]
    levers: Sequence[float] = ()
    """The most that any point of it moves for a radian of each joint."""


@dataclass(frozen=True)
class _Pair:
    moving: _Part
    other: _Part
    margin_m: float
    keep_out: bool = False

    @property
    def within_the_arm(self) -> bool:
        return self.other.link != _FIXED and self.moving.name != HELD

    @property
    def levers(self) -> list[float]:
        # Joints before both parts move them together, and the pan joint moves nothing towards the table.
        first = 1 if self.other.name == TABLE else self.other.link + 1
        return [lever if joint >= first else 0 for joint, lever in enumerate(self.moving.levers)]


def _levers(link: int, boxes: Sequence[Box]) -> list[float]:
    corners = [corner for box in boxes for corner in box.corners()]
    levers = [0.0] * len(LINKS)
    levers[link] = max(math.sqrt(dot(corner, corner) - dot(corner, LINKS[link].axis) ** 2) for corner in corners)
    radius = max(math.hypot(*corner) for corner in corners)
    for joint in reversed(range(link)):
        levers[joint] = radius = radius + math.hypot(*LINKS[joint + 1].origin)
    return levers


def _enclosing(boxes: Sequence[Box]) -> Box:
    x, y, z = zip(*(corner for box in boxes for corner in box.corners()), strict=True)
    return between((min(x), min(y), min(z)), (max(x), max(y), max(z)))


class _Checker:
    def __init__(self, around: Surroundings) -> None:
        # MuJoCo numbers geoms body by body, so the parts are made in that order.
        self._xml = [f'<geom type="plane" size="1 1 1" pos="0 0 {around.table_m}"/>', *[""] * len(LINKS)]
        self._ids = count(1)
        table, base = _Part(TABLE, _FIXED, 0, [0]), self._part("the base", _FIXED, BASE)
        obstacles = [(self._part(each.name, _FIXED, [each.box]), each.margin_m) for each in around.obstacles]
        parts = []
        for index, link in enumerate(LINKS):
            parts.append(self._part(link.name, index, link.boxes))
            if index == HAND and around.held:
                parts.append(self._part(HELD, index, [around.held]))

        self.pairs: list[_Pair] = []
        for part in parts:
            nearer = HELD_NEARER_M if part.name == HELD else 0
            self.pairs += [_Pair(part, obstacle, margin - nearer, True) for obstacle, margin in obstacles]
            if part.link > 0:
                self.pairs += [_Pair(part, table, around.table_margin_m - nearer), _Pair(part, base, _SELF_MARGIN_M)]
        # Neighbouring links are built to clear each other over their whole travel, and so are the wrist and the jaw.
        apart = ((near, far) for near, far in combinations(parts, 2) if near.link + 1 < min(far.link, HAND))
        self.pairs += [_Pair(far, near, _SELF_MARGIN_M) for near, far in apart]
        self.levers = np.array([pair.levers for pair in self.pairs]).T
        self.model = mujoco.MjModel.from_xml_string(
            '<mujoco><size memory="256K"/><default><geom contype="0" conaffinity="0"/></default>'
            f"<worldbody>{self._xml[0]}{arm_bodies(self._xml[1:])}</worldbody></mujoco>"
        )

    def _part(self, name: str, link: int, boxes: Sequence[Box]) -> _Part:
        shapes = [_enclosing(boxes), *boxes]
        self._xml[link + 1] += "".join(box_geom(box, "") for box in shapes)
        outer, *geoms = (next(self._ids) for _ in shapes)
        return _Part(name, link, outer, geoms, _levers(link, boxes) if link != _FIXED else ())


_checker = lru_cache(maxsize=8)(_Checker)


class _Sweep:
    """One path. It has its own MuJoCo data, so that any number of threads may check at once."""

    def __init__(self, checker: _Checker, path: Sequence[Angles]) -> None:
        self._model, self._data = checker.model, mujoco.MjData(checker.model)
        self._poses = np.array(path)
        self._legs = np.diff(self._poses, axis=0)
        closing = np.cumsum(np.abs(self._legs) @ checker.levers, axis=0)
        self.marks: list[list[float]] = np.vstack([np.zeros(len(checker.pairs)), closing]).T.tolist()
        """For each pair, how far it can have closed by each pose."""

    def samples(self, pair: _Pair, marks: Sequence[float]) -> Iterator[Sample]:
        model, data, qpos, distance = self._model, self._data, self._data.qpos, mujoco.mj_geomDistance
        geoms = list(product(pair.moving.geoms, pair.other.geoms))
        earliest_touch = [0.0] * len(geoms)
        near, closed = pair.margin_m + _NEAR_M, 0.0
        while True:
            leg, part = _place(marks, closed)
            qpos[:] = self._poses[leg] + self._legs[leg] * part
            mujoco.mj_kinematics(model, data)
            gap = distance(model, data, pair.moving.outer, pair.other.outer, _FAR_M, None)
            if gap < near + 3 * _NEAR_M:
                for index, (one, other) in enumerate(geoms):
                    if earliest_touch[index] - closed < near:
                        earliest_touch[index] = closed + distance(model, data, one, other, _FAR_M, None)
                gap = min(earliest_touch) - closed
            yield closed, gap
            if closed >= marks[-1] or closed + gap - pair.margin_m > marks[-1]:
                return
            closed = min(marks[-1], closed + max(gap - pair.margin_m, 0) + _STRIDE_M)

    def along(self, marks: Sequence[float], closed: float) -> float:
        leg, part = _place(marks, closed)
        lengths = np.abs(self._legs).max(axis=1)
        return float((lengths[:leg].sum() + lengths[leg] * part) / lengths.sum())


def _place(marks: Sequence[float], closed: float) -> tuple[int, float]:
    """The leg of the path, and the share of it, by which a pair can have closed this far."""
    leg = min(bisect_right(marks, closed), len(marks) - 1) - 1
    span = marks[leg + 1] - marks[leg]
    return leg, (closed - marks[leg]) / span if span else 1.0


def _closing_in(samples: Iterable[Sample], margin_m: float, give_m: float) -> Iterator[tuple[float, bool]]:
    """Where a pair is inside its margin and nearer than it has been, and whether it has been inside all along.

    It may be up to `give_m` nearer on the way, if it ends no nearer than it began.
    """
    widest, first = -math.inf, None
    for closed, gap in samples:
        if gap < min(margin_m, widest - _SAME_M) - give_m:
            yield closed, widest < margin_m
        widest, first = max(widest, gap), gap if first is None else first
    if first is not None and gap < min(margin_m, first - _SAME_M):
        yield closed, first < margin_m


def crowded(pose: Angles, around: Surroundings) -> bool:
    """Whether anything is inside its margin at this pose."""
    return any(gap < pair.margin_m for pair, gap in _gaps(pose, _checker(around)))


def _gaps(pose: Angles, checker: _Checker) -> Iterator[tuple[_Pair, float]]:
    sweep = _Sweep(checker, [pose, pose])
    return ((pair, next(sweep.samples(pair, (0, 0)))[1]) for pair in checker.pairs)


def first_hit(path: Sequence[Angles], around: Surroundings, *, proven_end: bool = False) -> Hit | None:
    """The first thing that straight legs through `path` would come too near.

    `proven_end` says that the real arm has stood at the last pose. The way in is then allowed if the way out would be.
    That excuses the table and the arm itself, but never an obstacle, nor what is held, which was not there then.
    """
    checker = _checker(around)
    sweep, hits = _Sweep(checker, path), []
    ends = [] if around.exact else [path[0], path[-1]] if proven_end else [path[0]]
    folded = any(pair.within_the_arm and gap < 0 for end in ends for pair, gap in _gaps(end, checker))
    for pair, marks in zip(checker.pairs, sweep.marks, strict=True):
        if not marks[-1]:
            continue
        give_m = _UNFOLDING_M if folded and pair.within_the_arm else 0
        faults = _closing_in(sweep.samples(pair, marks), pair.margin_m, give_m)
        if proven_end and not pair.keep_out and pair.moving.name != HELD:
            backwards = dict(_closing_in(reversed(list(sweep.samples(pair, marks))), pair.margin_m, give_m))
            faults = iter([fault for fault in faults if fault[0] in backwards])
        if fault := next(faults, None):
            other = pair.other.name if pair.other.link == _FIXED else f"the {pair.other.name}"
            hits.append(Hit(pair.moving.name, other, pair.margin_m, sweep.along(marks, fault[0]), fault[1]))
    return min(hits, key=lambda hit: hit.along, default=None)
