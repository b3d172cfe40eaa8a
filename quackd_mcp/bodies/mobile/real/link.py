"""A robot at the far end of a socket. One thread reads and one writes, so `halt` waits for nothing."""

import math
import threading
import time
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import anyio

from quackd_mcp.bodies.camera import fitted
from quackd_mcp.bodies.mobile.base import LIFT, Base, BaseCommand, BaseState, Twist
from quackd_mcp.bodies.seam import Picture
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.text import clip

STALE_S = 0.5
CONNECT_S = 3.0
POLL_S = 0.1
MOST_BYTES = 16 << 20
"""In one message from a robot."""

# A velocity that is not renewed for this long is zeroed, in case the event loop has stalled.
_COMMAND_LASTS_S = 0.3
_RETRY_S = 0.25
# Covers a turn of a 30 Hz loop on the robot, and the way back.
_LAG_S = 0.08


class EncodedFrame(NamedTuple):
    came_at: float
    data: bytes | str
    """A JPEG or PNG, as bytes or base64."""
    swapped: bool
    """Whether red and blue are exchanged, as when an RGB array is given to OpenCV's encoder, which expects BGR."""


class Wire(ABC):
    """One connection. `receive` and `send` are each called from one thread, and may raise anything."""

    frame: EncodedFrame | None = None
    """The newest from the camera."""

    @abstractmethod
    def receive(self) -> BaseState | None:
        """Wait up to `POLL_S` for a message, and return the sample if it held one."""

    @abstractmethod
    def send(self, order: BaseCommand) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class NetworkBase(Base):
    def __init__(self, where: str, open_wire: Callable[[], Wire], hint: str) -> None:
        """`where` is shown to clients, so it holds no credentials. `hint` says what to check when nothing comes."""
        self.where, self._open_wire, self._hint = where, open_wire, hint
        self.wire: Wire | None = None
        self._sample: tuple[float, BaseState] | None = None
        self._trouble: str | None = None
        self._outbox: SimpleQueue[BaseCommand | Callable[[], None]] = SimpleQueue()
        self._last = BaseCommand()
        self._stop_pending = self._driving = self._closing = False
        self._left_driving = False
        """From a velocity being sent until the robot is next seen at rest."""
        self._reader = threading.Thread(target=self._keep_connected, daemon=True)
        self._connecting_since: float | None = None

    @property
    def never_connected(self) -> bool:
        return self._connecting_since is None

    async def connect(self) -> None:
        if self._connecting_since is None:
            self._connecting_since = self.now()
            self._reader.start()
        await self.wait(lambda: self._sample or self._trouble, self._connecting_since + CONNECT_S - self.now())

    async def wait(self, found: Callable[[], object], limit_s: float) -> bool:
        """Wait for one of the threads to bring something about."""
        deadline = self.now() + limit_s
        while not found() and self.now() < deadline:  # noqa: ASYNC110
            await anyio.sleep(0.005)
        return bool(found())

    def sense(self) -> BaseState:
        if trouble := self._trouble:
            raise QuackdError(f"the link to {self.where} is down ({trouble}). {self._hint}")
        if (sample := self._sample) is None or self.now() - sample[0] > STALE_S:
            raise QuackdError(f"{self.where} has sent no state for over {STALE_S:g} s. {self._hint}")
        return sample[1]

    async def fresh(self) -> BaseState:
        after = self.now() + _LAG_S
        await self.wait(lambda: self._trouble or ((sample := self._sample) and sample[0] > after), _LAG_S + STALE_S)
        return self.sense()

    def send(self, order: BaseCommand) -> None:
        self.sense()
        self._last = order
        self._outbox.put(order)

    def post(self, write: Callable[[], None]) -> None:
        """Run `write` on the writing thread, unless a halt or a new connection comes first."""
        self._outbox.put(write)

    def halt(self) -> None:
        self._drain()
        # Joints that were on their way are held where they are. A stale position would send them back.
        held = {}
        with suppress(QuackdError):
            held = {name: at for name, at in self.sense().joints.items() if name in self._last.joints.keys() - {LIFT}}
        self._stop_pending = True
        self._outbox.put(BaseCommand(joints=held))

    async def picture(self) -> Picture:
        await self.connect()
        self.sense()
        await self.wait(lambda: self.wire and self.wire.frame, 1)
        if not (frame := self.wire and self.wire.frame):
            raise QuackdError("no frames come; switch a camera on in the robot, and check its name in --address")
        came, data, swapped = frame
        try:
            return await fitted(b64decode(data) if isinstance(data, str) else data, self.now() - came, swapped)
        except ValueError:
            raise QuackdError("the robot's camera frame is not base64") from None

    async def close(self) -> str | None:
        if self.never_connected:
            return None
        await self.wait(lambda: not self._stop_pending or self._trouble, 1)
        self._closing = True
        await self.wait(lambda: not self._reader.is_alive(), 1)
        if self._left_driving:
            return f"{self.where} was not seen to stop before the link was lost. Cut the power if it moves."
        return None

    def with_pose(self, sense: BaseState, before: BaseState, seconds: float) -> BaseState:
        """`sense` with its pose, for a driver that has to work that out."""
        return sense

    def _drain(self) -> None:
        with suppress(Empty):
            while True:
                self._outbox.get_nowait()

    def _keep_connected(self) -> None:
        while not self._closing:
            try:
                self._run_connection(self._open_wire())
            except Exception as error:
                known = isinstance(error, OSError | QuackdError)
                self._trouble = clip(str(error) if known else f"{type(error).__name__}: {error}", 200)
                time.sleep(_RETRY_S)

    def _run_connection(self, wire: Wire) -> None:
        """Nothing from an earlier connection is sent on this one, but a stop that may not have arrived."""
        self._drain()
        if self._stop_pending or self._left_driving:
            self._outbox.put(BaseCommand())
        over = threading.Event()
        writer = threading.Thread(target=self._write, args=(wire, over), daemon=True)
        writer.start()
        self.wire, heard_at = wire, self.now()
        try:
            while not self._closing:
                if sense := wire.receive():
                    heard_at = self.now()
                    if self._sample:
                        sense = self.with_pose(sense, self._sample[1], heard_at - self._sample[0])
                    self._sample, self._trouble = (heard_at, sense), None
                    self._left_driving &= self._driving or not sense.twist.at_rest
                if not writer.is_alive():
                    raise QuackdError("a command could not be sent")
                # A link that dies without a word would otherwise never be opened again.
                if self.now() - heard_at > CONNECT_S:
                    raise QuackdError(f"no state came for {CONNECT_S:g} s")
        finally:
            over.set()
            writer.join(1)
            wire.close()

    def _write(self, wire: Wire, over: threading.Event) -> None:
        zero_at = math.inf
        # The reader sees this thread end, and reports it.
        with suppress(Exception):
            while not over.is_set():
                item: BaseCommand | Callable[[], None] | None
                try:
                    item = self._outbox.get(timeout=POLL_S)
                except Empty:
                    item = BaseCommand() if self.now() > zero_at else None
                if isinstance(item, BaseCommand):
                    driving = item.twist != Twist()
                    self._driving, self._left_driving = driving, self._left_driving or driving
                    zero_at = self.now() + _COMMAND_LASTS_S if driving else math.inf
                    wire.send(item)
                    self._stop_pending &= driving
                elif item:
                    item()
            if zero_at < math.inf:
                wire.send(BaseCommand())


def number(value: Any) -> float:
    """A figure from a robot. NaN would pass every limit, so it breaks the link instead."""
    if type(value) not in (int, float) or not math.isfinite(value):
        raise QuackdError(f"it sent {clip(repr(value), 40)} for a number")
    return float(value)
