"""`lerobot:mujoco`: six servos in a world with physics."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.control.grip import SQUEEZE
from quackd_mcp.bodies.arm.control.servos import Servos, Telemetry
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Angles, Pose, clamp_pose

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.backends.sim.physics import Physics


class SimServos(Servos):
    physics: "Physics"
    """There once the servos are open. Other threads may use its `model` and its `world`, and never its `data`."""

    def __init__(
        self, model: ArmModel, things: Sequence[SimObject], start: Pose | None = None, gripping: bool = False
    ) -> None:
        super().__init__(model)
        self.things = things
        self._start = start = start or model.folded
        self._goal = (*start[:GRIPPER], start[GRIPPER] - SQUEEZE * gripping)
        self._torque = True

    def open(self) -> None:
        from quackd_mcp.bodies.arm.backends.sim.physics import Physics

        self.physics = Physics(self.model, self.things, self._angles(self._start))
        self.physics.drive(self._angles(self._goal))

    def read(self, now_s: float) -> Telemetry:
        self.physics.advance(now_s)
        *arm, jaw = map(math.degrees, self.physics.world.angles)
        position = (*arm, (jaw - self.model.jaw_shut_deg) / self.jaw_span_deg * 100)
        return Telemetry(position, self._goal, (self._torque,) * len(JOINTS))

    def write(self, goal: Pose, speed: Pose) -> None:
        self._goal = clamp_pose(goal, self.limits)
        self.physics.drive(self._angles(self._goal))

    def enable(self, goal: Pose, speed: Pose) -> None:
        self.write(goal, speed)
        self._torque = True
        self.physics.power(True)

    def release(self) -> None:
        self._torque = False
        self.physics.power(False)

    def _angles(self, pose: Pose) -> Angles:
        jaw = self.model.jaw_shut_deg + pose[GRIPPER] / 100 * self.jaw_span_deg
        return [math.radians(value) for value in (*pose[:GRIPPER], jaw)]
