"""A server as a child process, over stdio.

The SDK's own stdio client cannot start a child until the SDK is imported, which takes half as long as the child needs
to start. This one can, so the two overlap.
"""

import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ObjectReceiveStream, ObjectSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream

from pilot.common.environment import for_the_server
from quackd_mcp.common.errors import QuackdError, UsageError

if TYPE_CHECKING:
    from mcp.shared.message import SessionMessage

_GRACE_S = 2.0
_MAX_LINE_BYTES = 64 * 1024 * 1024
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, OSError)


class ChildTransport:
    remote = False
    refusal: str | None = None

    def __init__(self, robot: str, flags: Sequence[str] = (), env: Mapping[str, str] | None = None) -> None:
        self.name = robot
        self.command = [sys.executable, "-P", "-m", "pilot", "serve-mcp", f"--robot={robot}", *flags]
        self._env = dict(env or {})
        self._early: Process | None = None
        self._process: Process | None = None

    @asynccontextmanager
    async def start_early(self) -> AsyncIterator[None]:
        """Start the server now, for the next `open`."""
        async with _running(self.command, for_the_server() | self._env) as self._early:
            yield

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        to_client, incoming = anyio.create_memory_object_stream["SessionMessage"]()
        outgoing, from_client = anyio.create_memory_object_stream["SessionMessage"]()
        with to_client, incoming, outgoing, from_client:
            async with nullcontext() if self._early else self.start_early(), anyio.create_task_group() as pipes:
                process, self._early = self._early, None
                assert process and process.stdin and process.stdout
                self._process = process
                pipes.start_soon(_read, process.stdout, to_client)
                pipes.start_soon(_write, from_client, process.stdin)
                yield incoming, outgoing
                pipes.cancel_scope.cancel()

    async def close_input(self) -> None:
        """End the open server in the orderly way, and wait for as long as it takes to park."""
        assert self._process and self._process.stdin
        with suppress(*_CLOSED):
            await self._process.stdin.aclose()
        await self._process.wait()

    async def terminate(self) -> None:
        """End the open server with a signal, so that the robot holds where it is."""
        assert self._process
        with anyio.move_on_after(_GRACE_S), suppress(ProcessLookupError):
            self._process.terminate()
            await self._process.wait()

    def failure(self, error: BaseException) -> QuackdError:
        return UsageError(f"the server for {self.name} did not start")


@asynccontextmanager
async def _running(command: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Process]:
    # In a session of its own, so that Ctrl-C does not end the server before it has received the pilot's stop.
    no_window = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    process = await anyio.open_process(
        command, stderr=sys.stderr, env=env, start_new_session=True, creationflags=no_window
    )
    try:
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            await _end(process)


async def _end(process: Process) -> None:
    """Shut the server down as MCP specifies: close its input, then terminate it, then kill it."""
    assert process.stdin and process.stdout
    with anyio.move_on_after(_GRACE_S), suppress(*_CLOSED):
        await process.stdin.aclose()
        async for _ in process.stdout:
            pass
        await process.wait()
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.terminate()
    with anyio.move_on_after(_GRACE_S):
        await process.aclose()


async def _read(stdout: ByteReceiveStream, to_client: "ObjectSendStream[SessionMessage]") -> None:
    from mcp.shared.message import SessionMessage
    from mcp_types import jsonrpc_message_adapter

    lines = BufferedByteReceiveStream(stdout)
    async with to_client:
        with suppress(*_CLOSED):
            while True:
                line = await lines.receive_until(b"\n", _MAX_LINE_BYTES)
                # Skip lines that are not MCP, such as what a library prints while it is imported.
                with suppress(ValueError):
                    await to_client.send(SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)))


async def _write(from_client: "ObjectReceiveStream[SessionMessage]", stdin: ByteSendStream) -> None:
    async with from_client:
        with suppress(*_CLOSED):
            async for each in from_client:
                await stdin.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
