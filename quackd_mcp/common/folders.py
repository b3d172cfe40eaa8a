"""Where stored data lives."""

import os
import sys
from pathlib import Path

_NAME = "quackd-mcp"


def home() -> Path:
    """`QUACKD_HOME`, else the platform's data folder. It may not exist yet."""
    usual = _usual_home()
    if not _has_former_homes() or usual.exists():
        return usual
    from quackd_mcp.common.former_homes import moved

    return moved(usual, _former_homes)


def homes() -> list[Path]:
    """The home, then each former one, where an older release's server may be listed. This never moves anything."""
    return [_usual_home(), *(_former_homes() if _has_former_homes() else [])]


def _usual_home() -> Path:
    if chosen := os.environ.get("QUACKD_HOME"):
        return Path(chosen).expanduser().absolute()
    # On Windows a packaged app such as Claude Desktop, and all that it starts, writes to a private copy of AppData.
    return Path.home() / f".{_NAME}" if _has_former_homes() else _platform_folder()


def _has_former_homes() -> bool:
    return str(sys.platform) == "win32" and not os.environ.get("QUACKD_HOME")


def _former_homes() -> list[Path]:
    data = _platform_folder()
    private = sorted((data.parent / "Packages").glob(f"*/LocalCache/Local/{_NAME}"))
    return [path for path in (data, *private) if path.is_dir()]


def _platform_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path(_NAME, appauthor=False)


def folder(name: str) -> Path:
    """A folder under the home, made on first use and open only to this account."""
    path = home() / name
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path
