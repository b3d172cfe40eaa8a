"""Reads and writes for several servos at once, through the SDK. A reply counts only if it is whole, new and alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from scservo_sdk import COMM_RX_TIMEOUT, COMM_SUCCESS, PacketHandler

from quackd_mcp.bodies.arm.backends.real.port import Port
from quackd_mcp.bodies.arm.backends.real.registers import TORQUE, TORQUE_CAP, Register
from quackd_mcp.bodies.arm.control.servos import ServoFault

_PADDINGS = 4


@dataclass
class Replies:
    memories: dict[int, bytes] = field(default_factory=dict)
    """By servo id: its table from address 0, with zeros before the part that was read."""
    alarms: dict[int, int] = field(default_factory=dict)
    garbled: set[int] = field(default_factory=set)
    """Ids that got noise, or two answers."""


class Bus:
    def __init__(self, address: str) -> None:
        self.address = address
        self._port: Port | None = None
        self._packets = PacketHandler(0)
        self._padding = 0

    def open(self) -> Port:
        self._port = self._port or Port(self.address)
        return self._port

    def close(self) -> None:
        port, self._port = self._port, None
        if port:
            with suppress(OSError):
                port.closePort()

    def read(self, start: int, end: int, ids: Sequence[int], *, linger: bool = False) -> Replies:
        """Ask twice, then ask each missing servo alone, since a silent one may hold up those after it."""
        for _ in range(2):
            replies = self._ask(start, end, ids, linger)
            if len(replies.memories) == len(ids):
                return replies
        replies.garbled.clear()
        for servo in [servo for servo in ids if servo not in replies.memories]:
            alone = self._ask(start, end, [servo], linger=True)
            replies.memories |= alone.memories
            replies.alarms |= alone.alarms
            replies.garbled |= alone.garbled
        return replies

    def write(self, first: Register, data: Mapping[int, bytes]) -> None:
        """One broadcast, which no servo acknowledges, so that no late acknowledgement can pass for a reading."""
        (size,) = {len(values) for values in data.values()}
        if not TORQUE.address <= first.address <= TORQUE_CAP.end - size:
            raise ValueError(f"register {first.address} is not one that this program writes")
        words = [byte for servo, values in data.items() for byte in (servo, *values)]
        with self._wire() as port:
            self._sent(self._packets.syncWriteTxOnly(port, first.address, size, words, len(words)))

    def _ask(self, start: int, end: int, ids: Sequence[int], linger: bool) -> Replies:
        size, replies = end - start + self._padding, Replies()
        with self._wire() as port:
            self._sent(self._packets.syncReadTx(port, start, size, list(ids), len(ids)))
            self._collect(port, start, size, ids, replies, until=len(ids))
            if linger:
                port.linger()
                self._collect(port, start, size, ids, replies, until=len(ids) + 1)
        if len(replies.memories) < len(ids):
            # A reply does not name its request, so the next asks for another length and a late one will not fit.
            self._padding = (self._padding + 1) % _PADDINGS
        return replies

    def _collect(self, port: Port, start: int, size: int, ids: Sequence[int], replies: Replies, until: int) -> None:
        while len(replies.memories) < until:
            packet, result = self._packets.rxPacket(port)
            if result == COMM_RX_TIMEOUT:
                return
            if result != COMM_SUCCESS:
                replies.garbled |= set(ids) - set(replies.memories)
            elif (servo := packet[2]) in ids and packet[3] == size + 2:
                if servo in replies.alarms:
                    replies.garbled.add(servo)
                    replies.memories.pop(servo, None)
                else:
                    replies.memories[servo], replies.alarms[servo] = bytes(start) + bytes(packet[5:-1]), packet[4]

    @staticmethod
    def _sent(result: int) -> None:
        if result != COMM_SUCCESS:
            raise OSError("a packet was cut short")

    @contextmanager
    def _wire(self) -> Iterator[Port]:
        port = self.open()
        # The SDK leaves this set after a request that was never answered, and then refuses every packet.
        port.is_using = False
        try:
            yield port
        except Exception as error:
            # An unplugged port raises termios.error, which is no OSError and does not exist on Windows.
            self.close()
            raise ServoFault(
                f"the arm on {self.address} was unplugged ({error}); plug it back in, and it is picked up again"
            ) from None
