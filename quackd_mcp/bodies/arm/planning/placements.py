"""Planning a place: a spot with room, how to hold the hand there, and a clear way in and out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quackd_mcp.bodies.arm.models.joints import GRIPPER, ROLL, Angles
from quackd_mcp.bodies.arm.planning.free_spots import Spots, clearance, grid, nearest_first, spots_on
from quackd_mcp.bodies.arm.planning.grasps import MOST_TILT, PITCH_STEP
from quackd_mcp.bodies.arm.planning.hand_moves import GraspPlan, hand_boxes, rise, sideways, way_in
from quackd_mcp.bodies.arm.planning.kinematics import DOWN, hand_axes, roll_towards
from quackd_mcp.bodies.arm.planning.obstacles import HELD_NEARER_M, Collision
from quackd_mcp.bodies.arm.planning.planner import Planner
from quackd_mcp.bodies.arm.planning.targets import WALL_M, Target, is_inside, support_of
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box, Frame, Vector, Z, dot, in_metres, shifted, upright
from quackd_mcp.common.numbers import clamp

# How much wider the jaw opens to let go, and how far the fixed finger then backs off.
_OPENING_M, _ASIDE_M = 0.009, 0.004
# The room that a chosen spot leaves around the thing, and around the open hand.
_THING_ROOM_M, _HAND_ROOM_M = 0.0045, 0.003
_FALLING_ROOM_M = 0.001
_DROP_M, _LEAST_DESCENT_M, _CLEAR_ABOVE_M, _BACK_M = 0.0007, 0.02, 0.014, 0.04
# A thing that is let go in something deep has its lower end at least this far below the rim, if it is long.
_INSERTED_M, _HEIGHT_STEP_M = 0.015, 0.004
# Spots this near to one that did not work are not tried.
_ALIKE_M, _SEARCHED_M = 0.012, 0.12
_MOST_TRIES, _MOST_SPOTS = 12, 40
_NOWHERE = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Destination:
    onto: Target | None
    """What it goes on or in. None for the table."""
    spot: tuple[float, float] | None = None
    """None for any free spot."""
    z: float | None = None
    """The height at which to let go of its centre."""
    yaw: float | None = None
    """Radians."""


class _Release(NamedTuple):
    pose: Angles
    dropped: bool = False


def plan_place(planner: Planner, start: Angles, held: Target, to: Destination) -> GraspPlan:
    """A refusal names the nearest spot that would work."""
    search = _Search(planner, start, held, to)
    if plan := search.plan():
        return plan
    # A level hand cannot reach the table, but a cube that it holds may as well go down on another face.
    tipped = held.box.z_along((-1, 0, 0))
    alike = held.shape != "cylinder" and not held.hollow and abs(tipped.half[2] - held.box.half[2]) < _DROP_M
    if alike and tipped != held.box and (plan := _Search(planner, start, replace(held, box=tipped), to).plan()):
        return plan
    raise Refused(search.why() + _advice(planner, start, held, to))


class _Search:
    def __init__(self, planner: Planner, start: Angles, held: Target, to: Destination) -> None:
        self._planner, self._model, self._start, self._held, self._to = planner, planner.model, start, held.box, to
        self._error_m = held.error_m
        solid = to.onto if to.onto and not to.onto.flat else None
        self._surface_m = solid.surface_m if solid else planner.world.table_m
        self._gap_m = planner.world.table_margin_m - HELD_NEARER_M + _DROP_M + (solid.error_m if solid else 0)
        self._opened = self._model.jaw_angle(self._model.jaw_gap(start[GRIPPER]) + _OPENING_M)
        self._collision: Collision | None = None
        self._had_room = False

        opened = (*start[:GRIPPER], self._opened)
        own = self._model.hand_frame(opened).inverse()
        hand = [box.seen_from(own) for box in hand_boxes(self._model, opened)]
        backed = Frame((0, 0, -_ASIDE_M / 2))
        self._hand = [box.seen_from(backed).padded((0, 0, _ASIDE_M / 2)) for box in hand]
        """In its own frame, over all that it sweeps as it lets go."""

    def plan(self) -> GraspPlan | None:
        onto, spot = self._to.onto, self._to.spot
        if spot:
            ways = [self.standing(spot, self.yaws(spot))]
        else:
            ways = [self._on_free_spots(spots_on(onto, packed=onto.hollow) if onto else self._bare_table())]
        if onto and onto.hollow:
            spots = np.array([spot]) if spot else spots_on(onto)
            ways += [self._dropped_in(onto, spots), self._stood_in(onto, spots)]
        return next(filter(None, map(self._plan, chain(*(islice(way, _MOST_TRIES) for way in ways)))), None)

    def why(self) -> str:
        onto, spot = self._to.onto, self._to.spot
        if self._collision:
            return self._collision.brief
        if not onto and not spot:
            return "no bare spot within reach has room for it"
        if spot or self._had_room:
            place = (*spot, self._surface_m) if spot else onto.box.centre if onto else _NOWHERE
            return (
                f"{in_metres(place)} is out of reach for setting it down{' at that yaw' * (self._to.yaw is not None)}"
            )
        assert onto
        there = [thing.name for thing in self._planner.things if support_of(thing, [onto])]
        taken = f", which has {', '.join(there)} {'in' if onto.hollow else 'on'} it" if there else ""
        stack = f"; to stack, name {there[0]}" if len(there) == 1 and not onto.hollow else ""
        return f"there is no room for it and the fingers {'in' if onto.hollow else 'on'} {onto.name}{taken}{stack}"

    def free(self, spots: Spots) -> Iterator[tuple[tuple[float, float], list[float]]]:
        """The spots with room, each with the yaws at which it has. Those that are like an earlier one are left out."""
        if not len(spots):
            return
        yaws = self.yaws(spots[0])
        places = np.c_[spots, np.full(len(spots), self._centre_m(self._held.half[2]))]
        roomy = np.array([self._roomy(self._upright_at(yaw), places) for yaw in yaws])
        while roomy.any():
            self._had_room, index = True, int(roomy.any(axis=0).argmax())
            tried = roomy[:, index].copy()
            yield (
                (float(spots[index, 0]), float(spots[index, 1])),
                [yaw for yaw, ok in zip(yaws, tried, strict=True) if ok],
            )
            roomy[tried] &= np.linalg.norm(spots - spots[index], axis=1) > _ALIKE_M

    def standing(self, spot: Sequence[float], yaws: Sequence[float], lift_m: float = 0) -> Iterator[_Release]:
        """Poses that hold it over a spot the same way up as it was picked, the most upright first."""
        pan, ways = -self._model.bearing_of((spot[0], spot[1], 0)), []
        for ideal in map(self._upright_at, yaws):
            natural = math.atan2(-ideal.x[2], dot(ideal.x, upright(_NOWHERE, -pan).x))
            for pitch in (natural + steps * PITCH_STEP for steps in sorted(range(-5, 6), key=abs)):
                axes = hand_axes(self._model, pan, pitch, roll_towards(self._model, ideal.z, pan, pitch))
                ways.append((math.acos(min(1, axes.direction(self._held.frame.z)[2])), pitch, ideal.z, axes))
        for tilt, pitch, opening, axes in sorted(ways, key=lambda way: round(way[0] / PITCH_STEP)):
            centre = spot[0], spot[1], self._centre_m(self._held.seen_from(axes).reach(Z)) + lift_m
            if tilt <= MOST_TILT and (pose := self._pose(centre, pitch, opening)):
                yield _Release(pose, bool(lift_m))

    def _bare_table(self) -> Spots:
        """Spots within easy reach that are on no mark, the nearest to the hand first."""
        model, (nearest_m, furthest_m) = self._model, self._model.top_down_reach_m
        spots = grid(furthest_m, furthest_m)[::3]
        radii = np.linalg.norm(spots, axis=1)
        spots = np.add(spots[(spots[:, 0] > 0) & (nearest_m <= radii) & (radii <= furthest_m)], (model.pan_axis_x, 0))
        marks, reach_m = [thing for thing in self._planner.things if thing.flat], math.hypot(*self._held.half[:2])
        bare = [not any(mark.covers((x, y, 0), -reach_m) for mark in marks) for x, y in spots.tolist()]
        return nearest_first(spots[bare], self._held.seen_from(model.hand_frame(self._start)).centre)

    def _on_free_spots(self, spots: Spots) -> Iterator[_Release]:
        for spot, yaws in islice(self.free(spots), _MOST_SPOTS):
            yield from islice(self.standing(spot, yaws), 2)

    def _dropped_in(self, container: Target, spots: Spots) -> Iterator[_Release]:
        """From as low as the hand can go. It may land on the contents if it would still be below the rim."""
        half_m, rim_m = self._held.half[2], container.box.top
        contents = [thing.box.top for thing in self._planner.things if is_inside(thing, container)]
        for rest_m in (self._surface_m, *sorted(top for top in contents if top + 2 * half_m <= rim_m)):
            places = np.c_[spots, np.full(len(spots), rest_m + self._gap_m + half_m)]
            for yaw in self.yaws(spots[0]):
                axes = self._upright_at(yaw)
                for place in places[self._gaps(axes, [self._held], places, rest_m) >= _FALLING_ROOM_M][:1]:
                    self._had_room = True
                    if (
                        z := self._lowest(axes, place, rim_m + half_m + _THING_ROOM_M + container.error_m + _DROP_M)
                    ) is not None:
                        lift_m = z - self._centre_m(half_m)
                        yield from islice(self.standing(place, [yaw], lift_m + _DROP_M), 3)

    def _stood_in(self, container: Target, spots: Spots) -> Iterator[_Release]:
        """A long thing turned on end, as nearly upright as the wrist can, with its lower half over the opening."""
        half_m, rim_m = max(self._held.half), container.box.top
        depth_m, opening_m = rim_m - self._surface_m, 2 * (min(container.box.half[:2]) - WALL_M)
        # Otherwise it would lean so far, or stick out so far, that it would fall out again.
        if depth_m < half_m / 2 or math.hypot(depth_m, opening_m) < half_m or self._to.yaw is not None:
            return
        long, pan = self._held.frame[1 + self._held.half.index(half_m)], -self._model.bearing_of(container.box.centre)
        ways = []
        for pitch in (steps * PITCH_STEP for steps in range(-2, 13)):
            for sign in (1, -1):
                roll = math.remainder(
                    roll_towards(self._model, Z, 0, 0) - math.atan2(sign * long[1], sign * long[2]), math.tau
                )
                axes = hand_axes(self._model, pan, pitch, roll)
                up = axes.direction(long)
                up = shifted(_NOWHERE, up, math.copysign(1, up[2]))
                ways.append(
                    (round(math.acos(min(1, up[2])) / PITCH_STEP), abs(roll - self._start[ROLL]), pitch, axes, up)
                )
        for *_, pitch, axes, up in sorted(ways):
            reach_m = self._held.seen_from(axes).reach(Z)
            highest_m, lean = rim_m - _INSERTED_M + reach_m, np.multiply(up[:2], half_m / 2)
            places = np.c_[spots + lean, np.full(len(spots), highest_m)]
            fitting = places[
                self._roomy(axes, places) & [container.covers(place, 2 * WALL_M) for place in places.tolist()]
            ]
            for x, y, _ in fitting[:1].tolist():
                self._had_room = True
                lowest_m = self._lowest(axes, (x, y, self._centre_m(reach_m)), highest_m) or highest_m
                poses = (self._pose((x, y, z), pitch, axes.z) for z in (lowest_m, highest_m))
                yield from (_Release(pose, True) for pose in poses if pose and not self._planner.close.blocked(pose))

    def _plan(self, release: _Release) -> GraspPlan | None:
        planner, pose = self._planner, release.pose
        hand = self._model.hand_frame(pose)
        box, empty = self._held.seen_from(hand), planner.close.holding(None)
        if not (aside := sideways(planner, (*pose[:GRIPPER], self._opened), -_ASIDE_M, _ASIDE_M / 2)):
            return None
        up_m = max(box.top - hand.point(self._model.tool)[2], 0) + _CLEAR_ABOVE_M
        # A level hand draws back from what it has stood in a cup, which would lean on the fingers as they rose.
        back = planner.straight_by(aside[-1], shifted(_NOWHERE, hand.x, -_BACK_M)) if -hand.x[2] < 0.8 else None
        ups = (rise(planner, aside[-1], up_m, eased) for eased in (True, False))
        exits = [[pose, *away] for away in (back, *ups) if away]
        collisions = [empty.collision(path) for path in exits]
        if all(collisions):
            self._collision = self._collision or next(iter(collisions), None)
            return None
        onto = self._to.onto
        below_rim_m = max(0, onto.box.top - box.bottom) if onto and onto.hollow else 0
        way = way_in(planner, self._start, pose, _LEAST_DESCENT_M + below_rim_m)
        if not isinstance(way, tuple):
            self._collision = self._collision or way
            return None
        box = box.z_along(Z)
        landed = Box(upright((*box.centre[:2], self._surface_m + box.half[2]), box.frame.yaw), box.half)
        return GraspPlan(*way, exits[collisions.index(None)], landed, release.dropped)

    def yaws(self, spot: Sequence[float]) -> list[float]:
        """The ways that it may be turned, the one that needs the least roll first."""
        pan, (x, y, _), onto = -self._model.bearing_of((spot[0], spot[1], 0)), self._held.half, self._to.onto
        up = self._held.frame.z
        pitch = math.asin(clamp(-up[0], -1, 1))

        def at_roll(roll: float) -> float:
            return self._held.seen_from(hand_axes(self._model, pan, pitch, roll)).frame.yaw

        def by_roll(yaws: Sequence[float]) -> list[float]:
            rolls = {yaw: roll_towards(self._model, self._upright_at(yaw).z, pan, pitch) for yaw in yaws}
            return sorted(yaws, key=lambda yaw: abs(rolls[yaw] - self._start[ROLL]))

        if (asked := self._to.yaw) is not None:
            square = abs(x - y) <= 0.001 + self._error_m
            return by_roll([asked, asked + math.pi]) + by_roll([asked + DOWN, asked - DOWN] if square else [])
        # Gripped with the hand tilted, it stays upright only at the roll of that grasp.
        grasped = at_roll(roll_towards(self._model, Z, 0, 0) - math.atan2(up[1], up[2]))
        if onto and not onto.round and (not onto.flat or self._to.spot is None):
            return [
                *by_roll([onto.box.frame.yaw + turn * DOWN for turn in range(4)]),
                *[grasped] * (pitch < DOWN - PITCH_STEP),
            ]
        return [*by_roll([at_roll(self._start[ROLL]) + turn * DOWN / 2 for turn in range(8)]), grasped]

    def _upright_at(self, yaw: float) -> Frame:
        """The hand's axes when the thing stands upright at this yaw."""
        return upright(_NOWHERE, yaw).then(self._held.frame.inverse())._replace(origin=_NOWHERE)

    def _centre_m(self, reach_m: float) -> float:
        return max(self._surface_m + self._gap_m + reach_m, -math.inf if self._to.z is None else self._to.z)

    def _roomy(self, axes: Frame, places: Spots) -> NDArray[np.bool_]:
        """Whether it and the hand have room, with its centre at each place."""
        roomy = self._gaps(axes, [self._held], places, self._surface_m) >= _THING_ROOM_M
        roomy[roomy] = self._gaps(axes, self._hand, places[roomy], self._surface_m) >= _HAND_ROOM_M
        return roomy

    def _gaps(self, axes: Frame, boxes: Sequence[Box], places: Spots, surface_m: float) -> NDArray[np.float64]:
        """From boxes in the frame of the hand to what stands above a surface."""
        frame = axes._replace(origin=shifted(_NOWHERE, axes.direction(self._held.centre), -1))
        return clearance((box.seen_from(frame) for box in boxes), places, self._planner.things, surface_m + _DROP_M)

    def _lowest(self, axes: Frame, place: Sequence[float], highest_m: float) -> float | None:
        """How low the thing's centre can come from `highest_m` towards `place`, with room all the way."""
        heights = np.arange(highest_m, place[2], -_HEIGHT_STEP_M)
        column = np.c_[np.tile(place[:2], (len(heights), 1)), heights]
        reached = heights[np.logical_and.accumulate(self._roomy(axes, column))]
        return float(reached[-1]) if len(reached) else None

    def _pose(self, centre: Vector, pitch: float, opening: Vector) -> Angles | None:
        """With the thing's centre at a point, and the jaw opening as nearly as it can in a direction."""
        pan = -self._model.bearing_of(centre)
        # The pan depends a little on the roll, and the roll on the pan.
        for _ in range(3):
            roll = roll_towards(self._model, opening, pan, pitch)
            solver = self._planner.solver(roll, self._start[GRIPPER], self._held.centre)
            pan = solver.plane(centre, False)[0]
        return next(solver.solutions(centre, [pitch]), None)


def _advice(planner: Planner, start: Angles, held: Target, to: Destination) -> str:
    """The nearest spot that works: on the same thing if there is one, else on the table."""
    if (asked := to.spot or (to.onto.box.centre[:2] if to.onto else None)) is None:
        return ""
    on_table = replace(to, onto=None, spot=asked)
    choices = [
        (
            on_table,
            grid(_SEARCHED_M, _SEARCHED_M) + _within_reach(_Search(planner, start, held, on_table), planner, asked),
        )
    ]
    if to.onto and to.spot:
        choices.insert(0, (to, spots_on(to.onto)))
    for where, spots in choices:
        search = _Search(planner, start, held, where)
        free = search.free(nearest_first(spots.round(3), asked))
        reachable = (spot for spot, yaws in islice(free, 10 * _MOST_SPOTS) if next(search.standing(spot, yaws), None))
        for x, y in islice(reachable, 4):
            if _Search(planner, start, held, replace(where, spot=(x, y))).plan():
                place = where.onto.name if where.onto else "the table"
                return f". The nearest spot that works is x={x:.3f}, y={y:.3f}, on {place}"
    return ""


def _within_reach(search: _Search, planner: Planner, spot: Sequence[float]) -> Spots:
    """The first spot that can be reached, on a line from `spot` to where the arm works best."""
    model, low, high = planner.model, *planner.limits[0]
    bearing, radius = (
        clamp(model.bearing_of((spot[0], spot[1], 0)), -0.9 * high, -0.9 * low),
        sum(model.top_down_reach_m) / 2,
    )
    easy = model.pan_axis_x + radius * math.cos(bearing), radius * math.sin(bearing)
    line = np.linspace(spot, easy, _MOST_SPOTS)
    return np.asarray(next((each for each in line if next(search.standing(each, search.yaws(each)), None)), easy))
