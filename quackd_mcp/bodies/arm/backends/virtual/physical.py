"""The virtual bus with MuJoCo behind it, so that the real driver meets gravity, a table and things to grip."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.calibration import DEG_PER_TICK, Calibration
from quackd_mcp.bodies.arm.backends.sim.physics import Physics
from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, Pose
from quackd_mcp.bodies.arm.models.motor import STS3215_MOTOR, ServoMotor
from quackd_mcp.common.geometry import Vector
from quackd_mcp.common.numbers import clamp

_RAD_PER_TICK = math.radians(DEG_PER_TICK)


class PhysicalBus(VirtualBus):
    """The arm starts limp, in a hand that keeps it at `pose` until torque comes on. `physics.world` is the truth."""

    def __init__(
        self,
        path: Path,
        calibration: Calibration,
        model: ArmModel,
        things: Sequence[SimObject] = (),
        pose: Pose | None = None,
        *,
        motor: ServoMotor = STS3215_MOTOR,
        zero_errors_deg: Pose = (0.0,) * GRIPPER,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        """A joint's true angle is its reading plus its zero error. The registers show `motor`'s volts and gain."""
        self.clock, self._motor = clock, motor
        self._zeros = [math.radians(degrees) for degrees in (*zero_errors_deg, model.jaw_shut_deg)]
        super().__init__(path, calibration, pose or model.folded)
        for servo in self.servos:
            servo[reg.VOLTS] = round(motor.volts * 10)
        # The gripper keeps LeRobot's gain, which goes with its overload setting.
        for servo in self.servos[:GRIPPER]:
            servo[reg.GAIN] = round(motor.gain)
        angles = [self._angle(joint, servo.position) for joint, servo in enumerate(self.servos)]
        self.physics = Physics(model, things, angles, motor)
        # A calibration's range is where the jaw was seen to stop, and jaws differ. Short of it, opening would overload.
        self.physics.move_stop(GRIPPER, self._angle(GRIPPER, calibration.ticks(GRIPPER, 100)))
        self.physics.hold(angles)

    def now(self) -> float:
        return self.clock()

    def move_by_hand(self, angles_deg: Pose) -> None:
        """Keep the first five joints of the limp arm at these true angles, until torque next comes on."""
        with self._lock:
            self.physics.hold([*map(math.radians, angles_deg[:GRIPPER]), self.physics.world.angles[GRIPPER]])
        self.advance()

    def put(self, name: str, centre: Vector, yaw_deg: float = 0) -> None:
        with self._lock:
            self.physics.put(name, centre, math.radians(yaw_deg))

    def _turn_shafts(self, now_s: float, dt_s: float) -> None:
        physics, servos = self.physics, list(enumerate(self.servos))
        for joint, servo in servos:
            cap = min(self._motor.max_duty, servo[reg.TORQUE_CAP] / 1000)
            motor = replace(self._motor, gain=servo[reg.GAIN], max_duty=cap)
            physics.power(joint, motor if servo[reg.TORQUE] == 1 else None)
            physics.confine(joint, *sorted(self._angle(joint, ticks) for ticks in servo.obstacles))
        goals = [self._angle(joint, servo.goal) for joint, servo in servos]
        physics.drive(goals, [servo.speed_cap * _RAD_PER_TICK for _, servo in servos])
        physics.advance(now_s)
        for (joint, servo), angle in zip(servos, physics.world.angles, strict=True):
            zero, per_unit = self.calibration.scale(joint)
            ticks = zero + (angle - self._zeros[joint]) / math.copysign(_RAD_PER_TICK, per_unit)
            servo.position = clamp(ticks, 0, reg.TURN - 1)
            servo.measure_load(dt_s)

    def _angle(self, joint: int, ticks: float) -> float:
        zero, per_unit = self.calibration.scale(joint)
        return self._zeros[joint] + (ticks - zero) * math.copysign(_RAD_PER_TICK, per_unit)
