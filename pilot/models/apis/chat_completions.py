"""Chat completions, the one API that every OpenAI-compatible server and gateway has."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from secrets import token_hex
from typing import Any

from pydantic import BaseModel, Field

from pilot.common.calls import ToolCall
from pilot.common.price import Usage
from pilot.models.apis.http import JsonClient, function_tool
from pilot.models.apis.interface import AssistantMessage, Message, ModelLimits
from pilot.models.call_parsing import NO_REPLY, tool_call
from pilot.models.catalogue import ModelChoice
from pilot.models.interface import ChatSetup, ModelReply

# Records name a reply's ending as pydantic-ai does, whatever the API.
_STOP_REASONS = {"tool_calls": "tool_call", "function_call": "tool_call"}


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _Call(BaseModel):
    id: str | None = None
    function: _Function
    extra_content: Any = None
    """Where a gateway to Gemini puts the signature that it needs back."""


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None
    # Servers return reasoning under one of these names, and several need it back under the same one.
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: Any = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(str(part.get("text", "")) for part in self.content)
        return self.content or ""


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class ChatCompletionsApi:
    def __init__(self, client: JsonClient, choice: ModelChoice, setup: ChatSetup) -> None:
        self._client, self._system = client, {"role": "system", "content": setup.system}
        self._fields = {
            "model": choice.model,
            "stream": False,
            "tools": [function_tool(tool) for tool in setup.tools],
            "tool_choice": "auto",
            "parallel_tool_calls": setup.plans,
            **({"reasoning_effort": choice.effort} if choice.effort else {}),
        }

    async def limits(self) -> ModelLimits:
        return ModelLimits()

    async def request(self, messages: Sequence[Message]) -> AssistantMessage:
        body = self._fields | {"messages": [self._system, *(part for each in messages for part in _encoded(each))]}
        completion = await self._client.post("/chat/completions", body, _Completion)
        message, ending = completion.choices[0].message, completion.choices[0].finish_reason
        used = completion.usage or _Usage()
        cached = (used.prompt_tokens_details or _PromptDetails()).cached_tokens
        usage = Usage(used.prompt_tokens or 0, used.completion_tokens or 0, cached or 0)
        calls = list(_calls(message))
        reply = ModelReply(calls, message.text, usage, _STOP_REASONS.get(ending or "", ending))
        return AssistantMessage(reply, _to_send_back(message, calls))


def _calls(message: _Message) -> Iterator[ToolCall]:
    used: set[str | None] = {None, ""}
    for call in message.tool_calls or []:
        # Some servers leave ids out or repeat them. Mistral's chat template needs nine letters or digits.
        call_id = call.id if call.id and call.id not in used else token_hex(5)[:9]
        used.add(call_id)
        yield tool_call(call.function.name, call.function.arguments, call_id)


def _to_send_back(message: _Message, calls: Sequence[ToolCall]) -> dict[str, Any]:
    reasoning = message.model_dump(exclude={"content", "tool_calls"}, exclude_none=True)
    if not calls:
        return {"role": "assistant", "content": message.text or NO_REPLY, **reasoning}
    encoded = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": _valid_json(call)},
            **given.model_dump(include={"extra_content"}, exclude_none=True),
        }
        for call, given in zip(calls, message.tool_calls or [], strict=True)
    ]
    return {"role": "assistant", "content": message.text or None, "tool_calls": encoded, **reasoning}


def _valid_json(call: ToolCall) -> str:
    """Servers parse the arguments of earlier calls, and refuse the whole request if they cannot."""
    try:
        return json.dumps(call.arguments, allow_nan=False, ensure_ascii=False).encode().decode()
    except ValueError:
        return "{}"


def _encoded(message: Message) -> Iterator[dict[str, Any]]:
    if isinstance(message, AssistantMessage):
        yield message.raw
        return
    for call, text in message.results:
        yield {"role": "tool", "tool_call_id": call.id, "content": text}
    if message.jpeg:
        url = f"data:image/jpeg;base64,{b64encode(message.jpeg).decode()}"
        words = [{"type": "text", "text": message.text}] if message.text else []
        yield {"role": "user", "content": [*words, {"type": "image_url", "image_url": {"url": url}}]}
    elif message.text:
        yield {"role": "user", "content": message.text}
