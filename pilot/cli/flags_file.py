"""`--flags-file`: the flags of a host's entry that may hold a secret, kept in a private file, one to a line."""

import os
import re
from pathlib import Path

from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.files import read_text

FLAG = "--flags-file="
_FROM_PARENT, _VARIABLE = "--flags-from-parent", "_QUACKD_FLAGS"
_MAX_BYTES = 256 * 1024
_ADDRESSES = ("--robot", "--address", "--camera-url", "--decision-url")
# A token may be in any other part of a URL, its path too.
_NO_SECRET = re.compile(r"(\w+://)?[\w.:\[\]-]*(/mcp|/v1)?/?|(opencv://|unix://|/).*")


def split_private(words: list[str]) -> tuple[list[str], list[str]]:
    """The words that anyone may read, and the rest. A repeated flag stays together, because its order matters."""
    flags = [word.partition("=")[::2] for word in words]
    private = {flag for flag, value in flags if flag in _ADDRESSES and not _NO_SECRET.fullmatch(value)}
    hidden = [f"{flag}={value.strip()}" for flag, value in flags if flag in private]
    for word in hidden:
        if len(word.splitlines()) > 1:
            raise UsageError(f"{word.partition('=')[0]} holds a line break")
    return [word for word in words if word.partition("=")[0] not in private], hidden


def may_hold_secret(word: str) -> bool:
    """For a word of any command, where an address may follow its flag as a word of its own."""
    address = word.partition("=")[2] if word.startswith("--") else word
    return bool(re.search(r"://|:.*@", address)) and not _NO_SECRET.fullmatch(address)


def for_child(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """A child server's flags and variables. Every account can read a command line, so no secret goes there."""
    public, private = split_private(words)
    return ([*public, _FROM_PARENT], {_VARIABLE: "\n".join(private)}) if private else (words, {})


def expanded(words: list[str]) -> list[str]:
    """`words`, with the lines of each flags file, and the flags that a parent passed privately, in their places."""
    return [flag for word in words for flag in _expanded(word)]


def _expanded(word: str) -> list[str]:
    if word == _FROM_PARENT:
        return os.environ.pop(_VARIABLE, "").splitlines()
    return _read(word.removeprefix(FLAG)) if word.startswith(FLAG) else [word]


def _read(name: str) -> list[str]:
    flags = []
    for number, line in enumerate(map(str.strip, read_text(Path(name), _MAX_BYTES).splitlines()), 1):
        if line.partition("=")[0] in _ADDRESSES:
            flags.append(line)
        elif line:
            # The line may hold a password, so only its number is shown.
            raise UsageError(f"{name}:{number}: write --FLAG=VALUE, for one of {', '.join(_ADDRESSES)}")
    if not flags:
        raise UsageError(f"{name}: holds no flag; run `quackd install` again")
    return flags
