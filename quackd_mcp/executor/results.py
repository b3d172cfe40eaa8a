"""How a call ended."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from quackd_mcp.bodies.seam import Outcome, Picture, Reading, Refused
from quackd_mcp.common.errors import QuackdError, leaves
from quackd_mcp.contract.results import Gate, Result
from quackd_mcp.executor.approvals import PersonQuestion
from quackd_mcp.executor.gates import Refusal

log = logging.getLogger(__name__)

WAITING = "Approval is waiting in the console (`quackd console` or `quackd approve`); once given, call again."


@dataclass(frozen=True)
class CallResult:
    """A result, less the state. With no gate, it succeeded."""

    gate: Gate | None
    summary: str
    data: dict[str, Any] | None = None
    picture: Picture | None = None
    question: PersonQuestion | None = None
    """What a person could answer to let this call through."""
    reading: Reading | None = None
    """The robot's state at the end of the call, if it need not be read again."""

    @classmethod
    def of(cls, found: Outcome | Refusal) -> "CallResult":
        if isinstance(found, Refusal):
            return cls(*found)
        return cls(None if found.ok else "failed", found.summary, found.data, found.picture)

    @property
    def ok(self) -> bool:
        return self.gate is None


@dataclass(frozen=True)
class Reply:
    result: Result
    picture: Picture | None = None
    question: PersonQuestion | None = None


def explained(raised: Exception) -> str:
    """An error as a client may see it. One that nobody planned for is logged with its traceback."""
    error = leaves(raised)[0]
    if isinstance(error, QuackdError):
        return str(error)
    log.error("unexpected error", exc_info=raised)
    return f"Unexpected {type(error).__name__} in the server; its log has the details."


async def attempt(work: Callable[[], Awaitable[Outcome]], on_error: Callable[[], None] | None = None) -> CallResult:
    """Run a body's code, which may fail in any way."""
    try:
        return CallResult.of(await work())
    except Refused as refused:
        return CallResult("precondition", str(refused))
    except Exception as error:
        if on_error:
            on_error()
        return CallResult("failed", explained(error))
