"""The messages that a model is sent. They stay bounded however long a run is.

Old exchanges are dropped several at a time. In between, each request extends the last, so the provider's cache is used.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)

from pilot.common.calls import FinishedCall
from pilot.models.interface import ChatSetup, Observation
from quackd_mcp.common.text import clip

MAX_EXCHANGES = 12
MAX_CHARS = 40_000
LISTED_CALLS = 40
_LISTED_CHARS = 240


@dataclass(frozen=True)
class _Exchange:
    reply: ModelResponse
    answer: ModelRequest
    finished: Sequence[FinishedCall]
    chars: int


class History:
    def __init__(self, setup: ChatSetup) -> None:
        self._setup = setup
        self._opening: str | None = None
        self._before_any_reply: Sequence[FinishedCall] = ()
        self._exchanges: deque[_Exchange] = deque()
        self._tally: Counter[str] = Counter()
        self._dropped_calls: deque[str] = deque(maxlen=LISTED_CALLS)

    def add(self, reply: ModelResponse | None, observation: Observation) -> None:
        """`reply` is the one that `observation` answers; the first observation answers none."""
        if reply is None:
            self._opening = observation.text
            self._before_any_reply = observation.finished
            return
        # The observation joins the last result, because some chat templates refuse a user's message after a tool's.
        answers = [*observation.answers[:-1], *(f"{last}\n{observation.text}" for last in observation.answers[-1:])]
        returns = [
            ToolReturnPart(part.tool_name, answer, part.tool_call_id)
            for part, answer in zip(reply.tool_calls, answers, strict=True)
        ]
        written = len(reply.text or "") + sum(len(str(part.args)) for part in reply.tool_calls)
        chars = written + len(observation.text) + sum(map(len, observation.answers))
        answer = ModelRequest(returns) if returns else ModelRequest([UserPromptPart(observation.text)])
        self._exchanges.append(_Exchange(reply, answer, observation.finished, chars))
        if self._over(MAX_EXCHANGES, MAX_CHARS):
            while len(self._exchanges) > 1 and self._over(MAX_EXCHANGES // 2, MAX_CHARS // 2):
                self._drop(self._exchanges.popleft())

    def messages(self, jpeg: bytes | None) -> list[ModelMessage]:
        """The picture goes on the last message alone, and is not kept."""
        opening = "\n\n".join(filter(None, [self._setup.opening, self._digest_of_dropped() or self._opening]))
        messages: list[ModelMessage] = [ModelRequest([UserPromptPart(opening)])]
        for exchange in self._exchanges:
            messages += [exchange.reply, exchange.answer]
        last = messages[-1]
        assert isinstance(last, ModelRequest)
        picture = [UserPromptPart([BinaryContent(jpeg, media_type="image/jpeg")])] if jpeg else []
        messages[-1] = replace(last, parts=[*last.parts, *picture], instructions=self._setup.system)
        return messages

    def _over(self, exchanges: int, chars: int) -> bool:
        return len(self._exchanges) > exchanges or sum(exchange.chars for exchange in self._exchanges) > chars

    def _drop(self, exchange: _Exchange) -> None:
        for finished in (*self._before_any_reply, *exchange.finished):
            self._tally[f"{clip(finished.call.name, 64)} {finished.result.gate or 'ok'}"] += 1
            self._dropped_calls.append(clip(str(finished), _LISTED_CHARS))
        self._before_any_reply = ()

    def _digest_of_dropped(self) -> str:
        if not self._tally:
            return ""
        tally = ", ".join(f"{what} x{times}" for what, times in self._tally.most_common(LISTED_CALLS))
        return "\n- ".join([f"Earlier turns are left out. They ran: {tally}. The last of them:", *self._dropped_calls])
