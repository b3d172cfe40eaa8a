"""Inverse kinematics in closed form.

The pan joint turns a vertical plane, three joints bend within it, and the wrist rolls about the fingers' axis. So a
position, a pitch and a roll leave at most four answers: facing the target or leaning back to it, elbow up or down.
"""

import math
from cmath import phase, rect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import ELBOW, GRIPPER, HAND, LIFT, PAN, ROLL, WRIST, Angles, Ranges
from quackd_mcp.common.geometry import Frame, Vector, Y, Z, turned
from quackd_mcp.common.numbers import wrapped

DOWN = math.pi / 2


def pitch_of(angles: Angles) -> float:
    """How far the fingers point below level."""
    return wrapped(angles[LIFT] + angles[ELBOW] + angles[WRIST])


def hand_axes(model: ArmModel, pan: float, pitch: float, roll: float) -> Frame:
    nowhere, hand = (0.0, 0.0, 0.0), model.links[HAND]
    return turned(nowhere, Z, -pan).then(turned(nowhere, Y, pitch)).then(turned(nowhere, hand.axis, roll + hand.skew))


def roll_towards(model: ArmModel, direction: Vector, pan: float, pitch: float) -> float:
    """The roll at which the jaw opens most nearly towards `direction`."""
    _, aside, across = hand_axes(model, pan, pitch, 0).inverse().direction(direction)
    return math.atan2(aside, across)


@dataclass(frozen=True)
class InverseKinematics:
    """Solves for one point of the hand, at a fixed roll and jaw angle."""

    model: ArmModel
    limits: Ranges
    """In radians."""
    roll: float
    jaw: float
    point: Vector
    """In the frame of the hand."""

    def plane(self, target: Vector, back: bool) -> tuple[float, float, complex]:
        """The pan that brings the point in line with `target`, how far out that is, and the point from the wrist."""
        hand = self.model.links[HAND]
        along, aside, across = turned(hand.origin, hand.axis, self.roll + hand.skew).point(self.point)
        aside += sum(link.origin[1] for link in self.model.links[LIFT:ROLL])
        out = math.sqrt(max(abs(self.model.from_pan_axis(target)) ** 2 - aside**2, 0)) * (-1 if back else 1)
        return wrapped(math.atan2(aside, out) - self.model.bearing_of(target)), out, complex(along, across)

    def solutions(self, target: Vector, pitches: Sequence[float], back: bool = False) -> Iterator[Angles]:
        """Angles within the limits that put the point at `target`, for each of `pitches` in turn."""
        pan, out, hand = self.plane(target, back)
        if not out or not self.limits[PAN][0] <= pan <= self.limits[PAN][1]:
            return
        upper_arm, forearm = self.model.upper_arm, self.model.forearm
        for pitch in pitches:
            wrist = complex(out, target[2]) - hand * rect(1, -pitch) - self.model.shoulder
            cosine = (abs(wrist) ** 2 - abs(upper_arm) ** 2 - abs(forearm) ** 2) / (2 * abs(upper_arm * forearm))
            for bend in (math.acos(cosine), -math.acos(cosine)) if abs(cosine) <= 1 else ():
                elbow = wrapped(bend - phase(upper_arm / forearm))
                lift = phase((upper_arm + forearm * rect(1, -elbow)) / wrist)
                angles = pan, lift, elbow, wrapped(pitch - lift - elbow), self.roll, self.jaw
                if all(low <= angle <= high for angle, (low, high) in zip(angles[:GRIPPER], self.limits, strict=False)):
                    yield angles
