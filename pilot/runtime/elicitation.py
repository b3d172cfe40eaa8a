"""Putting the server's questions to the person at the terminal."""

import os
import select
import sys
from typing import Any

import anyio
from anyio import to_thread
from mcp import types

from quackd_mcp.common.text import printable
from quackd_mcp.contract.elicitation import NO, YES, text_answer, wants_text

_KEY_POLL_S = 0.05


def at_the_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _forget_typed_ahead() -> None:
    """A yes that was typed before the question was shown is no answer to it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


async def _until_typed() -> None:
    """Wait without reading, so that a question that is withdrawn leaves no reader to take the next one's answer."""
    while not _has_input():  # noqa: ASYNC110
        await anyio.sleep(_KEY_POLL_S)


def _has_input() -> bool:
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.kbhit()
    return bool(select.select([sys.stdin], [], [], 0)[0])


async def answers(question: str) -> str:
    """The line that the person types, in lower case."""
    return (await _typed(question)).lower()


async def _typed(question: str) -> str:
    _forget_typed_ahead()
    print(f"\n{printable(question)} ", end="", file=sys.stderr, flush=True)
    try:
        await _until_typed()
    except anyio.get_cancelled_exc_class():
        print("(withdrawn)", file=sys.stderr, flush=True)
        raise
    # On a thread, since on Windows the line has only begun. Unbuffered, so that Ctrl-C leaves no lock held on stdin.
    line = await to_thread.run_sync(os.read, sys.stdin.fileno(), 4096, abandon_on_cancel=True)
    return line.decode(errors="replace").strip()


async def elicit(context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
    if wants_text(params):
        return text_answer(await _typed(params.message))
    return YES if await answers(f"{params.message} [y/N]") in ("y", "yes") else NO
