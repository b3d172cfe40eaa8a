"""The chat hosts: where each keeps its MCP servers, and adding one there without harming the rest."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from quackd_mcp.common import jsonc
from quackd_mcp.common.errors import QuackdError, UsageError, near_miss
from quackd_mcp.common.files import read_text, replace_text

# Claude Code keeps its history of projects in the same file.
MAX_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True)
class ChatHost:
    title: str
    path: Callable[[], Path]
    key: str = "mcpServers"
    names_transport: bool = True
    takes_comments: bool = False


def _folder(variable: str, *under_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home().joinpath(*under_home))


def _app_data() -> Path:
    """Where Electron apps keep their settings."""
    system: str = sys.platform
    if system == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder("APPDATA", "AppData", "Roaming") if system == "win32" else _folder("XDG_CONFIG_HOME", ".config")


def _claude_desktop() -> Path:
    # The MSIX package for Windows reads its own copy of the folder, and ignores the usual one.
    packages = _folder("LOCALAPPDATA", "AppData", "Local") / "Packages"
    packaged = sorted(packages.glob("Claude_*/LocalCache/Roaming/Claude"))
    if len(packaged) > 1:
        raise UsageError(f"Claude Desktop has several folders under {packages}; name its file with --settings")
    return next(iter(packaged), _app_data() / "Claude") / "claude_desktop_config.json"


HOSTS = {
    "claude-desktop": ChatHost("Claude Desktop", _claude_desktop, names_transport=False),
    "claude-code": ChatHost("Claude Code", lambda: _folder("CLAUDE_CONFIG_DIR") / ".claude.json"),
    "cursor": ChatHost("Cursor", lambda: Path.home() / ".cursor" / "mcp.json", takes_comments=True),
    "vscode": ChatHost("VS Code", lambda: _app_data() / "Code" / "User" / "mcp.json", "servers", takes_comments=True),
}


def find_host(name: str) -> ChatHost:
    """By its name in any spelling, such as vs-code or "Claude Desktop"."""
    for known, host in HOSTS.items():
        if known.replace("-", "") == "".join(filter(str.isalpha, name.lower())):
            return host
    raise UsageError(f"unknown host '{name}'; {near_miss(name, HOSTS)}")


class HostSettings:
    """A host's settings file, read and understood. Making one changes nothing."""

    def __init__(self, host: ChatHost, path: Path) -> None:
        # A link into someone's dotfiles must stay a link.
        self.host, self.path = host, Path(os.path.realpath(path))
        self._text = read_text(self.path, MAX_BYTES) if self.path.exists() else ""
        bare = jsonc.plain(self._text) if host.takes_comments else self._text
        if not bare.strip():
            self._text, bare = f"{self._text.strip()}\n{{}}\n".lstrip(), "{}"
        self.servers = self._servers(bare)

    def _servers(self, bare: str) -> dict[str, Any]:
        try:
            whole = json.loads(bare, parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            rule = "" if self.host.takes_comments else f" {self.host.title} takes no comments or trailing commas."
            raise UsageError(f"{self.path} is not valid JSON, so it was left alone: {error}.{rule}") from None
        servers = whole.get(self.host.key) if isinstance(whole, dict) else False
        if not isinstance(servers, dict | None):
            raise UsageError(f'{self.path} should look like {{"{self.host.key}": {{...}}}}, so it was left alone')
        return servers or {}

    def save(self, name: str, entry: dict[str, Any], backups: Path | None = None) -> Path | None:
        """Set one server's entry, and return the backup if there was a file. It goes in `backups`, else beside it."""
        text = jsonc.with_value(self._text, [self.host.key, name], entry)
        if self._servers(jsonc.plain(text)) != self.servers | {name: entry}:
            raise QuackdError(f"{self.path} could not be edited safely; add the entry that --print shows")
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            replace_text(self.path, text)
            return None
        if not self.path.stat().st_mode & 0o200:
            raise UsageError(f"{self.path} is read-only, so it was left alone")
        prefix = f"{self.path.name}.{time.strftime('%Y%m%d-%H%M%S')}-"
        mode = self.path.stat().st_mode
        with NamedTemporaryFile(dir=backups or self.path.parent, prefix=prefix, suffix=".bak", delete=False) as backup:
            backup.write(self.path.read_bytes())
        if backups is None:
            shutil.copymode(self.path, backup.name)
        replace_text(self.path, text)
        self.path.chmod(mode)
        return Path(backup.name)


def _refuse(word: str) -> None:
    raise ValueError(f"{word} is no JSON value")
