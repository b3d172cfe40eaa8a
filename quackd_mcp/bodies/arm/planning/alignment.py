"""Finding a real arm's zero errors, and the table's height, from poses in which a person has put it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import HAND, JOINTS, ROLL, Pose
from quackd_mcp.bodies.arm.planning.kinematics import pitch_of
from quackd_mcp.common.errors import QuackdError

# The table cannot tell every offset from the others, so they are drawn towards zero. These are the spreads expected of
# a touch, of the three bending joints' offsets in degrees, and of the table's height.
_TOUCH_M = 0.0015
_SPREADS = np.array([5, 5, 5, 0.02])
_MOST_MISFIT_M, _MOST_OFFSET_DEG = 0.005, 15
_LEAST_RANGE_M, _LEAST_TILT = 0.15, math.radians(25)
# Touches such as `quackd arm align` asks for, to rehearse with: x and y in metres, and the pitch in degrees.
TOUCHES = (
    (0.15, 0, 90),
    (0.2, 0.08, 90),
    (0.27, -0.08, 85),
    (0.27, 0, 50),
    (0.33, 0.1, 45),
    (0.39, -0.1, 45),
    (0.44, 0, 30),
)


@dataclass(frozen=True)
class Alignment:
    offset_deg: Pose
    table_m: float
    misfit_m: float
    """The furthest that any touch lies from the table that was found."""


def aligned(model: ArmModel, ahead: Pose, touches: Sequence[Pose], sign: Sequence[int]) -> Alignment:
    """At `ahead` the arm faces forward with its jaw on top. At each touch the fixed fingertip is on the table."""
    pan, roll = -sign[0] * ahead[0], -math.degrees(model.links[HAND].skew) - sign[ROLL] * ahead[ROLL]

    def angles(guess: np.ndarray) -> np.ndarray:
        arm = np.array(touches)[:, : ROLL + 1] * sign + [pan, *guess[:3], roll]
        return np.pad(np.radians(arm), ((0, 0), (0, 1)))

    def tips(guess: np.ndarray) -> np.ndarray:
        return np.array([model.hand_frame(pose).point(model.fingertip) for pose in angles(guess)])

    def errors(guess: np.ndarray) -> np.ndarray:
        heights = tips(guess)[:, 2] - model.fingertip_radius_m - guess[3]
        return np.concatenate([heights / _TOUCH_M, guess / _SPREADS])

    guess = np.zeros(4)
    reaches = abs(tips(guess)[:, :2] @ [1, 1j] - model.pan_axis_x)
    if np.ptp(reaches) < _LEAST_RANGE_M or np.ptp([pitch_of(pose) for pose in angles(guess)]) < _LEAST_TILT:
        raise QuackdError(
            "the touches are too much alike; use near and far spots, with the hand both upright and slanted"
        )
    for _ in range(8):
        slopes = np.array([(errors(guess + nudge) - errors(guess)) / 1e-5 for nudge in np.eye(4) * 1e-5]).T
        guess = guess - np.linalg.lstsq(slopes, errors(guess))[0]

    misfits = abs(errors(guess)[: len(touches)]) * _TOUCH_M
    if misfits.max() > _MOST_MISFIT_M:
        raise QuackdError(
            f"no flat table fits: touch {misfits.argmax() + 1} is {misfits.max() * 1000:.0f} mm out. Rest the fixed "
            "fingertip on the table each time, and give --reversed for a joint that turns the wrong way"
        )
    for joint, offset in zip(JOINTS, (pan, *guess[:3]), strict=False):
        if abs(offset) > _MOST_OFFSET_DEG:
            raise QuackdError(f"{joint}'s zero would be {offset:.0f} degrees off; calibrate the arm again with LeRobot")
    return Alignment((pan, *guess[:3].tolist(), roll), round(float(guess[3]), 4), float(misfits.max()))
