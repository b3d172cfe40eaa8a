"""Anthropic's, OpenAI's and Google's own APIs, through pydantic-ai. Only the named vendor's library is imported."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError, ModelConnectionError, ModelHTTPError, UserError
from pydantic_ai.messages import BinaryContent, ModelRequest, ModelRequestPart, TextPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from pilot.common.price import Usage
from pilot.models.apis.interface import (
    DEADLINE_S,
    RETRIES,
    ApiError,
    AssistantMessage,
    Message,
    ModelLimits,
    UserMessage,
    http_error,
    unreachable,
)
from pilot.models.call_parsing import NO_REPLY, tool_call
from pilot.models.catalogue import ModelChoice
from pilot.models.interface import ChatSetup, ModelReply


def vendor_model(choice: ModelChoice) -> Model:
    if choice.provider.name == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(choice.model, provider=AnthropicProvider(api_key=choice.key, base_url=choice.url))
    if choice.provider.name == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(choice.model, provider=GoogleProvider(api_key=choice.key, base_url=choice.url))
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    # Responses at any address, because on chat completions OpenAI's models refuse tools while they reason.
    return OpenAIResponsesModel(choice.model, provider=OpenAIProvider(api_key=choice.key, base_url=choice.url))


class VendorApi:
    def __init__(self, model: Model, choice: ModelChoice, setup: ChatSetup) -> None:
        self._model, self._system = model, setup.system
        # Not strict: that mode would rewrite each schema, and the server checks every argument anyway.
        tools = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=dict(t.schema), strict=False)
            for t in setup.tools
        ]
        self._parameters = ModelRequestParameters(function_tools=tools)
        self._settings = ModelSettings(
            cache=True, parallel_tool_calls=setup.plans, max_retries=RETRIES, request_timeout=DEADLINE_S
        )
        self._reasons = model.profile.get("supports_thinking", False)
        if choice.effort and self._reasons:
            self._settings["thinking"] = False if choice.effort == "none" else choice.effort

    async def limits(self) -> ModelLimits:
        return ModelLimits(effort=self._reasons)

    async def request(self, messages: Sequence[Message]) -> AssistantMessage:
        sent = [self._request_from(each) if isinstance(each, UserMessage) else each.raw for each in messages]
        try:
            response = await model_request(
                self._model, sent, model_settings=self._settings, model_request_parameters=self._parameters
            )
        except ModelHTTPError as error:
            raise http_error(error.status_code, error.body) from None
        except ModelConnectionError as error:
            raise unreachable(error) from None
        except (AgentRunError, UserError) as error:
            raise ApiError(f"failed: {error}") from None
        used = response.usage
        usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
        calls = [tool_call(part.tool_name, part.args, part.tool_call_id) for part in response.tool_calls]
        reply = ModelReply(calls, response.text or "", usage, response.finish_reason)
        return AssistantMessage(
            reply, response if calls or reply.text else replace(response, parts=[TextPart(NO_REPLY)])
        )

    def _request_from(self, message: UserMessage) -> ModelRequest:
        parts: list[ModelRequestPart] = [ToolReturnPart(call.name, text, call.id) for call, text in message.results]
        if message.text:
            parts.append(UserPromptPart(message.text))
        if message.jpeg:
            parts.append(UserPromptPart([BinaryContent(message.jpeg, media_type="image/jpeg")]))
        return ModelRequest(parts, instructions=self._system)
