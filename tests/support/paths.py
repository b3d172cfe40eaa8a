"""A circle and a beat for the arm, and what the simulator says of the tool's path."""

import math

CENTRE, RADIUS_M = (0.22, 0.0, 0.06), 0.04
# The arm is speeding up or slowing down for this long at each end of a motion.
_ENDS_S = 0.4


def circle(points=24, centre=CENTRE):
    """The arguments of a `move_to` that goes once round, level, from the far side."""
    turns = [2 * math.pi * point / points for point in range(1, points + 1)]
    *via, end = ([centre[0] + RADIUS_M * math.cos(t), centre[1] + RADIUS_M * math.sin(t), centre[2]] for t in turns)
    return dict(zip("xyz", end, strict=True), via=via)


def beat(number):
    return {"shoulder_pan": 15 * (-1) ** number}


def traced(bench):
    """A list that gains the time and the tool's true position at each tick."""
    arm, trace = bench.body.arm, []
    arm.on_tick(lambda: trace.append((arm.now_s, arm.model.tool_position(arm.servos.physics.world.angles))))
    return trace


def off_circle_m(trace, centre=CENTRE):
    return max(math.hypot(math.dist(tool[:2], centre[:2]) - RADIUS_M, tool[2] - centre[2]) for _, tool in trace)


def slowest_m_per_s(trace):
    middle = [entry for entry in dict(trace).items() if trace[0][0] + _ENDS_S < entry[0] < trace[-1][0] - _ENDS_S]
    return min(math.dist(a[1], b[1]) / (b[0] - a[0]) for a, b in zip(middle, middle[3:], strict=False))
