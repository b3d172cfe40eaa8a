"""From a place to the angles that reach it, in closed form.

The pan joint turns a vertical plane, three joints bend within it, and the wrist rolls about the fingers' axis. So a
position, a pitch and a roll leave at most four answers: facing the target or leaning back to it, elbow up or down.
"""

import math
from cmath import phase, rect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quackd_mcp.bodies.arm.models.geometry import HAND, LINKS, TOOL, Angles, Frame, Vector, Y, Z, turned
from quackd_mcp.common.numbers import wrapped

Limits = Sequence[tuple[float, float]]
"""Each model angle's least and greatest value, in radians."""

DOWN = math.pi / 2
ROLL, JAW = 4, 5

_PAN, _LIFT, _ELBOW, _WRIST, _ROLL = (link.origin for link in LINKS[:JAW])
PAN_AXIS = complex(_PAN[0], 0)
# Points in the arm's plane are complex numbers: outwards from the pan axis, and up.
SHOULDER = complex(_LIFT[0], _PAN[2] + _LIFT[2])
UPPER_ARM, FOREARM = complex(_ELBOW[0], _ELBOW[2]), complex(_WRIST[0], _WRIST[2])


def pitch_of(angles: Angles) -> float:
    """How far the fingers point below level."""
    return wrapped(angles[1] + angles[2] + angles[3])


def bearing_of(target: Vector) -> float:
    """The direction of a place from the pan axis, anticlockwise from straight ahead."""
    return phase(complex(*target[:2]) - PAN_AXIS)


def hand_axes(pan: float, pitch: float, roll: float) -> Frame:
    nowhere, hand = (0.0, 0.0, 0.0), LINKS[HAND]
    return turned(nowhere, Z, -pan).then(turned(nowhere, Y, pitch)).then(turned(nowhere, hand.axis, roll + hand.skew))


def roll_towards(direction: Vector, pan: float, pitch: float) -> float:
    """The roll at which the jaw opens most nearly towards `direction`."""
    _, aside, across = hand_axes(pan, pitch, 0).inverse().direction(direction)
    return math.atan2(aside, across)


@dataclass(frozen=True)
class Reach:
    """What one arm can reach with one point of its hand."""

    limits: Limits
    roll: float
    jaw: float
    point: Vector = TOOL

    def plane(self, target: Vector, back: bool) -> tuple[float, float, complex]:
        """The pan that brings the point in line with `target`, how far out that is, and the point from the wrist."""
        hand = LINKS[HAND]
        along, aside, across = turned(_ROLL, hand.axis, self.roll + hand.skew).point(self.point)
        aside += _LIFT[1]
        out = math.sqrt(max(abs(complex(*target[:2]) - PAN_AXIS) ** 2 - aside**2, 0)) * (-1 if back else 1)
        return wrapped(math.atan2(aside, out) - bearing_of(target)), out, complex(along, across)

    def solutions(self, target: Vector, pitches: Sequence[float], back: bool = False) -> Iterator[Angles]:
        """Angles within the limits that put the point at `target`, for each of `pitches` in turn."""
        pan, out, hand = self.plane(target, back)
        if not out or not self.limits[0][0] <= pan <= self.limits[0][1]:
            return
        for pitch in pitches:
            wrist = complex(out, target[2]) - hand * rect(1, -pitch) - SHOULDER
            cosine = (abs(wrist) ** 2 - abs(UPPER_ARM) ** 2 - abs(FOREARM) ** 2) / (2 * abs(UPPER_ARM * FOREARM))
            for bend in (math.acos(cosine), -math.acos(cosine)) if abs(cosine) <= 1 else ():
                elbow = wrapped(bend - phase(UPPER_ARM / FOREARM))
                lift = phase((UPPER_ARM + FOREARM * rect(1, -elbow)) / wrist)
                angles = pan, lift, elbow, wrapped(pitch - lift - elbow), self.roll, self.jaw
                if all(low <= angle <= high for angle, (low, high) in zip(angles[:JAW], self.limits, strict=False)):
                    yield angles
