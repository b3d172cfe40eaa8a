"""The server's record of every call, refusal and answer: JSON lines, rotated by size."""

import logging
import os
import time
from collections import Counter, deque
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from quackd_mcp.common.folders import folder, home
from quackd_mcp.common.text import clip, printable

log = logging.getLogger(__name__)

VERSION = 1
PART_BYTES = 16 * 1024 * 1024
KEPT_PARTS = 8
MAX_ARGUMENT_BYTES = 4096
LARGE_FOLDER_BYTES = 1024**3


class Journal:
    def __init__(self, server_id: str, header: dict[str, Any], part_bytes: int = PART_BYTES) -> None:
        self.recent: deque[bytes] = deque(maxlen=100)
        self._last_fields: dict[str, Any] = {}
        self.trouble: str | None = None
        """Why the last row could not be written."""
        self._stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{server_id}"
        self._header = {"kind": "journal", "version": VERSION, "server": server_id, **header}
        self._part_bytes = part_bytes
        self._parts: deque[Path] = deque()
        self._file: FileIO | None = None
        self._size = self._rows = self._opened = 0
        self._turned_away: Counter[tuple[str, str]] = Counter()

    def write(self, kind: str, **fields: Any) -> bool:
        """Add a row, and say whether it reached the file. It never raises, so that nothing can block a stop."""
        self._rows += 1
        row = to_json({"n": self._rows, "t": round(time.time(), 3), "kind": kind, **fields}, inf_nan_mode="strings")
        # A client that waits for a person repeats its call, which would push every other row off the console.
        if fields.get("gate") == "confirm" and fields == self._last_fields:
            self.recent.pop()
        self.recent.append(row)
        self._last_fields = fields
        try:
            self._append(row)
        except OSError as error:
            self.trouble = f"the journal cannot be written ({error.strerror})"
        else:
            self.trouble = None
        return self.trouble is None

    def call(self, client: str, tool: str, arguments: Any, gate: str | None, summary: str, **more: str) -> None:
        asked = {"client": client, "tool": clip(printable(tool), 64), "arguments": bounded(arguments), **more}
        self.write("call", **asked, ok=gate is None, gate=gate, summary=printable(clip(summary, MAX_ARGUMENT_BYTES)))

    def turn_away(self, client: str, why: str) -> None:
        """Count a request that the transport refused. `tally` writes the counts, so that a flood pushes out no rows."""
        self._turned_away[client, why] += 1

    def tally(self) -> None:
        for (client, why), count in self._turned_away.items():
            self.write("turned_away", client=client, summary=why, count=count)
        self._turned_away.clear()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _append(self, row: bytes) -> None:
        # A file with no links was deleted under this server, as people do to free a full disk.
        if self._file is None or self._size >= self._part_bytes or not os.fstat(self._file.fileno()).st_nlink:
            self._rotate()
        assert self._file
        data = (b"" if self._size else to_json(self._header) + b"\n") + row + b"\n"
        rest = data
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            # A full disk may have taken half of the row.
            self._file.truncate(self._size)
            raise
        self._size += len(data)

    def _rotate(self) -> None:
        self.close()
        path = folder("journal") / f"{self._stem}-{self._opened:04}.jsonl"
        self._file = FileIO(path, "a")
        self._size, self._opened = 0, self._opened + 1
        self._parts.append(path)
        if len(self._parts) > KEPT_PARTS:
            with suppress(OSError):
                (oldest := self._parts.popleft()).unlink()
                log.warning("deleted %s, since a server keeps the newest %d parts of its journal", oldest, KEPT_PARTS)


def warn_if_large() -> None:
    """Other servers' journals are the operator's records, so none is ever deleted for them."""
    path = home() / "journal"
    with suppress(OSError):
        if (size := sum(part.stat().st_size for part in path.iterdir())) > LARGE_FOLDER_BYTES:
            log.warning("the journals in %s take %.1f GiB; any of them can be moved or deleted", path, size / 1024**3)


def bounded(arguments: Any) -> Any:
    """A client's arguments as they came, or the start of them as text if they are huge or not valid JSON."""
    try:
        raw = to_json(arguments, inf_nan_mode="strings")
    except ValueError:
        return "(cannot be written as JSON)"
    if len(raw) <= MAX_ARGUMENT_BYTES:
        return arguments
    return clip(printable(raw[: 2 * MAX_ARGUMENT_BYTES].decode(errors="ignore")), MAX_ARGUMENT_BYTES)
