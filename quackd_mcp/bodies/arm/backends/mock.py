"""`lerobot:mock`: ideal servos in virtual time, with no physics and nothing around them."""

from quackd_mcp.bodies.arm.control.servos import Pose, Servos, Telemetry
from quackd_mcp.bodies.seam import Setup

FOLDED = (0.0, -90.0, 90.0, 0.0, 0.0, 100.0)


class MockServos(Servos):
    virtual_time = True

    def __init__(self) -> None:
        self._position: Pose = FOLDED
        self._torque = True

    def read(self, now_s: float) -> Telemetry:
        return Telemetry(self._position, self._position, (self._torque,) * 6)

    def write(self, goal: Pose, speed: Pose) -> None:
        self._position = goal

    def enable(self, goal: Pose, speed: Pose) -> None:
        self._position, self._torque = goal, True

    def release(self) -> None:
        self._torque = False


def make(setup: Setup) -> Servos:
    return MockServos()
