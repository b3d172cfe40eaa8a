"""`lerobot:mock`: ideal servos in virtual time, with no physics and nothing around them."""

from math import inf

from quackd_mcp.bodies.arm.control.servos import Servos, Telemetry
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import JOINTS, Pose


class MockServos(Servos):
    virtual_time = True

    def __init__(self, model: ArmModel) -> None:
        super().__init__(model)
        self.stiffness = (inf,) * len(JOINTS)
        self._position = model.folded
        self._torque = True

    def read(self, now_s: float) -> Telemetry:
        return Telemetry(self._position, self._position, (self._torque,) * len(JOINTS))

    def write(self, goal: Pose, speed: Pose) -> None:
        self._position = goal

    def enable(self, goal: Pose, speed: Pose) -> None:
        self._position, self._torque = goal, True

    def release(self) -> None:
        self._torque = False
