"""Ctrl-C and its kin, turned into a cancellation, so that a run still stops the robot and closes its records."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

import anyio
from anyio import from_thread, lowlevel

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


class Interrupts:
    received: signal.Signals | None = None

    @contextmanager
    def cancelling(self) -> Iterator[None]:
        """Cancel the block at the first signal. A second one acts as it did before."""
        token, scope = lowlevel.current_token(), anyio.CancelScope()
        # A signal that is ignored, as under nohup, stays so.
        before = {each: handler for each in _SIGNALS if (handler := signal.getsignal(each)) != signal.SIG_IGN}

        def restore() -> None:
            for each, handler in before.items():
                signal.signal(each, handler)

        def interrupt(number: int, frame: Any) -> None:
            self.received = signal.Signals(number)
            restore()
            # anyio's own signal receiver is missing on Windows; a thread wakes the event loop everywhere.
            Thread(target=from_thread.run_sync, args=[scope.cancel], kwargs={"token": token}, daemon=True).start()

        for each in before:
            signal.signal(each, interrupt)
        try:
            with scope:
                yield
        finally:
            restore()
