"""The camera frames that a model saw, as small copies inside the page."""

import os
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from PIL import Image

from pilot.report.runs import RecordedRun

MOST_FOR_A_RUN, MOST_FOR_A_PAGE = 12, 600
_SIZE = (320, 240)


class PagePicture(NamedTuple):
    link: str
    """The frame's file, from the page."""
    thumbnail: str | None
    """A data URL, unless the page has its fill of them or the file is no JPEG."""


def pictures(runs: Sequence[RecordedRun], page: Path) -> list[dict[str, PagePicture]]:
    """Each run's frames that still exist, by recorded path. Failed runs, and a run's last frames, are copied first."""
    found: list[dict[str, PagePicture]] = [{} for _ in runs]
    room, page_folder = MOST_FOR_A_PAGE, page.resolve().parent
    for at in sorted(range(len(runs)), key=lambda at: (runs[at].outcome == "success", -at)):
        names = [event.picture for event in reversed(runs[at].events) if event.picture]
        for count, name in enumerate(names):
            if file := _frame(runs[at].path, name):
                thumbnail = _thumbnail(file) if room and count < MOST_FOR_A_RUN else None
                room -= thumbnail is not None
                found[at][name] = PagePicture(_link(file, page_folder), thumbnail)
    return found


def _frame(folder: Path, name: str) -> Path | None:
    """A transcript may come from someone else, so it cannot put a file from outside its folder on the page."""
    with suppress(OSError, ValueError, RuntimeError):
        file = (folder / name).resolve()
        if file.is_relative_to(folder.resolve()) and file.suffix == ".jpg" and file.is_file():
            return file
    return None


def _link(file: Path, page_folder: Path) -> str:
    if file.drive != page_folder.drive:
        return file.as_uri()
    return quote(os.fsencode(Path(os.path.relpath(file, page_folder)).as_posix()))


def _thumbnail(file: Path) -> str | None:
    with suppress(OSError, Image.DecompressionBombError), Image.open(file, formats=["JPEG"]) as image:
        image.thumbnail(_SIZE)
        image.save(small := BytesIO(), "JPEG", quality=70)
        return f"data:image/jpeg;base64,{b64encode(small.getvalue()).decode()}"
    return None
