"""Planning a pick or a place: how to hold the hand, and a clear way in and out. Nothing here moves the arm."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, ROLL, Angles
from quackd_mcp.bodies.arm.planning.kinematics import DOWN, hand_axes, roll_towards
from quackd_mcp.bodies.arm.planning.obstacles import HELD_NEARER_M, LEAST_MARGIN_M
from quackd_mcp.bodies.arm.planning.planner import Path, Planner
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box, Vector, Z, dot, in_metres, shifted, upright

# The fixed finger comes down this far from the thing and then moves up to it. If the jaw had to push the thing across,
# it could wedge it against the table instead.
_FINGER_ROOM_M, _JAW_ROOM_M = 0.005, 0.012
# How far the tool point may be below a thing's top, and above it. The fingertips reach 6 mm past it.
_DEEPEST_GRIP_M, _HIGHEST_GRIP_M = 0.02, 0.003
_RISE_M, _DROP_M = 0.05, 0.0007
_PITCH_STEP, _MOST_TILT = math.radians(5), math.radians(26)
_MOST_TRIES = 16


@dataclass(frozen=True)
class GraspPlan:
    approach: Path
    descent: Path
    jaw: float
    """The angle that the jaw goes to at the bottom."""
    ascent: Path
    thing: Box
    """In the frame of the hand after a pick, and in the base frame after a place."""


def avoiding(planner: Planner, things: Sequence[Target], held: Box | None) -> Planner:
    """A planner that steers round these things, in place of those that were last seen."""
    return replace(planner, things=things).holding(held)


def _with_jaw(path: Sequence[Angles], jaw: float) -> Path:
    return [(*pose[:GRIPPER], jaw) for pose in path]


def _sides(box: Box) -> list[Vector]:
    """The level directions that a box's four sides face."""
    yaw = box.frame.yaw
    return [(math.cos(yaw + turn * DOWN), math.sin(yaw + turn * DOWN), 0) for turn in range(4)]


def plan_pick(planner: Planner, start: Angles, target: Target, others: Sequence[Target]) -> GraspPlan:
    if target.round:
        target = replace(
            target, box=Box(upright(target.box.centre, planner.model.bearing_of(target.box.centre)), target.box.half)
        )
    box, shut = target.box, planner.limits[GRIPPER][0]
    clear, failure = avoiding(planner, [target, *others], None), ""
    for grasp, width in islice(_grasps(planner, start, box), _MOST_TRIES):
        above, closing_in = _rise(planner, grasp), _sideways(planner, grasp, _FINGER_ROOM_M)
        if not (above and closing_in and (rise := _rise(planner, closing_in[-1]))):
            continue
        held = box.seen_from(planner.model.hand_frame(rise[0]).inverse())
        ascent = _with_jaw(rise, planner.model.jaw_angle(width))
        collision = clear.collision(above[::-1]) or avoiding(planner, others, None).collision(closing_in)
        collision = (
            collision
            or avoiding(planner, others, None).collision([rise[0], *_with_jaw(rise[:1], shut)])
            or avoiding(planner, others, held).collision(ascent)
        )
        approach = collision or clear.route(start, above[-1])
        if isinstance(approach, list):
            return GraspPlan(approach, above[::-1] + closing_in[1:], shut, ascent, held)
        failure = failure or approach.brief
    raise Refused(failure or f"{in_metres(box.centre)} is out of reach for a grasp from above")


def _rise(planner: Planner, pose: Angles) -> Path | None:
    return planner.straight_by(pose, (0, 0, _RISE_M))


def _sideways(planner: Planner, pose: Angles, by_m: float) -> Path | None:
    """Level, in the direction that the jaw opens."""
    x, y, _ = planner.model.hand_frame(pose).direction((0, 0, by_m))
    return planner.straight_by(pose, (x, y, 0))


def _grasps(planner: Planner, start: Angles, box: Box) -> Iterator[tuple[Angles, float]]:
    """The steepest first, then the narrowest, then the least roll. The jaws shut nearly level, across two faces."""
    margin_m, (narrowest, widest) = planner.world.table_margin_m, planner.model.grasp_widths_m
    floor_m = max(planner.world.table_m + margin_m, box.bottom + LEAST_MARGIN_M) + planner.model.finger_overhang_m
    sides = [side for side in _sides(box) if narrowest <= 2 * box.reach(side) <= widest]
    if not sides:
        sizes = f"{2000 * box.half[0]:.0f} by {2000 * box.half[1]:.0f} mm"
        raise Refused(f"it is {sizes}, and the gripper takes {narrowest * 1000:g} to {widest * 1000:g} mm")
    if floor_m > box.top + _HIGHEST_GRIP_M:
        raise Refused(f"it is too low to grip while the fingers keep {margin_m * 1000:g} mm from the table")
    for pitch in (DOWN - step * _PITCH_STEP for step in range(12)):
        found = filter(None, (_grasp(planner, box, side, pitch, floor_m) for side in sides))
        yield from sorted(found, key=lambda each: (round(each[1], 2), abs(each[0][ROLL] - start[ROLL])))


def _grasp(planner: Planner, box: Box, side: Vector, pitch: float, floor_m: float) -> tuple[Angles, float] | None:
    """The pose in which the jaw opens towards `side`, and the width that it will shut on."""
    width, pan = 2 * box.reach(side), -planner.model.bearing_of(box.centre)
    tilt = abs(hand_axes(planner.model, pan, pitch, _square_to(planner.model, side, pan, pitch)).z[2])
    # A tilted hand has one finger lower than the other, and sees the thing as wider.
    room_m = _FINGER_ROOM_M + tilt * min(2 * box.half[2], _DEEPEST_GRIP_M) / 2
    floor_m += tilt * (width / 2 + _JAW_ROOM_M) + math.cos(pitch) * _FINGER_ROOM_M
    centre = *box.centre[:2], max(floor_m, box.centre[2], box.top - _DEEPEST_GRIP_M)
    if tilt > math.sin(_MOST_TILT) or centre[2] > box.top + _HIGHEST_GRIP_M:
        return None
    jaw, point = (
        planner.model.jaw_angle(width + room_m + _JAW_ROOM_M),
        shifted(planner.model.tool, Z, width / 2 + room_m),
    )
    # The pan depends a little on the roll, and the roll on the pan.
    for _ in range(3):
        solver = planner.solver(_square_to(planner.model, side, pan, pitch), jaw, point)
        pan = solver.plane(centre, False)[0]
    return next(((pose, width) for pose in solver.solutions(centre, [pitch])), None)


def _square_to(model: ArmModel, side: Vector, pan: float, pitch: float) -> float:
    """The roll at which the jaw, seen from above, opens straight towards `side`, however the hand is tilted."""
    fingers = hand_axes(model, pan, pitch, 0).x
    return roll_towards(model, shifted(side, Z, -dot(side, fingers) / fingers[2]), pan, pitch)


def plan_place(
    planner: Planner, start: Angles, held: Box, spot: Vector, under: Box | None, others: Sequence[Target]
) -> GraspPlan:
    """Set `held` down with the middle of its underside at `spot`, square with what is `under` it if the wrist can."""
    clear, empty, failure = avoiding(planner, others, held), avoiding(planner, others, None), ""
    gap_m = planner.world.table_margin_m - HELD_NEARER_M + _DROP_M
    opened = planner.model.jaw_angle(planner.model.jaw_gap(start[GRIPPER]) + _JAW_ROOM_M)
    for release in islice(_releases(planner, start, held, shifted(spot, Z, gap_m), under), _MOST_TRIES):
        rise, aside = _rise(planner, release), _sideways(planner, (*release[:GRIPPER], opened), -_FINGER_ROOM_M)
        if not (rise and aside and (away := _rise(planner, aside[-1]))):
            continue
        collision = clear.collision(rise[::-1]) or empty.collision([release, *aside, *away])
        approach = collision or clear.route(start, rise[-1])
        if isinstance(approach, list):
            landed = upright(
                shifted(spot, Z, held.half[2]), held.seen_from(planner.model.hand_frame(release)).frame.yaw
            )
            return GraspPlan(approach, rise[::-1], opened, [*aside, *away[1:]], Box(landed, held.half))
        failure = failure or approach.brief
    raise Refused(failure or f"{in_metres(spot)} is out of reach for setting it down upright")


def _releases(planner: Planner, start: Angles, held: Box, spot: Vector, under: Box | None) -> Iterator[Angles]:
    """Poses that hold the thing over `spot`, the most upright first."""
    up, pan = held.frame.z, -planner.model.bearing_of(spot)
    pitch = math.asin(min(1, max(-1, -up[0])))
    # With the hand straight down any roll keeps the thing upright. Tilted, only the roll of the grasp does.
    rolls = [start[ROLL] + math.radians(turn) for turn in (0, 45, -45, 90, -90, 135, -135, 180, -180)]
    rolls.append(roll_towards(planner.model, Z, 0, 0) - math.atan2(up[1], up[2]))
    if under:
        square = (_square_to(planner.model, side, pan, DOWN) for side in _sides(under))
        rolls = sorted(square, key=lambda roll: abs(roll - start[ROLL])) + rolls
    ways = [
        (hand_axes(planner.model, pan, pitch + n * _PITCH_STEP, roll), pitch + n * _PITCH_STEP, roll)
        for n in range(-5, 6)
        for roll in rolls
    ]
    tilted = [(math.acos(min(1, axes.direction(up)[2])), axes, each, roll) for axes, each, roll in ways]
    for tilt, axes, each, roll in sorted(tilted, key=lambda way: round(way[0] / _PITCH_STEP)):
        if tilt <= _MOST_TILT:
            centre = shifted(spot, Z, held.seen_from(axes).reach(Z))
            yield from islice(planner.solver(roll, start[GRIPPER], held.centre).solutions(centre, [each]), 1)
