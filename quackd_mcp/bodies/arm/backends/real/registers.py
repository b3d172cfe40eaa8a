"""The STS3215's memory table. Words are little-endian, and a signed one is a sign bit and a magnitude."""

from dataclasses import dataclass

TURN = 4096
STS3215 = 777


@dataclass(frozen=True)
class Register:
    address: int
    size: int = 1
    sign_bit: int | None = None

    def pack(self, value: int) -> bytes:
        if self.sign_bit and value < 0:
            value = -value | 1 << self.sign_bit
        return value.to_bytes(self.size, "little")

    def of(self, memory: bytes | bytearray) -> int:
        """Its value in an image of the table that starts at address 0."""
        value = int.from_bytes(memory[self.address : self.end], "little")
        return -(value ^ 1 << self.sign_bit) if self.sign_bit and value >> self.sign_bit & 1 else value

    @property
    def end(self) -> int:
        return self.address + self.size


# EEPROM, which is only ever read.
FIRMWARE_MAJOR, FIRMWARE_MINOR, MODEL, ID = Register(0), Register(1), Register(3, 2), Register(5)
MIN_POSITION, MAX_POSITION = Register(9, 2), Register(11, 2)
MAX_VOLTS, MIN_VOLTS, MAX_TORQUE, PHASE = Register(14), Register(15), Register(16, 2), Register(18)
GAIN, HOMING_OFFSET, MODE = Register(21), Register(31, 2, sign_bit=11), Register(33)

TORQUE, ACCELERATION = Register(40), Register(41)
GOAL, PWM, SPEED_CAP = Register(42, 2, sign_bit=15), Register(44, 2), Register(46, 2)
TORQUE_CAP = Register(48, 2)

POSITION, LOAD = Register(56, 2, sign_bit=15), Register(60, 2, sign_bit=10)
VOLTS, HEAT, ALARMS = Register(62), Register(63), Register(65)

# Bits of PHASE. Without the first, speeds count in steps of 50 ticks a second.
FINE_SPEED, MULTI_TURN = 0x04, 0x10
COARSE_STEP = 50
"""Also the precision of fine speeds, so a smaller cap might round to 0, which means no cap at all."""
OVERLOAD = 0x20
_ALARM_NAMES = {0x01: "voltage", 0x02: "encoder", 0x04: "heat", 0x08: "current", OVERLOAD: "overload"}


def alarm_names(bits: int) -> str:
    return " and ".join(_ALARM_NAMES.get(1 << bit, f"unknown ({1 << bit:#x})") for bit in range(8) if bits >> bit & 1)
