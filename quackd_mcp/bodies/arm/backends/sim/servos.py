"""`lerobot:mujoco`: six servos in a world with physics."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.backends.sim.start import start_angles
from quackd_mcp.bodies.arm.control.grip import SQUEEZE
from quackd_mcp.bodies.arm.control.servos import Servos, Telemetry
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose, clamp_pose
from quackd_mcp.bodies.arm.models.motor import GRIPPER_DUTY, STS3215_MOTOR, ServoMotor

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.backends.sim.physics import Physics

_PAST_TRAVEL = 2.0


class SimServos(Servos):
    physics: "Physics"
    """There once the servos are open. Other threads may use its `model` and its `world`, and never its `data`."""

    def __init__(
        self,
        model: ArmModel,
        things: Sequence[SimObject],
        start: Pose | None = None,
        gripping: bool = False,
        motor: ServoMotor = STS3215_MOTOR,
    ) -> None:
        """The controller is not told of `motor`, so another one tries it on servos that it does not expect."""
        super().__init__(model)
        # As on a real arm, a goal may lie a little past the travel, which leaves room to allow for sag.
        self.limits = (*((low - _PAST_TRAVEL, high + _PAST_TRAVEL) for low, high in model.travel[:GRIPPER]), (0, 100))
        self.things, self._motor = things, motor
        self._start = start = start or model.folded
        # The goals under which the arm stands at `start`.
        torques = model.holding_torques(start_angles(model, start))[0][:GRIPPER]
        goal = (angle + math.degrees(torque / motor.stiffness) for angle, torque in zip(start, torques, strict=False))
        self._goal = clamp_pose((*goal, start[GRIPPER] - SQUEEZE * gripping), self.limits)
        self._torque = True

    def open(self) -> None:
        from quackd_mcp.bodies.arm.backends.sim.physics import Physics

        self.physics = Physics(self.model, self.things, start_angles(self.model, self._start), self._motor)
        self._power(True)
        self.physics.drive(start_angles(self.model, self._goal))

    def read(self, now_s: float) -> Telemetry:
        self.physics.advance(now_s)
        *arm, jaw = map(math.degrees, self.physics.world.angles)
        position = (*arm, (jaw - self.model.jaw_shut_deg) / self.jaw_span_deg * 100)
        return Telemetry(position, self._goal, (self._torque,) * len(JOINTS))

    def write(self, goal: Pose, speed: Pose) -> None:
        self._goal = clamp_pose(goal, self.limits)
        degrees = (*speed[:GRIPPER], speed[GRIPPER] / 100 * self.jaw_span_deg)
        self.physics.drive(start_angles(self.model, self._goal), [*map(math.radians, degrees)])

    def enable(self, goal: Pose, speed: Pose) -> None:
        self.write(goal, speed)
        self._power(True)

    def release(self) -> None:
        self._power(False)

    def _power(self, on: bool) -> None:
        self._torque = on
        for joint, motor in enumerate([*[self._motor] * GRIPPER, replace(self._motor, max_duty=GRIPPER_DUTY)]):
            self.physics.power(joint, motor if on else None)
