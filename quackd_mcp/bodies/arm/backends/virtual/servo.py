"""One virtual STS3215: its registers, a shaft that chases the goal, and the faults that a test can switch on."""

from math import copysign, exp, inf

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.calibration import Motor
from quackd_mcp.common.numbers import clamp

_FASTEST = 3000
_OVERLOAD_TIME, _OVERLOAD_LEVEL = reg.Register(35), reg.Register(36)


class VirtualServo:
    """Lengths are in ticks. It starts limp, as LeRobot leaves it, with the power-up goal of 0."""

    def __init__(self, motor: Motor, position: float, gripper: bool) -> None:
        self.memory = bytearray(256)
        self.position = position
        self.obstacles = (-inf, inf)
        """The shaft cannot leave this span."""
        self.sag = 0.0
        """Added to wherever it is sent, as gravity or friction would."""
        self.lag_s = 0.03
        self.goal_enables_torque = False
        """Reports differ on whether real servos do this."""
        self.silent = False
        self.drop = self.corrupt = self.ignore_writes = 0
        """How many of its next replies, or writes, go wrong."""
        self.pinned: dict[reg.Register, int] = {}
        """Registers that read as these raw values, whatever happens."""
        self._overloaded_s = 0.0
        settings = {
            reg.FIRMWARE_MAJOR: 3,
            reg.FIRMWARE_MINOR: 10,
            reg.MODEL: reg.STS3215,
            reg.ID: motor.id,
            reg.PHASE: 12,
            reg.MIN_POSITION: motor.range_min,
            reg.MAX_POSITION: motor.range_max,
            reg.HOMING_OFFSET: motor.homing_offset,
            reg.MIN_VOLTS: 40,
            reg.MAX_VOLTS: 140,
            reg.VOLTS: 121,
            reg.MAX_TORQUE: 1000,
            reg.TORQUE_CAP: 1000,
            reg.HEAT: 30,
            reg.GAIN: 16,
            _OVERLOAD_TIME: 200,
            _OVERLOAD_LEVEL: 25 if gripper else 80,
        }
        for register, value in settings.items():
            self[register] = value

    def __getitem__(self, register: reg.Register) -> int:
        return register.of(self.memory)

    def __setitem__(self, register: reg.Register, value: int) -> None:
        self.memory[register.address : register.end] = register.pack(value)

    def read(self, address: int, size: int) -> bytes:
        self[reg.POSITION] = round(self.position)
        for register, value in self.pinned.copy().items():
            self[register] = value
        return bytes(self.memory[address : address + size]).ljust(size, b"\0")

    def write(self, address: int, data: bytes) -> None:
        if self.ignore_writes:
            self.ignore_writes -= 1
            return
        self.memory[address : address + len(data)] = data
        if self.goal_enables_torque and address <= reg.GOAL.address < address + len(data):
            self[reg.TORQUE] = 1

    @property
    def goal(self) -> float:
        return clamp(self[reg.GOAL], self[reg.MIN_POSITION], self[reg.MAX_POSITION])

    @property
    def speed_cap(self) -> int:
        step = 1 if self[reg.PHASE] & reg.FINE_SPEED else reg.COARSE_STEP
        return min(self[reg.SPEED_CAP] * step or _FASTEST, _FASTEST)

    def advance(self, dt_s: float) -> None:
        if self[reg.TORQUE] == 1:
            self._turn(dt_s)
        self.measure_load(dt_s)

    def _turn(self, dt_s: float) -> None:
        gap, speed = self.goal + self.sag - self.position, self.speed_cap
        # At the speed cap until it is near, then closing as a first-order lag.
        cruise_s = clamp(abs(gap) / speed - self.lag_s, 0, dt_s)
        left = (abs(gap) - speed * cruise_s) * exp((cruise_s - dt_s) / self.lag_s)
        self.position = clamp(self.position + gap - copysign(left, gap), *self.obstacles)

    def measure_load(self, dt_s: float) -> None:
        duty = clamp((self.goal - self.position) * self[reg.GAIN] / 4, -1000, 1000) if self[reg.TORQUE] == 1 else 0
        self[reg.LOAD] = round(duty)
        self._overloaded_s = self._overloaded_s + dt_s if abs(duty) > self[_OVERLOAD_LEVEL] * 10 else 0
        if self._overloaded_s > self[_OVERLOAD_TIME] / 100:
            self[reg.ALARMS] |= reg.OVERLOAD
