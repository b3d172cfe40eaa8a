"""Ollama's own API.

Its OpenAI-compatible one cannot set the context window, which is 4,096 tokens on most machines, and silently drops the
oldest messages that do not fit.
"""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from secrets import token_hex
from typing import Any

from pydantic import BaseModel

from pilot.common.price import Usage
from pilot.models.apis.http import JsonClient, function_tool
from pilot.models.apis.interface import ApiError, AssistantMessage, Message, ModelLimits
from pilot.models.call_parsing import NO_REPLY, tool_call
from pilot.models.catalogue import ModelChoice
from pilot.models.history import prompt_tokens
from pilot.models.interface import ChatSetup, ModelReply

_HISTORY_AND_REPLY_TOKENS = 10_000
# Ollama loads a model again whenever the window changes, so tasks of about the same size get the same window.
_WINDOW_STEP = 8192
_THINK = {"none": False, "minimal": "low", "xhigh": "max"}
_DISCARDED = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
    "default": "default",
}


def api_root(url: str) -> str:
    """Ollama's address is often given as that of its OpenAI-compatible API."""
    return re.sub("/(v1|api|api/chat)$", "", url)


class _Shown(BaseModel):
    capabilities: list[str] | None = None
    model_info: dict[str, Any] | None = None
    parameters: str = ""

    def can(self, capability: str) -> bool:
        return self.capabilities is None or capability in self.capabilities


class _Function(BaseModel):
    name: str
    arguments: dict[str, Any] | None = None


class _Call(BaseModel):
    id: str | None = None
    function: _Function


class _Message(BaseModel):
    role: str = "assistant"
    content: str = ""
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _ChatReply(BaseModel):
    message: _Message
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0


class OllamaApi:
    def __init__(self, client: JsonClient, choice: ModelChoice, setup: ChatSetup) -> None:
        self._client, self._choice, self._setup = client, choice, setup
        self._fields: dict[str, Any] = {
            "model": choice.model,
            "stream": False,
            "tools": [function_tool(replace(tool, schema=_with_bounds_in_words(tool.schema))) for tool in setup.tools],
            # With these off, a prompt that does not fit is an error, and the history can be trimmed properly.
            "truncate": False,
            "shift": False,
        }

    async def limits(self) -> ModelLimits:
        shown = await self._client.post("/api/show", {"model": self._choice.model}, _Shown)
        if not shown.can("tools"):
            raise ApiError("cannot call tools; choose a model for which `ollama show` lists that capability")
        window = _window(shown, prompt_tokens(self._setup) + _HISTORY_AND_REPLY_TOKENS)
        self._fields["options"] = {"num_ctx": window}
        if (effort := self._choice.effort) and shown.can("thinking"):
            self._fields["think"] = _THINK.get(effort, effort)
        return ModelLimits(window, pictures=shown.can("vision"), effort=shown.can("thinking"))

    async def request(self, messages: Sequence[Message]) -> AssistantMessage:
        sent = [{"role": "system", "content": self._setup.system}, *(m for each in messages for m in _encoded(each))]
        chat = await self._client.post("/api/chat", self._fields | {"messages": sent}, _ChatReply)
        message = chat.message
        for call in message.tool_calls or []:
            call.id = call.id or f"call_{token_hex(4)}"
        calls = [tool_call(c.function.name, c.function.arguments, c.id or "") for c in message.tool_calls or []]
        reply = ModelReply(calls, message.content, Usage(chat.prompt_eval_count, chat.eval_count), chat.done_reason)
        filler = {} if calls or message.content else {"content": NO_REPLY}
        return AssistantMessage(reply, message.model_dump(exclude_none=True) | filler)


def _window(shown: _Shown, wanted: int) -> int:
    """The Modelfile's `num_ctx`, else enough for `wanted` tokens, and never more than the model was trained for."""
    fixed = re.search(r"^num_ctx\s+(\d+)", shown.parameters, re.MULTILINE)
    window = int(fixed[1]) if fixed else -(-wanted // _WINDOW_STEP) * _WINDOW_STEP
    info = shown.model_info or {}
    trained = info.get(f"{info.get('general.architecture')}.context_length")
    return min(window, trained) if isinstance(trained, int) and trained > 0 else window


def _with_bounds_in_words(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Ollama discards bounds and defaults before the model sees a schema, but keeps descriptions."""
    kept = dict(schema)
    if bounds := [f"{words} {json.dumps(kept[key])}" for key, words in _DISCARDED.items() if kept.get(key) is not None]:
        kept["description"] = f"{kept.get('description', '')} ({', '.join(bounds)})".strip()
    if "properties" in kept:
        kept["properties"] = {name: _with_bounds_in_words(inner) for name, inner in kept["properties"].items()}
    if "anyOf" in kept:
        kept["anyOf"] = [_with_bounds_in_words(option) for option in kept["anyOf"]]
    return kept


def _encoded(message: Message) -> Iterator[dict[str, Any]]:
    if isinstance(message, AssistantMessage):
        yield message.raw
        return
    for call, text in message.results:
        yield {"role": "tool", "tool_name": call.name, "tool_call_id": call.id, "content": text}
    if message.text or message.jpeg:
        images = {"images": [b64encode(message.jpeg).decode()]} if message.jpeg else {}
        yield {"role": "user", "content": message.text, **images}
