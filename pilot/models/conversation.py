"""One run's requests to a provider, through pydantic-ai's direct API."""

from dataclasses import replace

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import (
    AgentRunError,
    ModelAuthenticationError,
    ModelConnectionError,
    ModelHTTPError,
    UserError,
)
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from pilot.common.calls import ToolCall
from pilot.common.price import Usage
from pilot.common.secrets import Redactor
from pilot.models.catalogue import ModelChoice
from pilot.models.history import History
from pilot.models.interface import ChatSetup, ModelReply, Observation
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.text import clip

RETRIES = 3
"""The vendor's library makes them: after a 429, a 5xx or a dropped connection, waiting as `Retry-After` asks."""
DEADLINE_S = 300.0
# How servers turn down a picture for a model that reads only text. llama-server's is the 500.
_NO_PICTURES = (400, 404, 415, 422, 500)


class Conversation:
    def __init__(self, model: Model, choice: ModelChoice, setup: ChatSetup) -> None:
        self._model, self._choice = model, choice
        self._history = History(setup)
        self._last: ModelResponse | None = None
        self._accepts_pictures: bool | None = None
        # Not strict: that mode would rewrite each schema, and the server checks every argument anyway.
        tools = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=dict(t.schema), strict=False)
            for t in setup.tools
        ]
        self._parameters = ModelRequestParameters(function_tools=tools)
        self._settings = ModelSettings(
            cache=True, parallel_tool_calls=setup.plans, max_retries=RETRIES, request_timeout=DEADLINE_S
        )

    async def ask(self, observation: Observation) -> ModelReply:
        self._history.add(self._last, observation)
        may_send_picture = self._accepts_pictures is not False
        try:
            response = await self._request_with(observation.jpeg if may_send_picture else None)
        except (AgentRunError, UserError) as error:
            raise QuackdError(self._explain(error)) from None
        # Several APIs refuse a history that holds an empty reply.
        empty = not (response.text or response.tool_calls)
        self._last = replace(response, parts=[TextPart("(no reply)")]) if empty else response
        used = response.usage
        usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
        pictures_refused = may_send_picture and self._accepts_pictures is False
        notice = f"{self._choice.model} refuses pictures, so it is sent none" if pictures_refused else None
        calls = list(map(_call, response.tool_calls))
        return ModelReply(calls, response.text or "", usage, response.finish_reason, notice)

    async def _request_with(self, jpeg: bytes | None) -> ModelResponse:
        if jpeg is None:
            return await self._request(None)
        try:
            response, self._accepts_pictures = await self._request(jpeg), True
        except ModelHTTPError as error:
            if self._accepts_pictures or error.status_code not in _NO_PICTURES:
                raise
            response, self._accepts_pictures = await self._request(None), False
        return response

    async def _request(self, jpeg: bytes | None) -> ModelResponse:
        messages = self._history.messages(jpeg)
        return await model_request(
            self._model, messages, model_settings=self._settings, model_request_parameters=self._parameters
        )

    def _explain(self, error: Exception) -> str:
        choice = self._choice
        who = f"{choice.provider.name}:{choice.model}" + (f" at {choice.url}" if choice.url else "")
        if isinstance(error, ModelAuthenticationError):
            why = f"did not accept the key; check {choice.provider.keys[0]}"
        elif isinstance(error, ModelHTTPError):
            why = f"answered HTTP {error.status_code}: {error.body}"
        elif isinstance(error, ModelConnectionError):
            why = f"could not be reached in {1 + RETRIES} tries: {error}"
        else:
            why = f"failed: {error}"
        # Redacted before it is cut, since half a key would no longer be recognised.
        return clip(Redactor()(f"{who} {why}"), 600)


def _call(part: ToolCallPart) -> ToolCall:
    try:
        return ToolCall(part.tool_name, part.args_as_dict(raise_if_invalid=True), id=part.tool_call_id)
    except (ValueError, AssertionError):
        return ToolCall(part.tool_name, id=part.tool_call_id, garbled=True)
