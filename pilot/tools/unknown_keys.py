"""Finds misspelt or misplaced keys in `--mcp-config`, which would drop a rule. Other hosts' own keys are allowed."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from quackd_mcp.common.schema import KeyPath, dotted

_DENY = ("deny", "denied", "denylist", "denytools", "deniedtools")
_WHERE = """rules go at the top of the file, under 'permissions', as {"allow": [...], "deny": [...]}"""


def check_keys(file: Any, server_keys: Sequence[str]) -> None:
    """Raise a ValueError that names the first such key. The file's pydantic model reports wrong types."""
    if not isinstance(file, dict):
        return
    _check_level(file, (), ("mcpServers", "permissions"))
    servers = file.get("mcpServers")
    for name, server in servers.items() if isinstance(servers, dict) else ():
        if not isinstance(server, dict):
            continue
        _check_level(server, ("mcpServers", name), server_keys)
        for key in server:
            if key not in server_keys and (meant := _resembles(key, tuple(server_keys))):
                raise ValueError(f"{dotted(('mcpServers', name, key))}: unknown key; did you mean '{meant}'?")


def _check_level(level: dict[str, Any], at: KeyPath, known: Sequence[str]) -> None:
    for key, value in level.items():
        # `tools` is read only as a list, so rules inside it would be ignored too.
        if key in known and key != "tools":
            continue
        if isinstance(value, dict | list) and _resembles(key, ("permissions", "allow")):
            raise ValueError(f"{dotted((*at, key))}: would be ignored; {_WHERE}")
        _check_for_deny(value, (*at, key))


def _check_for_deny(value: Any, at: KeyPath) -> None:
    if value and isinstance(value, list | str) and _resembles(str(at[-1]), _DENY, 0.75):
        raise ValueError(f"{dotted(at)}: would be ignored; {_WHERE}")
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in inside:
        _check_for_deny(inner, (*at, key))


@lru_cache(maxsize=1024)
def _resembles(key: str, words: tuple[str, ...], cutoff: float = 0.8) -> str | None:
    """The word that `key` is close to, whatever its case and punctuation."""
    by_letters = {word.lower(): word for word in words}
    close = get_close_matches(re.sub(r"[\W_]", "", key[:80].lower()), by_letters, n=1, cutoff=cutoff)
    return by_letters[close[0]] if close else None
