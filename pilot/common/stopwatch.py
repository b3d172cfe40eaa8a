"""Timing waits that may be cut short."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Adds up the time spent inside `running`. It can be read while it runs."""

    def __init__(self) -> None:
        self._counted_s, self._since, self._depth = 0.0, 0.0, 0

    @property
    def seconds(self) -> float:
        return self._counted_s + (time.monotonic() - self._since if self._depth else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._change_depth(1)
        try:
            yield
        finally:
            self._change_depth(-1)

    def _change_depth(self, change: int) -> None:
        self._counted_s, self._since, self._depth = self.seconds, time.monotonic(), self._depth + change
