"""Planning a pick: how to hold the hand, and a clear way in and out. Nothing here moves the arm."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, ROLL, Angles
from quackd_mcp.bodies.arm.planning.contact import PAST_TOOL_M
from quackd_mcp.bodies.arm.planning.hand_moves import GraspPlan, rise, sideways, way_in, with_jaw
from quackd_mcp.bodies.arm.planning.kinematics import DOWN, hand_axes, roll_towards
from quackd_mcp.bodies.arm.planning.obstacles import LEAST_MARGIN_M
from quackd_mcp.bodies.arm.planning.planner import Planner
from quackd_mcp.bodies.arm.planning.targets import Target, in_the_hand, riding_on
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import Box, Vector, Z, dot, in_metres, shifted, upright
from quackd_mcp.common.numbers import clamp

# How far the tool point may be below a thing's top, and above it.
_DEEPEST_GRIP_M, _HIGHEST_GRIP_M = 0.02, 0.003
_LIFT_M, _LEAST_DESCENT_M, _SLANT_M = 0.05, 0.022, 0.008
PITCH_STEP, MOST_TILT = math.radians(5), math.radians(26)
_MOST_TRIES, _MOST_LEAN = 16, math.radians(15)
# A side that is this many times wider than the narrowest is gripped only when nothing else works.
_LONG = 1.3


class _Room(NamedTuple):
    """How far from the thing the fixed finger and the jaw come down."""

    finger_m: float
    jaw_m: float


# The fixed finger comes down beside the thing and then moves up to it. If the jaw had to push the thing across, it
# could wedge it against the table instead. The second pair is for a crowded spot.
_ROOMS = _Room(0.005, 0.009), _Room(0.003, 0.004)


def plan_pick(planner: Planner, start: Angles, target: Target) -> GraspPlan:
    """`target` has to be among the planner's things."""
    model, shut, failure = planner.model, planner.limits[GRIPPER][0], None
    if target.box.frame.z[2] < math.cos(_MOST_LEAN) and max(target.box.half) > 2 * min(target.box.half):
        raise Refused("it leans, and a long thing is gripped only while it lies flat or stands upright")
    gripping = planner.close.touching(target)
    for usual in _ROOMS:
        room = _Room(usual.finger_m + target.error_m, usual.jaw_m + target.error_m)
        for grasp, width in islice(_grasps(planner, start, target, room), _MOST_TRIES):
            # The last of the descent slants in, once the fingertips are below the thing's top.
            depth_m = target.box.top - model.tool_position(grasp)[2] + PAST_TOOL_M
            beside = rise(planner, grasp, slant_m := clamp(depth_m - PAST_TOOL_M - target.error_m, 0, _SLANT_M))
            against = sideways(planner, grasp, room.finger_m)
            if not (beside and against and (lift := rise(planner, against[-1], _LIFT_M))):
                continue
            closing_in = [beside[-1], *with_jaw(lift[:1], model.jaw_angle(width + room.jaw_m))]
            held, ascent = in_the_hand(target, model.hand_frame(lift[0])).box, with_jaw(lift, model.jaw_angle(width))
            carrying = gripping.touching(*riding_on(target, planner.things)).holding(held)
            # A rounded corner takes up to half of the descent, and has to end above the thing.
            least_m = max(_LEAST_DESCENT_M, 2 * (depth_m - slant_m))
            way = (
                gripping.collision([*closing_in, *with_jaw(lift[:1], shut)])
                or carrying.collision(ascent)
                or way_in(planner, start, beside[-1], least_m)
            )
            if isinstance(way, tuple):
                return GraspPlan(way[0], way[1] + closing_in[1:], ascent, held)
            failure = failure or way
    raise Refused(
        failure.brief if failure else f"{in_metres(target.box.centre)} is out of reach for a grasp from above"
    )


def _sides(model: ArmModel, target: Target) -> list[tuple[Box, Vector]]:
    """The level directions that its sides face, each with the box that fits it that way."""
    boxes = [target.box]
    if target.round:
        bearing = model.bearing_of(target.box.centre)
        boxes = [Box(upright(target.box.centre, bearing + turn), target.box.half) for turn in (0, DOWN / 2)]
    return [(box, upright((0, 0, 0), box.frame.yaw + turn * DOWN).x) for box in boxes for turn in range(4)]


def _grasps(planner: Planner, start: Angles, target: Target, room: _Room) -> Iterator[tuple[Angles, float]]:
    """Across the narrow side first, then the steepest, then the least roll. The jaws shut nearly level."""
    box, margin_m, (narrowest, widest) = target.box, planner.world.table_margin_m, planner.model.grasp_widths_m
    floor_m = max(planner.world.table_m + margin_m, box.bottom + LEAST_MARGIN_M) + planner.model.finger_overhang_m
    widths = {(box, side): 2 * box.reach(side) for box, side in _sides(planner.model, target)}
    slack_m = target.error_m + 1e-4
    widths = {key: width for key, width in widths.items() if narrowest - slack_m <= width <= widest + slack_m}
    if not widths:
        sizes = f"{2000 * box.half[0]:.0f} by {2000 * box.half[1]:.0f} mm"
        raise Refused(f"it is {sizes}, and the gripper takes {narrowest * 1000:g} to {widest * 1000:g} mm")
    highest_m = box.top + _HIGHEST_GRIP_M + target.error_m
    if floor_m > highest_m:
        raise Refused(f"it is too low to grip while the fingers keep {margin_m * 1000:g} mm from the table")
    for long in (False, True):
        sides = [key for key, width in widths.items() if (width > _LONG * min(widths.values())) == long]
        for pitch in (DOWN - step * PITCH_STEP for step in range(12)):
            found = filter(None, (_grasp(planner, *side, pitch, (floor_m, highest_m), room) for side in sides))
            yield from sorted(found, key=lambda each: abs(each[0][ROLL] - start[ROLL]))


def _grasp(
    planner: Planner, box: Box, side: Vector, pitch: float, heights_m: tuple[float, float], room: _Room
) -> tuple[Angles, float] | None:
    """The pose in which the jaw opens towards `side`, and the width that it will shut on."""
    model, (floor_m, highest_m) = planner.model, heights_m
    width, pan = 2 * box.reach(side), -model.bearing_of(box.centre)
    tilt = abs(hand_axes(model, pan, pitch, square_to(model, side, pan, pitch)).z[2])
    # A tilted hand has one finger lower than the other, and sees the thing as wider.
    finger_m = room.finger_m + tilt * min(2 * box.half[2], _DEEPEST_GRIP_M) / 2
    floor_m += tilt * (width / 2 + room.jaw_m) + math.cos(pitch) * PAST_TOOL_M
    centre = *box.centre[:2], max(floor_m, box.centre[2], box.top - _DEEPEST_GRIP_M)
    if tilt > math.sin(MOST_TILT) or centre[2] > highest_m:
        return None
    jaw, point = model.jaw_angle(width + finger_m + room.jaw_m), shifted(model.tool, Z, width / 2 + finger_m)
    pose = pose_facing(planner, centre, side, pitch, jaw, point)
    return (pose, width) if pose else None


def pose_facing(
    planner: Planner, place: Vector, side: Vector, pitch: float, jaw: float, point: Vector
) -> Angles | None:
    """With `point` of the hand at `place`, and the jaw opening towards `side` when seen from above."""
    pan = -planner.model.bearing_of(place)
    # The pan depends a little on the roll, and the roll on the pan.
    for _ in range(3):
        solver = planner.solver(square_to(planner.model, side, pan, pitch), jaw, point)
        pan = solver.plane(place, False)[0]
    return next(solver.solutions(place, [pitch]), None)


def square_to(model: ArmModel, side: Vector, pan: float, pitch: float) -> float:
    """The roll at which the jaw, seen from above, opens straight towards `side`, however the hand is tilted."""
    fingers = hand_axes(model, pan, pitch, 0).x
    return roll_towards(model, shifted(side, Z, -dot(side, fingers) / fingers[2]), pan, pitch)
