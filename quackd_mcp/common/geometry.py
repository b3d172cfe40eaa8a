"""Points, frames and boxes in metres, with z up. Plain Python, so that reading a robot's state imports nothing slow."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from quackd_mcp.common.numbers import rounded

Vector = tuple[float, float, float]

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

    @property
    def yaw(self) -> float:
        """The direction of its x axis seen from above, in radians anticlockwise."""
        return math.atan2(self.x[1], self.x[0])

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


def upright(origin: Vector, yaw: float = 0.0) -> Frame:
    return turned(origin, Z, yaw)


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

    def padded(self, by: Vector) -> "Box":
        return Box(self.frame, shifted(self.half, by))

    def z_along(self, direction: Vector) -> "Box":
        """The same box with its axes named afresh, still right-handed, so that z is the nearest to `direction`."""
        axes = self.frame[1:]
        z = max(range(3), key=lambda axis: abs(dot(axes[axis], direction)))
        x, y, sign = (z + 1) % 3, (z + 2) % 3, math.copysign(1, dot(axes[z], direction))
        frame = Frame(self.centre, axes[x], shifted((0, 0, 0), axes[y], sign), shifted((0, 0, 0), axes[z], sign))
        return Box(frame, (self.half[x], self.half[y], self.half[z]))

    def contains(self, point: Vector) -> bool:
        return all(abs(at) <= half for at, half in zip(self.frame.inverse().point(point), self.half, strict=True))

    def gap_to(self, other: "Box") -> float:
        """The widest gap between two boxes across any of their faces. It is negative where they overlap."""
        line, sides = shifted(other.centre, self.centre, -1), (*self.frame[1:], *other.frame[1:])
        return max(abs(dot(line, side)) - self.reach(side) - other.reach(side) for side in sides)

    def crossed_by(self, point: Vector, direction: Vector) -> bool:
        """Whether a line passes through it."""
        inside = self.frame.inverse()
        slabs = [
            sorted((side - start) / (step or 1e-12) for side in (-half, half))
            for start, step, half in zip(inside.point(point), inside.direction(direction), self.half, strict=True)
        ]
        return max(enters for enters, _ in slabs) <= min(leaves for _, leaves in slabs)


def between(low: Vector, high: Vector) -> Box:
    half = (high[0] - low[0]) / 2, (high[1] - low[1]) / 2, (high[2] - low[2]) / 2
    return Box(Frame(shifted(low, half)), half)


def enclosing(boxes: Iterable[Box]) -> Box:
    x, y, z = zip(*(corner for box in boxes for corner in box.corners()), strict=True)
    return between((min(x), min(y), min(z)), (max(x), max(y), max(z)))


def by_axis(position: Vector) -> dict[str, float]:
    """A position as JSON, to the millimetre."""
    return {axis: rounded(value, 3) for axis, value in zip("xyz", position, strict=True)}


def in_metres(position: Vector) -> str:
    return ", ".join(f"{axis}={value:.3f}" for axis, value in by_axis(position).items())
