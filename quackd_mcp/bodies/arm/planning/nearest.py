"""The pose that comes nearest to a place that is out of reach. It imports numpy, so it loads in the background."""

import math

import numpy as np

from quackd_mcp.bodies.arm.models.joints import ROLL, WRIST, Angles
from quackd_mcp.bodies.arm.planning.kinematics import InverseKinematics
from quackd_mcp.common.geometry import Vector

# A hair inside the limits, so that converting to the arm's units cannot carry an angle past them.
_INSIDE = 1e-6
_FIRST_GRID, _LATER_GRID, _ZOOMS = 21, 7, 14


def nearest(solver: InverseKinematics, target: Vector, pitch: float | None, floor_m: float) -> Angles | None:
    """With the tool above `floor_m`, at any pitch if none is given. None if the arm cannot make that pitch at all."""
    found = filter(None, (_in_plane(solver, target, pitch, floor_m, back) for back in (False, True)))
    return min(found, key=lambda angles: math.dist(solver.model.tool_position(angles), target), default=None)


def _in_plane(
    solver: InverseKinematics, target: Vector, pitch: float | None, floor_m: float, back: bool
) -> Angles | None:
    """Search a grid of the three bending joints, then ever finer ones round the best cell."""
    model = solver.model
    lows, highs = (np.array(solver.limits[:ROLL]) + np.array([_INSIDE, -_INSIDE])).T
    ideal, out, hand = solver.plane(target, back)
    pan = float(np.clip(ideal, lows[0], highs[0]))
    if pan != ideal:
        out = (model.from_pan_axis(target) * np.exp(1j * pan)).real
    best, span, cells = (lows[1:] + highs[1:]) / 2, (highs[1:] - lows[1:]) / 2, _FIRST_GRID
    for _ in range(_ZOOMS):
        lift, elbow, wrist = np.ix_(*np.clip(np.linspace(best - span, best + span, cells), lows[1:], highs[1:]).T)
        if pitch is not None:
            wrist = np.remainder(pitch - lift - elbow + math.pi, math.tau) - math.pi
        tool = model.shoulder + np.exp(-1j * lift) * (
            model.upper_arm + np.exp(-1j * elbow) * (model.forearm + hand * np.exp(-1j * wrist))
        )
        allowed = (tool.imag >= floor_m) & (wrist >= lows[WRIST]) & (wrist <= highs[WRIST])
        if not allowed.any():
            return None
        cell = np.unravel_index(np.where(allowed, abs(tool - complex(out, target[2])), np.inf).argmin(), tool.shape)
        best = np.array([np.broadcast_to(angle, tool.shape)[cell] for angle in (lift, elbow, wrist)])
        span, cells = span * 0.6, _LATER_GRID
    return (pan, *best.tolist(), solver.roll, solver.jaw)
