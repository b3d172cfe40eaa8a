"""Six virtual servos behind a pty that speaks Feetech's wire format. It shares no framing code with the SDK."""

import os
import select
import threading
import time
import tty
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.calibration import Calibration
from quackd_mcp.bodies.arm.backends.virtual.servo import VirtualServo
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose

PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83
BROADCAST = 0xFE
# Ten bits a byte at one megabaud.
BYTE_S = 1e-5

_MOTORS = (
    (-310, 790, 3290),
    (1204, 860, 3230),
    (-987, 930, 3150),
    (655, 880, 3200),
    (42, 0, 4095),
    (-1500, 2030, 3470),
)


def example_calibration() -> Calibration:
    keys = ("id", "drive_mode", "homing_offset", "range_min", "range_max")
    motors = (dict(zip(keys, (servo, 0, *motor), strict=True)) for servo, motor in enumerate(_MOTORS, 1))
    return Calibration.model_validate(dict(zip(JOINTS, motors, strict=True)))


@dataclass(frozen=True)
class Written:
    at: float
    servo: int
    address: int
    data: bytes

    def value(self, register: reg.Register) -> int | None:
        """What this wrote to `register`, if anything."""
        covered = self.address <= register.address and register.end <= self.address + len(self.data)
        return register.of(bytes(self.address) + self.data) if covered else None


class VirtualBus:
    """Use as a context manager. `path` is a link that outlives being unplugged."""

    def __init__(self, path: Path, calibration: Calibration, pose: Pose = SO101.folded) -> None:
        self.path, self.calibration = path, calibration
        self.servos = [
            VirtualServo(motor, calibration.ticks(joint, pose[joint]), joint == GRIPPER)
            for joint, motor in enumerate(calibration.motors)
        ]
        self.writes: deque[Written] = deque(maxlen=100_000)
        self.packets = 0
        self.wire_time = False
        """Whether a reply takes as long as its bytes would."""
        self.late_s = 0.0
        """Holds back the next reply."""
        self.noise = b""
        """Sent before every reply."""
        self._lock = threading.Lock()
        self._advanced = self.now()
        self._plugged: tuple[threading.Thread, int, int, int, int] | None = None

    def __enter__(self) -> Self:
        self.plug()
        return self

    def __exit__(self, *error: object) -> None:
        self.unplug()

    def plug(self) -> None:
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        self.path.unlink(missing_ok=True)
        self.path.symlink_to(os.ttyname(theirs))
        pulled, pull = os.pipe()
        thread = threading.Thread(target=self._serve, args=(ours, pulled), name="virtual bus", daemon=True)
        self._plugged = thread, pull, pulled, ours, theirs
        thread.start()

    def unplug(self) -> None:
        if self._plugged:
            (thread, *handles), self._plugged = self._plugged, None
            self.path.unlink(missing_ok=True)
            os.write(handles[0], b".")
            thread.join()
            for handle in handles:
                os.close(handle)

    def pose(self) -> Pose:
        """Where the shafts truly are."""
        self.advance()
        return tuple(self.calibration.value(joint, round(servo.position)) for joint, servo in enumerate(self.servos))

    def now(self) -> float:
        return time.monotonic()

    def advance(self) -> None:
        with self._lock:
            now = self.now()
            self._turn_shafts(now, now - self._advanced)
            self._advanced = now

    def _turn_shafts(self, now_s: float, dt_s: float) -> None:
        for servo in self.servos:
            servo.advance(dt_s)

    def _serve(self, wire: int, pulled: int) -> None:
        heard = bytearray()
        while pulled not in select.select([wire, pulled], [], [])[0]:
            heard += os.read(wire, 4096)
            for packet in _packets(heard):
                self.packets += 1
                self.advance()
                reply = b"".join(self._obey(packet[2], packet[4], packet[5:-1]))
                if self.wire_time:
                    time.sleep((len(packet) + len(reply)) * BYTE_S)
                if reply:
                    late_s, self.late_s = self.late_s, 0
                    time.sleep(late_s)
                    with suppress(BlockingIOError):
                        os.write(wire, self.noise + reply)

    def _obey(self, target: int, code: int, params: bytes) -> Iterator[bytes]:
        if code == SYNC_READ:
            for servo in (servo for wanted in params[2:] for servo in self._called(wanted)):
                yield _reply(servo, servo.read(params[0], params[1]))
        elif code == SYNC_WRITE:
            for at in range(2, len(params), params[1] + 1):
                self._write(params[at], params[0], params[at + 1 : at + 1 + params[1]])
        else:
            if code == WRITE:
                self._write(target, params[0], params[1:])
            for servo in self._called(target) if target != BROADCAST or code == PING else ():
                yield _reply(servo, servo.read(params[0], params[1]) if code == READ else b"")

    def _called(self, target: int) -> list[VirtualServo]:
        return [servo for servo in self.servos if target in (servo[reg.ID], BROADCAST) and not servo.silent]

    def _write(self, target: int, address: int, data: bytes) -> None:
        self.writes.append(Written(self.now(), target, address, data))
        for servo in self._called(target):
            servo.write(address, data)


def _checksum(body: bytes | bytearray) -> int:
    return ~sum(body) & 0xFF


def _packets(heard: bytearray) -> Iterator[bytes]:
    """Take each whole, sound packet off the front of `heard`."""
    while len(heard) >= 6:
        size = heard[3] + 4
        if heard[:2] == b"\xff\xff" and len(heard) < size:
            return
        sound = heard[:2] == b"\xff\xff" and size >= 6 and heard[size - 1] == _checksum(heard[2 : size - 1])
        if sound:
            yield bytes(heard[:size])
        del heard[: size if sound else 1]


def _reply(servo: VirtualServo, data: bytes) -> bytes:
    if servo.drop:
        servo.drop -= 1
        return b""
    body = bytes([servo[reg.ID], len(data) + 2, servo[reg.ALARMS], *data])
    spoiled, servo.corrupt = bool(servo.corrupt), max(0, servo.corrupt - 1)
    return b"\xff\xff" + body + bytes([_checksum(body) ^ spoiled])
