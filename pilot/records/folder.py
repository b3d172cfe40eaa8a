"""A run's folder, and the files that subscribe to its events."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TextIO

from pilot.records.events import Events
from pilot.records.terminal import Terminal
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.contract.transcript import TRANSCRIPT, Row, RunEndRow


class RunFolder:
    def __init__(self, runs_dir: Path, task: str, run_name: str | None) -> None:
        label = re.sub(r"[^\w.-]+", "-", run_name or "").strip("-.")[:48]
        stem = "-".join(filter(None, [f"{datetime.now():%Y%m%d-%H%M%S}", task, label]))
        self._frames = count(1)
        for number in count(1):
            # Padded, so that runs which start within one second still sort in order.
            self.path = runs_dir / (stem if number == 1 else f"{stem}-{number:03}")
            with suppress(FileExistsError):
                self.path.mkdir()
                return

    @contextmanager
    def recording(self, narrate: bool) -> Iterator[Events]:
        with self._open(TRANSCRIPT) as transcript, self._open("terminal.txt") as screen:

            def transcribe(row: Row) -> None:
                transcript.write(json.dumps(vars(row)) + "\n")

            yield Events(transcribe, self._summarise, Terminal(screen, narrate))

    def save_frame(self, jpeg: bytes) -> str:
        """Returns the path within the folder."""
        name = f"frames/{next(self._frames):04}.jpg"
        (self.path / "frames").mkdir(exist_ok=True)
        (self.path / name).write_bytes(jpeg)
        return name

    def _open(self, name: str) -> TextIO:
        # Line-buffered, so that even a killed run keeps every row.
        return (self.path / name).open("w", buffering=1, encoding="utf-8", newline="\n")

    def _summarise(self, row: Row) -> None:
        if isinstance(row, RunEndRow):
            with self._open("summary.json") as file:
                fields = {name: value for name, value in vars(row).items() if name not in ("t", "kind")}
                file.write(json.dumps(fields, indent=1) + "\n")


def make_runs_dir(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise QuackdError(f"cannot keep runs in {path}: {error.strerror}; choose a folder with --runs-dir") from None
