"""What the shared verbs need of a robot, simulated or real. Metres and radians; x is forward and y is left."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import anyio

from quackd_mcp.bodies.seam import Call, Picture
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.numbers import clamp, rounded, wrapped

TICK_S = 0.05
LIFT = "lift_mm"
"""A lift is read and driven as one more joint."""


class Twist(NamedTuple):
    vx: float = 0.0
    vy: float = 0.0
    wz: float = 0.0

    @property
    def at_rest(self) -> bool:
        """Within the noise of wheel encoders."""
        return math.hypot(self.vx, self.vy) <= 0.02 and abs(self.wz) <= 0.05


class Pose(NamedTuple):
    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0

    def after(self, twist: Twist, seconds: float) -> "Pose":
        """Where a short step leads."""
        turned = twist.wz * seconds
        cos, sin = math.cos(self.heading + turned / 2), math.sin(self.heading + turned / 2)
        x = self.x + (twist.vx * cos - twist.vy * sin) * seconds
        return Pose(x, self.y + (twist.vx * sin + twist.vy * cos) * seconds, wrapped(self.heading + turned))

    def step_to(self, other: "Pose") -> Twist:
        """The twist that leads to `other` in one second."""
        turned, dx, dy = wrapped(other.heading - self.heading), other.x - self.x, other.y - self.y
        cos, sin = math.cos(self.heading + turned / 2), math.sin(self.heading + turned / 2)
        return Twist(dx * cos + dy * sin, dy * cos - dx * sin, turned)


class Head(NamedTuple):
    """Degrees, positive to the left and up."""

    yaw: float = 0.0
    pitch: float = 0.0


class SeenObject(NamedTuple):
    label: str
    gap_m: float
    """From the robot's edge to the thing's."""
    bearing: float
    """From the body's heading, wherever the head points."""

    def __str__(self) -> str:
        degrees = round(math.degrees(self.bearing))
        side = f"{abs(degrees)} deg {'left' if degrees > 0 else 'right'}" if degrees else "straight ahead"
        return f"{self.label} {self.gap_m:.2f} m away, {side}"

    def fields(self) -> dict[str, Any]:
        bearing_deg = rounded(math.degrees(self.bearing), 1)
        return {"label": self.label, "distance_m": rounded(self.gap_m, 2), "bearing_deg": bearing_deg}


@dataclass(frozen=True)
class BaseState:
    """One sample. What a robot does not report is None."""

    pose: Pose
    twist: Twist
    posture: str | None = None
    """Only `standing` may walk."""
    doing: str | None = None
    """The built-in move that is running."""
    head: Head | None = None
    joints: Mapping[str, float] = field(default_factory=dict)
    battery: float | None = None
    holding: bool | None = None
    seen: tuple[SeenObject, ...] | None = None
    ball: tuple[float, float] | None = None
    touching: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class BaseCommand:
    """What to do for the next tick. The default is to stand still, with every joint at its last goal."""

    twist: Twist = field(default_factory=Twist)
    joints: Mapping[str, float] = field(default_factory=dict)


class Base(ABC):
    """Trouble in any method but `halt` is a `QuackdError`."""

    limits: Twist
    has_camera = True

    @abstractmethod
    def sense(self) -> BaseState:
        """The newest sample. A stale one is an error, so every loop that reads ends when the robot goes quiet."""

    @abstractmethod
    def send(self, order: BaseCommand) -> None:
        """An order lasts a fraction of a second, so a motion sends it on every tick."""

    @abstractmethod
    def halt(self) -> None: ...

    @abstractmethod
    async def picture(self) -> Picture: ...

    async def act(self, action: str, detail: Any = None) -> None:
        """Start a `skill` or a `sound` by its name, a `look` at a `Head`, or `enable` the legs."""
        raise QuackdError(f"this robot has no {action}")

    async def tick(self, seconds: float = TICK_S) -> None:
        await anyio.sleep(seconds)

    def now(self) -> float:
        return time.monotonic()

    @property
    def never_connected(self) -> bool:
        """Whether no link has been opened yet, as in the spare server that a chat host starts."""
        return False

    async def connect(self) -> None:  # noqa: B027
        pass

    async def fresh(self) -> BaseState:
        """A sample that was taken after everything sent so far."""
        return self.sense()

    async def close(self) -> str | None:
        """Return what the operator should be told."""
        return None

    def clamped(self, twist: Twist) -> Twist:
        return Twist(*(clamp(rate, -most, most) for rate, most in zip(twist, self.limits, strict=True)))

    async def until(self, done: Callable[[BaseState], bool], limit_s: float, call: Call, doing: str) -> bool:
        began = self.now()
        while not done(self.sense()):
            if (spent := self.now() - began) >= limit_s:
                return False
            call.progress(spent / limit_s, doing)
            await self.tick()
        return True

    async def still_moving(self, limit_s: float = 1.5) -> str | None:
        """Wait for the robot to be still. Return what keeps moving, if it never is."""
        before, deadline = self.sense(), self.now() + limit_s
        while (moving := _moving(before, after := await self.fresh())) and self.now() < deadline:
            before = after
            await self.tick()
        return moving


def _moving(before: BaseState, after: BaseState) -> str | None:
    step = before.pose.step_to(after.pose)
    # A biped sways as it stands.
    if math.hypot(step.vx, step.vy) > 0.01 or abs(step.wz) > 0.03 or not after.twist.at_rest:
        return "the base"
    turning = (name for name, value in after.joints.items() if abs(value - before.joints.get(name, value)) > 1)
    return after.doing or next(turning, None)
