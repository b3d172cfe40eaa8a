"""One `quackd`: start a command quickly, and turn its errors into a message and an exit code."""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from io import TextIOWrapper
from typing import TYPE_CHECKING

from pilot.cli.commands import COMMANDS, overview
from pilot.common.loading import gc_paused
from quackd_mcp import __version__
from quackd_mcp.common.errors import QuackdError, UsageError, leaves, near_miss
from quackd_mcp.common.text import printable

if TYPE_CHECKING:
    from cyclopts import App


def main() -> int:
    """Run a command. One that returns an int exits with it."""
    for stream in (sys.stdout, sys.stderr):
        # A redirected Windows console cannot encode every character of a model's text.
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Otherwise pydantic reads every installed package's metadata in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        with gc_paused():
            command = _prepared(sys.argv[1:])
        code = command()
    except (QuackdError, OSError, KeyboardInterrupt, BaseExceptionGroup) as raised:
        error = leaves(raised)[0]
        if isinstance(error, KeyboardInterrupt):
            return 130
        if not isinstance(error, QuackdError | OSError):
            raise
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return error.exit_code if isinstance(error, QuackdError) else 1
    return code if isinstance(code, int) else 0


def _prepared(words: list[str]) -> Callable[[], object]:
    """The command, imported. The ones that people wait on skip the flag parser when they have no flags."""
    match words:
        case [] | ["--help" | "-h" | "help"]:
            return partial(print, overview())
        case ["--version"]:
            return partial(print, __version__)
        # Whatever is typed after it in a hurry, it stops.
        case ["stop", *rest] if not {"--help", "-h"} & set(rest):
            from quackd_mcp.cli.operator import stop

            return stop
        case ["validate", *files] if files and not any(file.startswith("-") for file in files):
            from quackd_mcp.cli.checking import check_files

            return partial(check_files, files)
        case ["serve-mcp" | "relay", *_]:
            from pilot.cli.flags_file import expanded

            words = expanded(words)
    if words[0] not in COMMANDS:
        raise UsageError(f"no command '{words[0]}'; {near_miss(words[0], COMMANDS)}")
    import_module(COMMANDS[words[0]].partition(":")[0])
    return partial(_parsed, words)


def parser(command: str) -> "App":
    from cyclopts import App, Parameter

    app = App(name="quackd", version_flags=(), default_parameter=Parameter(negative=()), result_action="return_value")
    app.command(COMMANDS[command], name=command)
    return app


def _parsed(words: list[str]) -> object:
    from cyclopts import CycloptsError

    try:
        return parser(words[0])(words, exit_on_error=False)
    except CycloptsError:
        return UsageError.exit_code
