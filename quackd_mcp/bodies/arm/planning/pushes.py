"""Planning one straight push. The fingers are a little apart, because a thing slides off a single point of contact."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quackd_mcp.bodies.arm.models.joints import ROLL, Angles
from quackd_mcp.bodies.arm.planning.contact import PAST_TOOL_M
from quackd_mcp.bodies.arm.planning.free_spots import clearance, spots_on
from quackd_mcp.bodies.arm.planning.grasps import PITCH_STEP, pose_facing
from quackd_mcp.bodies.arm.planning.hand_moves import hand_boxes, rise, way_in
from quackd_mcp.bodies.arm.planning.kinematics import DOWN
from quackd_mcp.bodies.arm.planning.obstacles import LEAST_MARGIN_M
from quackd_mcp.bodies.arm.planning.planner import Path, Planner
from quackd_mcp.bodies.arm.planning.targets import Target, riding_on
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box, Frame, Vector, Z, in_metres, shifted, upright
from quackd_mcp.common.numbers import clamp

_STEP_M, _RUN_UP_M, _BACK_OFF_M, _ABOVE_M = 0.005, 0.01, 0.008, 0.015
# The fingertips' height above the least that is allowed, and how far they must reach below the thing's top.
_HOVER_M, _OVERLAP_M = 0.001, 0.002
# The gap between the fingers as a share of the thing's width, and its bounds.
_GAP_SHARE, _GAPS_M = 0.35, (0.002, 0.04)
_ROOM_M = 0.006
_LEAST_PITCH_STEPS = 9


@dataclass(frozen=True)
class PushPlan:
    approach: Path
    descent: Path
    stroke: Path
    retreat: Path


def free_spot_on(mark: Target, thing: Target, planner: Planner) -> Vector:
    """The spot nearest to the middle of a flat mark that has room for `thing`."""
    if not mark.flat:
        raise Refused(f"{mark.name} is not flat, so nothing slides onto it; use pick and place")
    spots = spots_on(mark)
    places = np.c_[spots, np.full(len(spots), thing.box.centre[2])]
    roomy = places[_room(thing, places, _others(thing, planner)) >= _ROOM_M]
    if not len(roomy):
        raise Refused(f"there is no room for it on {mark.name}")
    return float(roomy[0, 0]), float(roomy[0, 1]), thing.box.centre[2]


def plan_push(planner: Planner, start: Angles, thing: Target, goal: Vector) -> PushPlan:
    """Slide the thing's centre to `goal`. `thing` has to be among the planner's things."""
    centre, model, failure = thing.box.centre, planner.model, None
    heading = upright((0, 0, 0), math.atan2(goal[1] - centre[1], goal[0] - centre[0]))
    if thing.round and not thing.hollow:
        thing = replace(thing, box=Box(heading._replace(origin=centre), thing.box.half))
    _require_a_clear_way(planner, thing, goal)
    floor_m = max(planner.world.table_m + planner.world.table_margin_m, thing.box.bottom + LEAST_MARGIN_M)
    tool_m = floor_m + model.finger_overhang_m + _HOVER_M
    if tool_m - PAST_TOOL_M > thing.box.top - _OVERLAP_M:
        raise Refused(
            f"it is too low to push while the fingers keep {planner.world.table_margin_m * 1000:g} mm from the table"
        )
    gap_m = clamp(2 * _GAP_SHARE * thing.box.reach(heading.y), *_GAPS_M)
    jaw, point, pushing = model.jaw_angle(gap_m), shifted(model.tool, Z, gap_m / 2), planner.close.touching(thing)
    for pitch in (DOWN - steps * PITCH_STEP for steps in range(_LEAST_PITCH_STEPS)):
        # A tilted hand has one finger lower than the other.
        at = *centre[:2], tool_m + math.cos(pitch) * (gap_m / 2 + PAST_TOOL_M)
        sides = [
            (pose, side)
            for side in (heading.y, shifted((0, 0, 0), heading.y, -1))
            if (pose := pose_facing(planner, at, side, pitch, jaw, point))
        ]
        for pose, side in sorted(sides, key=lambda each: abs(each[0][ROLL] - start[ROLL])):
            behind_m = _contact_m(planner, pose, heading.x, thing)
            first_m, last_m = -behind_m - _RUN_UP_M - thing.error_m, math.dist(centre[:2], goal[:2]) - behind_m
            along = [
                *np.linspace(first_m, last_m, math.ceil((last_m - first_m) / _STEP_M) + 1).tolist(),
                last_m - _BACK_OFF_M,
            ]
            poses = [pose_facing(planner, shifted(at, heading.x, by), side, pitch, jaw, point) for by in along]
            line = [each for each in poses if each]
            up_m = max(thing.box.top - tool_m, 0) + _ABOVE_M
            if len(line) < len(poses) or not (up := rise(planner, line[-1], up_m)):
                continue
            way = pushing.collision([*line, *up[1:]]) or way_in(planner, start, line[0], up_m)
            if isinstance(way, tuple):
                return PushPlan(*way, line[:-1], [line[-2], *up])
            failure = failure or way
    raise Refused(failure.brief if failure else f"the fingers cannot reach behind it all the way to {in_metres(goal)}")


def _others(thing: Target, planner: Planner) -> list[Target]:
    moving = {thing.name, *(each.name for each in riding_on(thing, planner.things))}
    return [replace(other, name=f"'{other.name}'") for other in planner.things if other.name not in moving]


def _room(thing: Target, places: np.ndarray, others: list[Target]) -> np.ndarray:
    here = Box(thing.box.frame._replace(origin=(0, 0, 0)), thing.box.half)
    return clearance([here], places, others, thing.box.bottom + LEAST_MARGIN_M)


def _require_a_clear_way(planner: Planner, thing: Target, goal: Vector) -> None:
    """The thing itself must meet nothing, though it may start close to something and slide away."""
    fixed = [
        *((each.name, each.box) for each in planner.world.obstacles),
        *(("the base", box) for box in planner.model.base),
    ]
    places = np.linspace(thing.box.centre, goal, math.ceil(math.dist(thing.box.centre, goal) / _STEP_M) + 2)
    for other in (*_others(thing, planner), *(Target(name, box, "") for name, box in fixed)):
        gaps = _room(thing, places, [other])
        if gaps.min() < min(LEAST_MARGIN_M, gaps[0] - 1e-4):
            raise Refused(f"it would hit {other.name} on the way; push it round in two moves, or pick it up")


def _contact_m(planner: Planner, pose: Angles, direction: Vector, thing: Target) -> float:
    """How far behind `pose`, in which the fingers are at the thing's centre, the hand first touches it."""
    model = planner.model
    here = Frame(shifted((0, 0, 0), thing.box.centre, -1))
    hand = [box.seen_from(here) for box in hand_boxes(model, pose)]
    behind = np.arange(math.hypot(*thing.box.half) + 0.05, 0, -0.0005)
    touching = (
        clearance(hand, thing.box.centre - np.outer(behind, direction), [replace(thing, error_m=0)], -math.inf) <= 0
    )
    return float(behind[touching.argmax()]) if touching.any() else thing.box.reach(direction)
