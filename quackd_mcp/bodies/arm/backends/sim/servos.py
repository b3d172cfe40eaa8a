"""`lerobot:mujoco`: six servos in a world with physics."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from quackd_mcp.bodies.arm.backends.mock import FOLDED
from quackd_mcp.bodies.arm.backends.sim.scene import Thing, load_scene
from quackd_mcp.bodies.arm.control.servos import GRIPPER, JAW_SHUT_DEG, Pose, Servos, Telemetry, clamp
from quackd_mcp.bodies.arm.models.geometry import Angles
from quackd_mcp.bodies.seam import Setup

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.backends.sim.physics import Physics


START = FOLDED


class SimServos(Servos):
    physics: "Physics"
    """There once the servos are open. Other threads may use its `model` and its `world`, and never its `data`."""

    def __init__(self, things: Sequence[Thing], start: Pose = START) -> None:
        self.things = things
        self._goal = start
        self._torque = True

    def open(self) -> None:
        from quackd_mcp.bodies.arm.backends.sim.physics import Physics

        self.physics = Physics(self.things, self._angles(self._goal))

    def read(self, now_s: float) -> Telemetry:
        self.physics.advance(now_s)
        *arm, jaw = map(math.degrees, self.physics.world.angles)
        position = (*arm, (jaw - JAW_SHUT_DEG) / self.jaw_span_deg * 100)
        return Telemetry(position, self._goal, (self._torque,) * 6)

    def write(self, goal: Pose, speed: Pose) -> None:
        self._goal = tuple(clamp(value, *ends) for value, ends in zip(goal, self.limits, strict=True))
        self.physics.drive(self._angles(self._goal))

    def enable(self, goal: Pose, speed: Pose) -> None:
        self.write(goal, speed)
        self._torque = True
        self.physics.power(True)

    def release(self) -> None:
        self._torque = False
        self.physics.power(False)

    def _angles(self, pose: Pose) -> Angles:
        jaw = JAW_SHUT_DEG + pose[GRIPPER] / 100 * self.jaw_span_deg
        return [math.radians(value) for value in (*pose[:GRIPPER], jaw)]


def make(setup: Setup) -> SimServos:
    return SimServos(load_scene(setup.options.scene, setup.options.seed))
