"""The SDK's serial port, locked against other programs and mended where its own is unsafe."""

import errno
from time import perf_counter

import serial
from scservo_sdk import PortHandler

from quackd_mcp.bodies.arm.control.servos import ServoFault

# LeRobot's figure. A USB adapter can hold a reply back for 16 ms.
REPLY_S = 0.05
_SLICE_S = 0.005


class Port(PortHandler):  # type: ignore[misc]
    """The SDK's own port takes no lock, spins while it waits, goes by the wall clock and keeps late replies."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._received = b""
        self._expected = 0
        self._deadline = 0.0
        try:
            self.ser = serial.Serial(name, self.baudrate, timeout=_SLICE_S, write_timeout=0.5, exclusive=True)
        except (OSError, ValueError) as error:
            raise ServoFault(_why_not(name, error)) from None

    def clearPort(self) -> None:
        self.ser.reset_input_buffer()
        self._received = b""

    def setPacketTimeout(self, packet_length: int) -> None:
        self._expected, self._deadline = packet_length, perf_counter() + REPLY_S

    def linger(self) -> None:
        """Listen a moment longer, for a reply that nobody asked for."""
        self._expected, self._deadline = 0, perf_counter() + _SLICE_S

    def isPacketTimeout(self) -> bool:
        return perf_counter() > self._deadline

    def readPort(self, length: int) -> bytes:
        # All the replies are taken in one call, and one is made even if this thread woke late. After that nothing
        # is, or a device that never stops talking would keep the SDK reading for ever.
        late = self.isPacketTimeout()
        if len(self._received) < length and (self._expected > 0 or not late):
            fresh = self.ser.read(max(length - len(self._received), self._expected))
            self._received += fresh
            self._expected = 0 if late else self._expected - len(fresh)
        taken, self._received = self._received[:length], self._received[length:]
        return taken


def _why_not(name: str, error: Exception) -> str:
    code, text = getattr(error, "errno", None), str(error)
    # On Windows pyserial gives no number, and a port that is in use is "denied".
    if code in (errno.EAGAIN, errno.EBUSY) or "PermissionError(" in text:
        return f"{name} is in use by another program, such as a second copy of this server or LeRobot; close that one"
    if code in (errno.EACCES, errno.EPERM):
        return f"no permission to open {name}; add this account to the port's group (usually dialout) and log in again"
    if code in (errno.ENOENT, errno.ENXIO, errno.ENODEV) or "FileNotFoundError(" in text:
        return f"{name} does not exist: the arm is unplugged, or on another port; `quackd arm find` lists them"
    return f"{name} cannot be opened as a serial port: {text}"
