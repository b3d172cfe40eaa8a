"""The SO-101's links, and where they are at given angles. Plain Python, so that reading the state imports nothing slow.

The base frame has x forward, y left and z up, in metres, with the table at z = 0. With every angle at zero the upper
arm points up and the forearm is level, and each link's own axes are the base's, but for the gripper's slight skew.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

Vector = tuple[float, float, float]
Angles = Sequence[float]
"""The model's six angles in radians, in bus order. The last is the jaw's."""

X, Y, Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def shifted(point: Vector, direction: Vector, by: float = 1.0) -> Vector:
    return point[0] + by * direction[0], point[1] + by * direction[1], point[2] + by * direction[2]


class Frame(NamedTuple):
    """An origin and three axes, given in the frame around it."""

    origin: Vector = (0.0, 0.0, 0.0)
    x: Vector = X
    y: Vector = Y
    z: Vector = Z

    def direction(self, own: Vector) -> Vector:
        (a, b, c), (_, x, y, z) = own, self
        return a * x[0] + b * y[0] + c * z[0], a * x[1] + b * y[1] + c * z[1], a * x[2] + b * y[2] + c * z[2]

    def point(self, own: Vector) -> Vector:
        return shifted(self.origin, self.direction(own))

    def then(self, inner: "Frame") -> "Frame":
        return Frame(
            self.point(inner.origin), self.direction(inner.x), self.direction(inner.y), self.direction(inner.z)
        )

    def inverse(self) -> "Frame":
        origin, x, y, z = self
        back = (-dot(origin, x), -dot(origin, y), -dot(origin, z))
        return Frame(back, (x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2]))


def turned(origin: Vector, axis: Vector, angle: float) -> Frame:
    """A frame at `origin`, turned about `axis`, which is X, Y or Z or the negative of one."""
    cos, sin = math.cos(angle), math.sin(angle) * sum(axis)
    if axis[0]:
        return Frame(origin, X, (0.0, cos, sin), (0.0, -sin, cos))
    if axis[1]:
        return Frame(origin, (cos, 0.0, -sin), Y, (sin, 0.0, cos))
    return Frame(origin, (cos, sin, 0.0), (-sin, cos, 0.0), Z)


class Box(NamedTuple):
    frame: Frame
    """At the box's centre."""
    half: Vector

    def seen_from(self, outer: Frame) -> "Box":
        """This box, given in `outer`, in the frame around `outer`."""
        return Box(outer.then(self.frame), self.half)

    @property
    def centre(self) -> Vector:
        return self.frame.origin

    @property
    def top(self) -> float:
        return self.centre[2] + self.reach(Z)

    @property
    def bottom(self) -> float:
        return self.centre[2] - self.reach(Z)

    def corners(self) -> list[Vector]:
        """Bits 2, 1 and 0 of a corner's index say whether it is on the positive side of x, y and z."""
        x, y, z = self.half
        return [self.frame.point((a, b, c)) for a in (-x, x) for b in (-y, y) for c in (-z, z)]

    def reach(self, direction: Vector) -> float:
        """How far the box extends from its centre along a unit vector."""
        return sum(half * abs(dot(axis, direction)) for half, axis in zip(self.half, self.frame[1:], strict=True))


def between(low: Vector, high: Vector) -> Box:
    half = (high[0] - low[0]) / 2, (high[1] - low[1]) / 2, (high[2] - low[2]) / 2
    return Box(Frame(shifted(low, half)), half)


def _mm(x: float, y: float, z: float) -> Vector:
    return x / 1000, y / 1000, z / 1000


def _boxes(*spans: tuple[float, float, float, float, float, float]) -> tuple[Box, ...]:
    """Each from its least and greatest x, then y, then z, in millimetres."""
    return tuple(between(_mm(*span[0::2]), _mm(*span[1::2])) for span in spans)


@dataclass(frozen=True)
class Link:
    name: str
    origin: Vector
    """Where its joint is, in the link before it."""
    axis: Vector
    mass_kg: float
    mass_centre: Vector
    boxes: tuple[Box, ...]
    """Together they enclose the maker's printed parts and servos. The fingers' inner faces are exact."""
    skew: float = 0.0
    """Added to the joint's angle."""


BASE = _boxes(
    (-22.4, -4.0, -44.7, 44.7, -2.4, 15.3),
    (-4.0, 38.0, -55.5, 55.5, -2.4, 15.3),
    (38.0, 64.7, -47.5, 47.5, -2.4, 15.3),
    (-31.0, 26.0, -25.7, 25.3, 15.3, 69.6),
    (26.0, 53.1, -19.2, 19.0, 25.4, 63.9),
)
_SHOULDER = _boxes(
    (-12.2, 47.6, -23.0, 23.0, -46.2, 10.1),
    (12.5, 50.6, -26.4, 28.8, 10.1, 38.2),
    (18.0, 42.8, -19.8, 19.9, 38.2, 63.0),
    (19.5, 41.3, -19.8, 19.9, 63.0, 64.4),
)
_UPPER_ARM = _boxes(
    (-12.0, 12.0, -13.5, 53.8, -12.0, 70.0),
    (-12.0, 12.6, -11.7, 48.1, 70.0, 130.2),
    (12.6, 38.2, -1.5, 38.1, 100.1, 125.0),
)
_FOREARM = _boxes(
    (-12.0, 90.5, -12.0, 52.4, -12.0, 12.0),
    (90.5, 118.9, -8.2, 48.2, -15.0, 21.9),
    (118.9, 145.1, -1.5, 38.1, -7.2, 17.6),
)
_WRIST = _boxes(
    (-12.0, 22.0, -9.0, 53.1, -12.0, 12.0),
    (22.0, 65.9, -9.0, 53.3, -15.7, 20.0),
)
_GRIPPER = _boxes(
    (-1.0, 4.9, -22.8, 12.0, -19.5, 12.0),
    (4.9, 37.5, -28.0, 24.0, -20.0, 30.4),
    (4.9, 37.5, -19.4, 19.4, -35.2, -20.0),
    (37.5, 52.0, -16.0, 15.5, -35.2, -13.3),
    (52.0, 65.0, -10.4, 10.0, -32.0, -11.6),
    (65.0, 85.0, -8.9, 8.5, -27.3, -9.9),
    (85.0, 94.3, -7.4, 7.0, -20.0, -9.9),
    (94.3, 104.5, -6.2, 5.8, -16.6, -7.9),
)
_JAW = _boxes(
    (-10.0, 22.5, -42.9, 5.1, -10.0, 10.0),
    (22.5, 42.0, -31.9, -5.9, -8.3, 7.7),
    (42.0, 61.8, -27.5, -10.3, -8.3, 5.7),
    (61.8, 71.8, -26.1, -11.7, -10.3, 2.6),
    (71.8, 82.0, -24.8, -13.0, -12.3, -2.3),
)
LINKS = (
    Link("shoulder", _mm(38.835, 0, 62.4), (0, 0, -1), 0.100, _mm(31, 0, 25), _SHOULDER),
    Link("upper arm", _mm(30.399, -18.278, 54.2), Y, 0.103, _mm(8, 18, 90), _UPPER_ARM),
    Link("forearm", _mm(28, 0, 112.57), Y, 0.104, _mm(98, 18, 3), _FOREARM),
    Link("wrist", _mm(134.9, 0, 5.2), Y, 0.079, _mm(39, 28, 0), _WRIST),
    Link("gripper", _mm(61.1, 18.1, 0), (-1, 0, 0), 0.087, _mm(25, 0, 0), _GRIPPER, skew=math.radians(-2.789)),
    Link("jaw", _mm(23.4, 18.8, 20.2), (0, -1, 0), 0.012, _mm(30, -19, -2), _JAW),
)
HAND = 4
"""The index of the link with the fixed finger. Its x runs along the fingers, and the jaw opens towards its z."""
TOOL = _mm(98.127, -0.218, -7.9)
"""The tool point, in that link: on the fixed finger's inner face, 6 mm from its tip."""


_JAW_PAD = _mm(77, -19, -12.3)


def jaw_gap(angle: float) -> float:
    """How wide a thing fits between the fingertips."""
    return turned(LINKS[-1].origin, LINKS[-1].axis, angle).point(_JAW_PAD)[2] - TOOL[2]


def jaw_angle(gap: float) -> float:
    along, _, across = _JAW_PAD
    return math.asin((gap + TOOL[2] - LINKS[-1].origin[2]) / math.hypot(along, across)) - math.atan2(across, along)


def link_frames(angles: Angles) -> list[Frame]:
    """Each of `LINKS` in the base frame."""
    frames, frame = [], Frame()
    for link, angle in zip(LINKS, angles, strict=True):
        frame = frame.then(turned(link.origin, link.axis, angle + link.skew))
        frames.append(frame)
    return frames


def link_boxes(angles: Angles) -> dict[str, list[Box]]:
    """The whole arm as boxes in the base frame, by link."""
    placed = zip(LINKS, link_frames(angles), strict=True)
    return {"base": list(BASE)} | {link.name: [box.seen_from(frame) for box in link.boxes] for link, frame in placed}


def tool_position(angles: Angles) -> Vector:
    return link_frames(angles)[HAND].point(TOOL)


def rounded(position: Vector) -> dict[str, float]:
    # Adding zero turns -0.0 into 0.0.
    return {axis: round(value, 3) + 0.0 for axis, value in zip("xyz", position, strict=True)}


def in_metres(position: Vector) -> str:
    return ", ".join(f"{axis}={value:.3f}" for axis, value in rounded(position).items())
