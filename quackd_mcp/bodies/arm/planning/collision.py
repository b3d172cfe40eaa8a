"""The path check. It imports MuJoCo, so it is loaded in the background.

Each pair of things that could meet is followed along the path by itself. How fast two links can close on each other is
bounded by the joints between them, so after measuring their gap the check can skip as far as it would take to close it.
Nothing is missed between samples, and pairs that are far apart cost almost nothing.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, combinations, product
from typing import Any

import mujoco
import numpy as np

from quackd_mcp.bodies.arm.models.arm_model import Link
from quackd_mcp.bodies.arm.models.joints import HAND, Angles
from quackd_mcp.bodies.arm.planning.obstacles import (
    HELD,
    HELD_NEARER_M,
    SAG_FROM_M,
    SAG_PER_M,
    TABLE,
    Collision,
    CollisionWorld,
    Obstacle,
)
from quackd_mcp.common.geometry import Box, dot, enclosing

# The margin between the arm's own links is small, because a folded arm has very little room.
_SELF_MARGIN_M = 0.001
# The shortest step along a path. Two samples this close that both keep the margin have no contact between them.
_STRIDE_M = 0.001
# A folded real arm's links overlap in the model, and may overlap this much more as it unfolds: a zero error of 5 deg.
_UNFOLDING_M = 0.01
# A gap that shrinks by less than this has only been rounded differently.
_SAME_M = 0.0001
# Further than this beyond the margin, a lower bound on a gap will do.
_NEAR_M = 0.004
_FAR_M = 1.0
_FIXED = -1
_ROUND = {"cylinder": mujoco.mjtGeom.mjGEOM_CYLINDER, "sphere": mujoco.mjtGeom.mjGEOM_SPHERE}

Sample = tuple[float, float]
"""How far a pair can have closed since the start, and its gap there."""


@dataclass(frozen=True)
class _Part:
    name: str
    link: int
    outer: Any
    """The `MjsGeom` that encloses all of `geoms`."""
    geoms: Sequence[Any]
    levers: Sequence[float] = ()
    """The most that any point of it moves for a radian of each joint."""


@dataclass(frozen=True)
class _Pair:
    moving: _Part
    other: _Part
    margin_m: float
    obstacle: Obstacle | None = None
    sag_m: float | None = None
    """For the table: the room that is added at any reach, if the arm is taken to sag."""

    @property
    def within_the_arm(self) -> bool:
        return self.other.link != _FIXED and self.moving.name != HELD

    @property
    def levers(self) -> list[float]:
        # Joints before both parts move them together, and the pan joint moves nothing towards the table.
        first = 1 if self.other.name == TABLE else self.other.link + 1
        return [lever if joint >= first else 0 for joint, lever in enumerate(self.moving.levers)]


def _levers(links: Sequence[Link], link: int, boxes: Sequence[Box]) -> list[float]:
    corners = [corner for box in boxes for corner in box.corners()]
    levers = [0.0] * len(links)
    levers[link] = max(math.sqrt(dot(corner, corner) - dot(corner, links[link].axis) ** 2) for corner in corners)
    radius = max(math.hypot(*corner) for corner in corners)
    for joint in reversed(range(link)):
        levers[joint] = radius = radius + math.hypot(*links[joint + 1].origin)
    return levers


class _Checker:
    def __init__(self, world: CollisionWorld) -> None:
        self._links = world.model.links
        # Kept, because the parts' geoms belong to it.
        self._spec = spec = mujoco.MjSpec.from_string(world.model.mjcf)
        self._bodies = [*(spec.body(link.name) for link in self._links), spec.body("base")]
        plane = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(1, 1, 1), pos=(0, 0, world.table_m))
        table, base = _Part(TABLE, _FIXED, plane, [plane]), self._part("the base", _FIXED, world.model.base)
        obstacles = [(self._obstacle(each), each) for each in world.obstacles]
        parts = []
        for index, link in enumerate(self._links):
            parts.append(self._part(link.name, index, link.boxes))
            if index == HAND and world.held:
                parts.append(self._part(HELD, index, [world.held, *world.held_parts]))

        self.pairs: list[_Pair] = []
        for part in parts:
            nearer = HELD_NEARER_M if part.name == HELD else 0
            self.pairs += [
                _Pair(part, fixed, each.margin_m - nearer, each)
                for fixed, each in obstacles
                if each.touched_from is None or part.link < each.touched_from
            ]
            if part.link > 0:
                over_table = _Pair(part, table, world.table_margin_m - nearer, sag_m=nearer if world.sagging else None)
                self.pairs += [over_table, _Pair(part, base, _SELF_MARGIN_M)]
        # Neighbouring links are built to clear each other over their whole travel, and so are the wrist and the jaw.
        apart = ((near, far) for near, far in combinations(parts, 2) if near.link + 1 < min(far.link, HAND))
        self.pairs += [_Pair(far, near, _SELF_MARGIN_M) for near, far in apart]
        self.levers = np.array([pair.levers for pair in self.pairs]).T
        spec.memory = 256 * 1024
        self.model = spec.compile()

    def _obstacle(self, obstacle: Obstacle) -> _Part:
        part, (x, _, z) = self._part(obstacle.name, _FIXED, obstacle.pieces or [obstacle.box]), obstacle.box.half
        if obstacle.shape != "box":
            part.geoms[0].type, part.geoms[0].size = _ROUND[obstacle.shape], (x, z, 0)
        return part

    def _part(self, name: str, link: int, boxes: Sequence[Box]) -> _Part:
        add = partial(self._bodies[link].add_geom, type=mujoco.mjtGeom.mjGEOM_BOX, contype=0, conaffinity=0)
        shapes = [enclosing(boxes), *boxes]
        outer, *geoms = (add(pos=frame.origin, xyaxes=frame.x + frame.y, size=half) for frame, half in shapes)
        return _Part(name, link, outer, geoms, _levers(self._links, link, boxes) if link != _FIXED else ())


_checker = lru_cache(maxsize=16)(_Checker)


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
        geoms = [(one.id, other.id) for one, other in product(pair.moving.geoms, pair.other.geoms)]
        outers = pair.moving.outer.id, pair.other.outer.id
        earliest_touch = [0.0] * len(geoms)
        near, closed = pair.margin_m + _NEAR_M, 0.0
        while True:
            leg, part = _place(marks, closed)
            qpos[:] = self._poses[leg] + self._legs[leg] * part
            mujoco.mj_kinematics(model, data)
            gap = distance(model, data, *outers, _FAR_M, None)
            sag_m = 0.0
            if pair.sag_m is not None:
                x, y, _ = data.geom_xpos[outers[0]]
                sag_m = pair.sag_m + SAG_PER_M * max(0, math.hypot(x, y) - SAG_FROM_M)
            if gap - sag_m < near + 3 * _NEAR_M:
                for index, (one, other) in enumerate(geoms):
                    if earliest_touch[index] - closed - sag_m < near:
                        earliest_touch[index] = closed + distance(model, data, one, other, _FAR_M, None)
                gap = min(earliest_touch) - closed
            gap -= sag_m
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


def in_collision(pose: Angles, world: CollisionWorld) -> bool:
    """Whether anything is inside its margin at this pose."""
    return any(gap < pair.margin_m for pair, gap in _gaps(pose, _checker(world)))


def _gaps(pose: Angles, checker: _Checker) -> Iterator[tuple[_Pair, float]]:
    sweep = _Sweep(checker, [pose, pose])
    return ((pair, next(sweep.samples(pair, (0, 0)))[1]) for pair in checker.pairs)


def first_collision(path: Sequence[Angles], world: CollisionWorld, *, proven_end: bool = False) -> Collision | None:
    """The first thing that straight legs through `path` would come too near.

    `proven_end` says that the real arm has stood at the last pose. The way in is then allowed if the way out would be.
    That excuses the table and the arm itself, but never an obstacle, nor what is held, which was not there then.
    """
    checker = _checker(world)
    sweep, collisions = _Sweep(checker, path), []
    ends = [] if world.exact else [path[0], path[-1]] if proven_end else [path[0]]
    folded = any(pair.within_the_arm and gap < 0 for end in ends for pair, gap in _gaps(end, checker))
    for pair, marks in zip(checker.pairs, sweep.marks, strict=True):
        if not marks[-1]:
            continue
        samples, obstacle = sweep.samples(pair, marks), pair.obstacle
        first = next(samples)
        if obstacle and obstacle.rough and first[1] < 0:
            continue
        give_m = _UNFOLDING_M if folded and pair.within_the_arm else 0
        if obstacle and first[1] < pair.margin_m:
            give_m = obstacle.give_m
        faults = _closing_in(chain([first], samples), pair.margin_m, give_m)
        if proven_end and not obstacle and pair.moving.name != HELD:
            backwards = dict(_closing_in(reversed(list(sweep.samples(pair, marks))), pair.margin_m, give_m))
            faults = iter([fault for fault in faults if fault[0] in backwards])
        if fault := next(faults, None):
            other = pair.other.name if pair.other.link == _FIXED else f"the {pair.other.name}"
            along, loose = sweep.along(marks, fault[0]), bool(obstacle and obstacle.loose)
            collisions.append(Collision(pair.moving.name, other, pair.margin_m, along, fault[1], loose))
    return min(collisions, key=lambda collision: collision.along, default=None)
