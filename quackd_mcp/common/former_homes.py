"""Bringing a Windows home out of AppData, where earlier releases kept it.

The former folders are copied and left as they are, because hosts' settings name files in them.
"""

import json
import logging
import shutil
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

log = logging.getLogger(__name__)

_NOTICE = "MOVED.txt"
_LISTINGS = "servers"
# A live server's port accepts at once. Windows takes two seconds to report a closed one.
_CONNECT_S = 0.3


@cache
def moved(home: Path, find_former: Callable[[], Sequence[Path]]) -> Path:
    """The folder to use: `home` with all the data in it, or the former home for as long as it cannot be moved."""
    former = find_former()
    # Without the notice, deleting the home would bring back old data, such as revoked tokens.
    if not former or any((each / _NOTICE).exists() for each in former):
        return home
    try:
        with FileLock(home.with_name(f"{home.name}.lock")):
            if home.exists():
                return home
            # A running server goes on saving halts and budgets where it started.
            if any(map(_is_running, (path for each in former for path in (each / _LISTINGS).glob("*.json")))):
                return former[0]
            _copy(former, home)
    except OSError as error:
        log.warning("the data stays in %s for now, because it could not be copied to %s: %s", former[0], home, error)
        return former[0]
    for each in former:
        with suppress(OSError):
            (each / _NOTICE).write_text(f"quackd-mcp now keeps this data in {home}\n", encoding="utf-8")
    return home


def _is_running(listing: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        socket.create_connection(("127.0.0.1", json.loads(listing.read_bytes())["port"]), _CONNECT_S).close()
        return True
    return False


def _copy(former: Sequence[Path], home: Path) -> None:
    """The home appears whole or not at all. Of a file that is in several folders, the newest is taken."""

    def copy_if_newer(source: str, target: str) -> None:
        if not Path(target).exists() or Path(source).stat().st_mtime > Path(target).stat().st_mtime:
            shutil.copy2(source, target)

    draft = home.with_name(f"{home.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        for each in former:
            shutil.copytree(each, draft, copy_function=copy_if_newer, dirs_exist_ok=True)
        draft.rename(home)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
