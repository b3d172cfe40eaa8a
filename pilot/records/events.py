"""Every row of a run passes through here on its way to the files and the terminal."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pilot.common.secrets import Redactor
from quackd_mcp.contract.transcript import NoteRow, Row, parse_row

Subscriber = Callable[[Row], None]


class Events:
    """Gives each row its `t` and `kind`, makes it plain JSON with no secret in it, and hands it to every subscriber."""

    def __init__(self, *subscribers: Subscriber) -> None:
        self.subscribers = list(subscribers)
        self._redact = Redactor()
        self._began = time.monotonic()
        self._held: list[Row] | None = None

    def now(self) -> float:
        """Seconds since the run began."""
        return round(time.monotonic() - self._began, 4)

    def emit(self, row: Row) -> None:
        row = parse_row({"t": self.now(), "kind": row.kind, **self._plain(vars(row))})
        if self._held is None:
            self._deliver(row)
        else:
            self._held.append(row)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep rows back until the block ends, so that no slow terminal or disk blocks the event loop within it."""
        held = self._held = list[Row]()
        try:
            yield
        finally:
            self._held = None
            for row in held:
                self._deliver(row)

    def note(self, text: str) -> None:
        """One line for the person watching."""
        self.emit(NoteRow(text=text))

    def _deliver(self, row: Row) -> None:
        for subscriber in self.subscribers:
            subscriber(row)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._redact(str(value))
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if isinstance(value, Mapping):
            return {self._redact(str(key)): self._plain(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(inner) for inner in value]
        return self._redact(str(value))
