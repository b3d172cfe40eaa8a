"""The program that a client says it is running. It is text to show the operator, and the server never runs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from quackd_mcp.executor.lease import Client

MAX_SHOWN_CHARS = 50_000


@dataclass
class ProgramCall:
    client: Client
    code: str
    line: int
    running: bool = True


class ClientProgram:
    def __init__(self) -> None:
        self.last_call: ProgramCall | None = None

    @contextmanager
    def during_call(self, client: Client, told: object) -> Iterator[None]:
        """`told` is the call's `wire.PROGRAM`. A call without one that can be shown ends its client's program."""
        call = None
        match told:
            case {"code": str(code), "line": int(line)} if len(code) <= MAX_SHOWN_CHARS:
                # Half of a surrogate pair could not be sent on as JSON, and would cost the operator the whole status.
                call = self.last_call = ProgramCall(client, code.encode(errors="replace").decode(), line)
            case _ if self.last_call and self.last_call.client.id == client.id:
                self.last_call = None
        try:
            yield
        finally:
            if call:
                call.running = False
