"""The stored latches of every real robot."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from os.path import realpath
from typing import Any

from anyio import to_thread
from pydantic import BaseModel

from quackd_mcp.bodies.seam import Body
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.store import Store

_SAVE_WAIT_S = 0.5


class BudgetUsed(BaseModel, defer_build=True):
    steps: int = 0
    minutes: float = 0
    policy_s: float = 0
    failed_out: str | None = None


class SavedLatch(BaseModel, defer_build=True):
    name: str = ""
    """What the robot was last served as, for the operator to read."""
    identity: str = ""
    port: str | None = None
    """It binds by identity or by port, so that neither a new calibration nor another socket frees the robot."""
    halted: str | None = None
    unread_halt: str | None = None
    uncertain: list[str] = []
    budgets: dict[str, BudgetUsed] = {}
    """By the name of the operator's contract."""


class SavedLatches(BaseModel, defer_build=True):
    robots: list[SavedLatch] = []


LATCHES = Store("latches", SavedLatches)


class LatchFile:
    """One robot's latch. It is written on a thread of its own, in order, so that no lock or disk can delay a stop."""

    def __init__(self, body: Body) -> None:
        address = body.setup.options.address
        port = realpath(address) if address and address.startswith("/") else address
        self._own = SavedLatch(name=body.setup.name, identity=body.identity, port=port)
        self._writer = ThreadPoolExecutor(1, "latches")
        self._last: Future[None] | None = None
        self._last_clearing: Future[None] | None = None
        self._unwritten: dict[str, Any] = {}
        """Restrictions whose write failed. They go out with the next one."""

    def read(self) -> list[SavedLatch]:
        try:
            return [latch for latch in LATCHES.read().robots if self._binds(latch)]
        except QuackdError as error:
            return [SavedLatch(halted=f"a record of halts that cannot be read ({error})")]

    async def read_if_settled(self) -> list[SavedLatch]:
        """The stored latches, or none while they may still show something that this server has cleared."""
        last = self._last_clearing
        found = await to_thread.run_sync(self.read, abandon_on_cancel=True) if not last or last.done() else []
        return found if last is self._last_clearing else []

    def save(self, **changes: Any) -> None:
        """Only what has changed is written, so that a host's spare server cannot wipe what the other has saved."""
        if changes or (self._unwritten and self._last and self._last.done()):
            self._last = self._writer.submit(self._write, changes)
        if not all(changes.values()):
            self._last_clearing = self._last

    async def unsaved(self) -> str | None:
        """Wait briefly for the last change, and say why it is not on disk."""
        if (last := self._last) is None:
            return None
        if not last.done():
            await to_thread.run_sync(wait, [last], _SAVE_WAIT_S, abandon_on_cancel=True)
        if not last.done():
            return f"{LATCHES.path} is still being written"
        return str(error) if (error := last.exception()) else None

    def _binds(self, latch: SavedLatch) -> bool:
        return latch.identity == self._own.identity or (latch.port is not None and latch.port == self._own.port)

    def _write(self, changes: dict[str, Any]) -> None:
        changes = self._unwritten | changes
        # A failed clearing is not tried again, since by then it could wipe a newer halt.
        self._unwritten = {field: value for field, value in changes.items() if value}
        with LATCHES.update() as latches:
            if not any(latch.identity == self._own.identity for latch in latches.robots):
                latches.robots.append(self._own.model_copy(deep=True))
            for latch in filter(self._binds, latches.robots):
                latch.name = self._own.name
                for field, value in changes.items():
                    setattr(latch, field, latch.budgets | value if field == "budgets" and value else value)
            latches.robots = [latch for latch in latches.robots if latch.halted or latch.uncertain or latch.budgets]
        self._unwritten = {}


def resume_stored(shown: SavedLatch) -> bool:
    """With no server running: clear a halt and refill the budget, unless they have changed since they were shown."""
    with LATCHES.update() as latches:
        for latch in latches.robots:
            if latch.identity == shown.identity and (latch.halted or latch.budgets):
                if latch != shown:
                    return False
                latch.halted, latch.unread_halt, latch.budgets = None, None, {}
    return True
