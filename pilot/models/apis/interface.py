"""What a conversation needs of an API, in terms that belong to no provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pilot.common.calls import ToolCall
from pilot.models.interface import ModelReply

RETRIES = 3
"""The vendor's library makes them: after a 429, a 5xx or a dropped connection, waiting as `Retry-After` asks."""
DEADLINE_S = 300.0


@dataclass(frozen=True)
class UserMessage:
    results: Sequence[tuple[ToolCall, str]] = ()
    text: str = ""
    jpeg: bytes | None = None


@dataclass(frozen=True)
class AssistantMessage:
    reply: ModelReply
    raw: Any
    """The reply in its API's own form, with any reasoning. Later requests send it back unchanged."""


Message = UserMessage | AssistantMessage


@dataclass(frozen=True)
class ModelLimits:
    context_tokens: int | None = None
    """The context window, where the API tells it and it is small enough to matter."""
    pictures: bool = True
    """False if the model is known to read only text."""
    effort: bool = True
    """False if the model is known to have no reasoning effort to set."""


class ApiError(Exception):
    """A request that failed for good. The message follows the model's name in a sentence."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def http_error(status: int, body: object) -> ApiError:
    return ApiError(f"answered HTTP {status}: {body}", status)


def unreachable(cause: object) -> ApiError:
    return ApiError(f"could not be reached in {1 + RETRIES} tries: {cause}")


class Api(Protocol):
    """One run's requests, all with the same system prompt and tools."""

    async def limits(self) -> ModelLimits:
        """Called once, before the first request."""

    async def request(self, messages: Sequence[Message]) -> AssistantMessage: ...
