"""A path for the tool through several points, in straight lines from each to the next."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

from quackd_mcp.bodies.arm.models.joints import GRIPPER, Angles
from quackd_mcp.bodies.arm.planning.planner import Goal, Path, Planner
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Vector, in_metres

LONGEST_M = 20
_MOST_PITCHES, _OTHER_PITCH = 4, math.radians(5)


def path_via(planner: Planner, start: Angles, via: Sequence[Vector], goal: Goal) -> tuple[Path, bool]:
    """A clear path that ends at `goal`, and whether it goes round something on its way to the first point."""
    points = [*via, goal.position]
    if (length_m := sum(math.dist(*leg) for leg in pairwise(points))) > LONGEST_M:
        raise Refused(f"the path is {length_m:.0f} m long, and the limit is {LONGEST_M}; lengths are in metres")
    each = [_pose_at(planner, start, replace(goal, position=point)) for point in points]
    for number, (point, pose) in enumerate(zip(points, each, strict=True), 1):
        if pose is None:
            which = f"point {number} of via" if number <= len(via) else "the end"
            raise Refused(f"{which}, {in_metres(point)}, is out of reach{'' if goal.any_pitch else ' at that pitch'}")
    failures = []
    for poses in (*islice(_at_one_pitch(planner, start, points, goal), _MOST_PITCHES), [*filter(None, each)]):
        try:
            return _joined(planner, start, poses, goal)
        except Refused as why:
            failures.append(why)
    raise failures[0]


def _pose_at(planner: Planner, start: Angles, goal: Goal) -> Angles | None:
    return next(planner.solver(goal.roll, start[GRIPPER]).solutions(goal.position, goal.pitches), None)


def _at_one_pitch(planner: Planner, start: Angles, points: Sequence[Vector], goal: Goal) -> Iterator[list[Angles]]:
    """Poses for all the points that share a pitch, the preferred first. A pen or a cup should not nod on its way."""
    tried: list[float] = []
    for pitch in goal.pitches if goal.any_pitch else ():
        if all(abs(pitch - other) > _OTHER_PITCH for other in tried):
            poses = [_pose_at(planner, start, Goal(point, pitch, goal.roll, any_pitch=False)) for point in points]
            if all(poses):
                tried.append(pitch)
                yield [*filter(None, poses)]


def _joined(planner: Planner, start: Angles, poses: Sequence[Angles], goal: Goal) -> tuple[Path, bool]:
    def line(one: Angles, other: Angles, any_pitch: bool) -> Path:
        if not (found := planner.line(one, other, any_pitch)) and goal.straight:
            place = in_metres(planner.model.tool_position(other))
            raise Refused(f"a straight line to {place} leaves the arm's reach")
        return found or [one, other]

    rest = [pose for leg in pairwise(poses) for pose in line(leg[0], leg[1], goal.any_pitch)[1:]]
    first, went_round = line(start, poses[0], True), False
    if not goal.straight and planner.collision(first) and isinstance(way := planner.route(start, poses[0]), list):
        first, went_round = way, len(way) > 2
    if collision := planner.collision([*first, *rest]):
        raise Refused(collision.advised)
    return [*first, *rest], went_round
