"""The MCP forms that ask a person for a yes or for words, as the server, relay and pilot build and read them."""

from typing import Any

from mcp import types
from mcp.server import ServerRequestContext

from quackd_mcp.contract.verbs import MAX_ANSWER_CHARS
from quackd_mcp.contract.wire import CONFIRM_FIELD

# The form has a field that must be set, because some hosts accept an empty form without showing it.
SCHEMA = {
    "type": "object",
    "properties": {CONFIRM_FIELD: {"type": "boolean", "title": "Let the robot do this"}},
    "required": [CONFIRM_FIELD],
}
ANSWER_FIELD = "answer"
TEXT_SCHEMA = {
    "type": "object",
    "properties": {ANSWER_FIELD: {"type": "string", "title": "Your answer", "maxLength": MAX_ANSWER_CHARS}},
    "required": [ANSWER_FIELD],
}
YES = types.ElicitResult(action="accept", content={CONFIRM_FIELD: True})
NO = types.ElicitResult(action="decline")
NO_ANSWER = types.ElicitResult(action="cancel")
STALE = "That confirmation was used already, has expired or covers another call. Call again without it."


def can_ask(ctx: ServerRequestContext[Any, Any]) -> bool:
    """Whether the client can show a form."""
    capabilities = ctx.session.client_capabilities
    asking = capabilities.elicitation if capabilities else None
    return asking is not None and not (asking.url and not asking.form)


def form(question: str, *, text: bool = False) -> types.ElicitRequestFormParams:
    return types.ElicitRequestFormParams(message=question, requested_schema=TEXT_SCHEMA if text else SCHEMA)


def wants_text(asked: types.ElicitRequestParams) -> bool:
    return isinstance(asked, types.ElicitRequestFormParams) and ANSWER_FIELD in asked.requested_schema["properties"]


def text_answer(text: str) -> types.ElicitResult:
    """An empty answer declines."""
    return types.ElicitResult(action="accept", content={ANSWER_FIELD: text}) if text.strip() else NO


def text_of(answer: types.ElicitResult) -> str:
    text = (answer.content or {}).get(ANSWER_FIELD)
    return text if answer.action == "accept" and isinstance(text, str) else ""


def input_required(asked: types.ElicitRequestFormParams, request_state: str) -> types.InputRequiredResult:
    """The question for a 2026 client, which answers by calling again with `request_state`."""
    request = types.ElicitRequest(params=asked)
    return types.InputRequiredResult(input_requests={CONFIRM_FIELD: request}, request_state=request_state)


def returned_answer(params: types.CallToolRequestParams) -> types.ElicitResult:
    """The answer that a 2026 client's second call carries."""
    answer = (params.input_responses or {}).get(CONFIRM_FIELD)
    return answer if isinstance(answer, types.ElicitResult) else NO_ANSWER


def is_yes(answer: types.ElicitResult) -> bool:
    return answer.action == "accept" and (answer.content or {}).get(CONFIRM_FIELD) is True
