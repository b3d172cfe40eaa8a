"""Writes to all the servos that are read back. They need the servos' ids, but no calibration."""

import logging
from collections.abc import Sequence

from quackd_mcp.bodies.arm.backends.real import diagnosis
from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.bus import Bus
from quackd_mcp.bodies.arm.control.servos import ServoFault
from quackd_mcp.bodies.arm.models.joints import JOINTS

log = logging.getLogger(__name__)

LEROBOT_IDS = range(1, len(JOINTS) + 1)
_TRIES = 3


class ServoChain:
    def __init__(self, bus: Bus, ids: Sequence[int] = LEROBOT_IDS) -> None:
        self._bus, self._ids = bus, ids

    def set(self, register: reg.Register, values: Sequence[int], also_accepted: Sequence[float] = ()) -> None:
        def took(stored: int, joint: int) -> bool:
            if also_accepted:
                return stored in (values[joint], also_accepted[joint])
            # A servo may round a cap down, though not to 0.
            return stored == values[joint] or 0 < stored < values[joint]

        for _ in range(_TRIES):
            self._bus.write(register, {i: register.pack(value) for i, value in zip(self._ids, values, strict=True)})
            replies = self._bus.read(register.address, register.end, self._ids)
            memories = enumerate(map(replies.memories.get, self._ids))
            deaf = [JOINTS[joint] for joint, memory in memories if memory and not took(register.of(memory), joint)]
            if not deaf:
                break
        if fault := diagnosis.missing_servos(replies, self._ids, first_contact=False):
            raise ServoFault(fault)
        if deaf:
            raise ServoFault(f"{', '.join(deaf)} ignores writes to register {register.address}; cycle the arm's power")

    def release(self) -> None:
        try:
            self.set(reg.TORQUE, [0] * len(JOINTS))
        finally:
            self.clear_caps()

    def clear_caps(self) -> None:
        """Give each limp servo its power-up caps. LeRobot writes neither register, and would run under ours.

        A servo with torque keeps them. No goal is sent, since that can switch torque on, and torque off goes last.
        """
        for tries_left in range(_TRIES, -1, -1):
            memories = self._bus.read(reg.MAX_TORQUE.address, reg.TORQUE_CAP.end, self._ids).memories
            capped = {
                servo: reg.SPEED_CAP.pack(0) + reg.TORQUE_CAP.pack(reg.MAX_TORQUE.of(memory))
                for servo, memory in memories.items()
                if not reg.TORQUE.of(memory)
                and (reg.SPEED_CAP.of(memory) or reg.TORQUE_CAP.of(memory) != reg.MAX_TORQUE.of(memory))
            }
            if not capped:
                return
            if tries_left:
                self._bus.write(reg.SPEED_CAP, capped)
                self._bus.write(reg.TORQUE, dict.fromkeys(capped, reg.TORQUE.pack(0)))
        names = ", ".join(name for name, servo in zip(JOINTS, self._ids, strict=True) if servo in capped)
        log.warning("arm: %s kept a speed or torque cap; cycle the arm's power before using LeRobot", names)
