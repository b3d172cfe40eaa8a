"""Serving MCP over stdio, with a limit on the size of a message."""

import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, BinaryIO, cast

import anyio
from mcp import types
from mcp.os.win32.utilities import rebind_std_handle_to_fd
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

MAX_MESSAGE_BYTES = 1024 * 1024
TOO_LARGE = "The message is larger than the limit of 1 MiB."

# Clients put a request's id before its params or last of all.
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{1,128}")\s*'
_FIRST_ID, _LAST_ID = re.compile(rb"^\s*\{[^{]*?" + _ID + b","), re.compile(_ID + rb"(?:,[^{}]*)?\}\s*$")


async def serve_stdio(server: Server[Any], on_refusal: Callable[[str], None] = lambda why: None) -> None:
    """Serve one client until it closes stdin. The SDK's own reader would take a line of any length."""

    async def lines() -> AsyncIterator[str]:
        # A thread of its own, so that busy workers cannot keep a stop from being read.
        stdin, own = _claimed_stdin(), anyio.CapacityLimiter(1)
        while line := await anyio.to_thread.run_sync(stdin.readline, MAX_MESSAGE_BYTES + 1, limiter=own):
            if len(line) <= MAX_MESSAGE_BYTES:
                yield line.decode(errors="replace")
                continue
            request_id = await anyio.to_thread.run_sync(_skip, stdin, line, limiter=own)
            on_refusal(TOO_LARGE)
            error = types.ErrorData(code=types.INVALID_REQUEST, message=TOO_LARGE)
            await writer.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error)))

    async with stdio_server(cast(Any, lines())) as (reader, writer):
        # A driver's buffered `print` would otherwise reach the wire at exit.
        with redirect_stdout(sys.stderr):
            await server.run(reader, writer, server.create_initialization_options())


def _claimed_stdin() -> BinaryIO:
    """The client's pipe, moved off descriptor 0 so that no driver or child process can read from it."""
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    rebind_std_handle_to_fd(0)
    return os.fdopen(pipe, "rb", closefd=False)


def _skip(stdin: BinaryIO, start: bytes) -> int | str | None:
    """Read to the end of the line that began with `start`, and return its request's id if that can be found."""
    end = start[-256:]
    while not end.endswith(b"\n") and (more := stdin.readline(MAX_MESSAGE_BYTES)):
        end = (end + more)[-256:]
    found = _FIRST_ID.search(start[:256]) or _LAST_ID.search(end)
    if found is None:
        return None
    return found[1][1:-1].decode() if found[1].startswith(b'"') else int(found[1])
