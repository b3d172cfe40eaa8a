"""One run's requests to a model, whatever its API: what is sent again in another form, and what ends the run."""

import re
from dataclasses import replace

import anyio

from pilot.common.secrets import Redactor
from pilot.models.apis.interface import DEADLINE_S, Api, ApiError, AssistantMessage
from pilot.models.call_parsing import calls_in_text, looks_like_a_call
from pilot.models.catalogue import ModelChoice
from pilot.models.history import History, prompt_tokens
from pilot.models.interface import ChatSetup, ModelReply, Observation
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.text import clip

# How servers turn down a request for what it holds. llama-server's answer to a picture is the 500.
_REFUSALS = (400, 404, 413, 415, 422, 500)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|maximum number of tokens", re.IGNORECASE)
_ABOUT_PICTURES = re.compile("image", re.IGNORECASE)
_LEAST_ROOM_TOKENS = 500
_TOOL_PARSER = (
    "its replies look like calls that its server did not parse. Turn on the server's tool parser for this model: "
    "--jinja for llama-server, or --enable-auto-tool-choice --tool-call-parser NAME for vLLM"
)
_CUT_OFF = "its replies were cut off at the length limit. Give its server a larger context window, or lower --effort"


class Conversation:
    def __init__(self, api: Api, choice: ModelChoice, setup: ChatSetup) -> None:
        self._api, self._choice, self._setup = api, choice, setup
        self._history: History | None = None
        self._last: AssistantMessage | None = None
        self._reply: ModelReply | None = None
        self._replies = self._pictures_accepted = 0
        self._notices: list[str] = []
        self._noticed: set[str] = set()

    async def ask(self, observation: Observation) -> ModelReply:
        try:
            with anyio.fail_after(DEADLINE_S):
                self._history = self._history or await self._new_history(observation)
                self._history.add(self._last, self._reply, observation)
                self._last = await self._request(self._history)
        except TimeoutError:
            raise self._failure(ApiError(f"did not answer in {DEADLINE_S:g} s")) from None
        except ApiError as error:
            raise self._failure(error) from None
        self._replies += 1
        self._reply = self._last.reply if self._last.reply.calls else self._without_parsed_calls(self._last.reply)
        notices, self._notices = self._notices, []
        return replace(self._reply, notice="; ".join(notices) or None)

    async def _new_history(self, first: Observation) -> History:
        limits, room = await self._api.limits(), None
        if self._choice.effort and not limits.effort:
            self._notice("has no reasoning effort to set, so --effort does nothing")
        if first.jpeg and not limits.pictures:
            self._notice("reads no pictures, so it is sent none")
        if window := limits.context_tokens:
            # A quarter of what the prompt leaves is kept for the reply.
            room = (window - prompt_tokens(self._setup)) * 3 // 4
            if room < _LEAST_ROOM_TOKENS:
                raise self._does_not_fit(f"its window is {window:,} tokens")
        return History(self._setup, room, None if limits.pictures else 0)

    async def _request(self, history: History) -> AssistantMessage:
        """Each retry here sends less than the request before it, so they end."""
        while True:
            try:
                message = await self._api.request(history.messages)
            except ApiError as error:
                self._send_less(history, error)
            else:
                self._pictures_accepted = max(self._pictures_accepted, history.pictures)
                return message

    def _send_less(self, history: History, error: ApiError) -> None:
        """Raises if less would not help."""
        accepted = self._pictures_accepted
        if error.status not in _REFUSALS:
            raise error
        if error.status == 413 or _TOO_LONG.search(str(error)):
            if not history.shrink():
                raise self._does_not_fit(f"it {error}")
            self._notice("has a small context window, so it is sent a shorter history")
        elif history.pictures > accepted and (not accepted or _ABOUT_PICTURES.search(str(error))):
            history.limit_pictures(accepted)
            self._notice(
                f"takes only {accepted} of the pictures" if accepted else "refuses pictures, so it is sent none"
            )
        else:
            raise error

    def _without_parsed_calls(self, reply: ModelReply) -> ModelReply:
        if reply.stop_reason == "length":
            return replace(reply, why_no_call=_CUT_OFF)
        # A vendor's own server parses every call, so there a call in the text is only being talked about.
        if self._choice.url is None:
            return reply
        if calls := calls_in_text(reply.text, f"text_{self._replies}"):
            self._notice("writes calls that its server does not parse, so they are read from its text")
            return replace(reply, calls=calls)
        tried = looks_like_a_call(reply.text, [tool.name for tool in self._setup.tools])
        return replace(reply, why_no_call=_TOOL_PARSER if tried else None)

    def _notice(self, what: str) -> None:
        if what not in self._noticed:
            self._noticed.add(what)
            self._notices.append(f"{self._choice.model} {what}")

    def _does_not_fit(self, evidence: str) -> ApiError:
        remedy = {
            "ollama": "Choose a model with a longer context, or raise any num_ctx in its Modelfile",
            "local": "Start its server with a larger one (llama-server -c 16384, or OLLAMA_CONTEXT_LENGTH=16384)",
        }.get(self._choice.provider.name, "Choose another model")
        need = f"which takes about {prompt_tokens(self._setup):,} tokens with no history"
        return ApiError(
            f"has too small a context window for the prompt, {need}. {remedy}, or allow fewer verbs; {evidence}"
        )

    def _failure(self, error: ApiError) -> QuackdError:
        choice, why = self._choice, str(error)
        if error.status in (401, 403):
            why = f"did not accept the key; check {choice.provider.keys[0]}. It {why}"
        elif error.status in (404, 405) and choice.provider.name == "openai" and choice.url:
            local = f"--llm local:{choice.model}, with its key in QUACKD_LLM_API_KEY"
            why = f"may have no Responses API. For a server with only chat completions, use {local}. It {why}"
        elif error.status == 404 and choice.provider.name == "ollama":
            why = f"was not found; get it with `ollama pull {choice.model}`. It {why}"
        who = f"{choice.provider.name}:{choice.model}" + (f" at {choice.url}" if choice.url else "")
        # Redacted before it is cut, since half a key would no longer be recognised.
        return QuackdError(clip(Redactor()(f"{who} {why}"), 600))
