"""The messages that a model is sent. They stay bounded however long a run is.

Providers bind a model's reasoning, and their cache, to everything that was sent before it. So between trims each
request only adds to the last one, pictures included. A trim starts a new conversation whose one message retells the
old one. It keeps no reply of the model's, so no reasoning is left that the provider would find out of place.
"""

import json
from collections import Counter, deque
from dataclasses import dataclass, replace

from pilot.models.apis.interface import AssistantMessage, Message, UserMessage
from pilot.models.interface import ChatSetup, ModelReply, Observation
from quackd_mcp.common.text import clip, printable

MAX_EXCHANGES = 12
MAX_CHARS = 40_000
RETOLD_EXCHANGES = 3
LISTED_CALLS = 40
_LISTED_CHARS = 240
# Both are on the high side. Ollama counts 768 tokens for a picture.
_CHARS_PER_TOKEN = 3
_PICTURE_TOKENS = 800


def prompt_tokens(setup: ChatSetup) -> int:
    """An estimate of the part of every request that no trim can shorten."""
    tools = json.dumps([(tool.name, tool.description, tool.schema) for tool in setup.tools])
    return (len(setup.system) + len(setup.opening) + len(tools)) // _CHARS_PER_TOKEN


@dataclass(frozen=True)
class _Exchange:
    reply: ModelReply | None
    observation: Observation

    def __str__(self) -> str:
        calls, said = (self.reply.calls, self.reply.text) if self.reply else ((), "")
        ran = [f"{call} -> {answer}" for call, answer in zip(calls, self.observation.answers, strict=True)]
        return "\n".join(filter(None, [said and f"You said: {clip(said, 1000)}", *ran, self.observation.text]))


class History:
    def __init__(self, setup: ChatSetup, room_tokens: int | None = None, max_pictures: int | None = None) -> None:
        """`room_tokens` is what the context window leaves for the history, where that is known."""
        self.messages: list[Message] = []
        self._opening, self._room_tokens, self._max_pictures = setup.opening, room_tokens, max_pictures
        self._exchanges: deque[_Exchange] = deque()
        self._chars = self._other_tokens = 0
        self._tally: Counter[str] = Counter()
        self._dropped_calls: deque[str] = deque(maxlen=LISTED_CALLS)

    @property
    def pictures(self) -> int:
        return sum(isinstance(message, UserMessage) and message.jpeg is not None for message in self.messages)

    def add(self, last: AssistantMessage | None, reply: ModelReply | None, observation: Observation) -> None:
        """`observation` answers `reply`, which is what was read from `last`. The first observation answers none."""
        if self._max_pictures == 0:
            observation = replace(observation, jpeg=None)
        self._exchanges.append(exchange := _Exchange(reply, observation))
        if last is None or reply is None:
            self._trim()
            return
        self.messages += [last, _answer(last, reply, observation)]
        self._chars += len(str(exchange)) + len(reply.text)
        # The reply's tokens are counted again here, because they hold its reasoning, which its text does not.
        self._other_tokens += reply.usage.output_tokens
        if self._too_long():
            self._trim()

    def shrink(self) -> bool:
        """Send less, now and from now on, to a server that found the history too long. False if it is at its least."""
        before = self._tokens()
        self._room_tokens = before * 3 // 4
        self._trim()
        return self._tokens() < before

    def limit_pictures(self, most: int) -> None:
        """Send no more than `most` in one request, now and from now on."""
        self._max_pictures = most
        if most == 0:
            newest = self._exchanges.pop()
            self._exchanges.append(replace(newest, observation=replace(newest.observation, jpeg=None)))
        self._trim()

    def _tokens(self) -> int:
        return self._chars // _CHARS_PER_TOKEN + self._other_tokens + self.pictures * _PICTURE_TOKENS

    def _too_long(self) -> bool:
        return (
            len(self.messages) // 2 > MAX_EXCHANGES
            or self._chars > MAX_CHARS
            or (self._room_tokens is not None and self._tokens() > self._room_tokens)
            or (self._max_pictures is not None and self.pictures > self._max_pictures)
        )

    def _trim(self) -> None:
        """Start again with one message. It takes up to half of the room, but always holds the newest exchange."""
        room_chars = MAX_CHARS if self._room_tokens is None else self._room_tokens * _CHARS_PER_TOKEN
        budget = min(room_chars, MAX_CHARS) // 2
        exchanges = self._exchanges
        while len(exchanges) > RETOLD_EXCHANGES or (len(exchanges) > 1 and len(self._retold()) > budget):
            for finished in exchanges.popleft().observation.finished:
                self._tally[f"{clip(finished.call.name, 64)} {finished.result.gate or 'ok'}"] += 1
                self._dropped_calls.append(clip(str(finished), _LISTED_CHARS))
        retold = self._retold()
        while self._dropped_calls and len(retold) + sum(map(len, self._dropped_calls)) > budget:
            self._dropped_calls.popleft()
        story = printable("\n\n".join(filter(None, [self._digest_of_dropped(), retold])))
        text = "\n\n".join(filter(None, [self._opening, story]))
        self.messages = [UserMessage(text=text, jpeg=exchanges[-1].observation.jpeg)]
        self._chars, self._other_tokens = len(story), 0

    def _retold(self) -> str:
        heading = "Your latest calls and their results, oldest first. Go on from here, with tool calls as before."
        return "\n\n".join([*([heading] if self._exchanges[-1].reply else []), *map(str, self._exchanges)])

    def _digest_of_dropped(self) -> str:
        if not self._tally:
            return ""
        tally = ", ".join(f"{what} x{times}" for what, times in self._tally.most_common(LISTED_CALLS))
        listed = " The last of them:" if self._dropped_calls else ""
        return "\n- ".join([f"Earlier turns are left out. They ran: {tally}.{listed}", *self._dropped_calls])


def _answer(last: AssistantMessage, reply: ModelReply, observation: Observation) -> UserMessage:
    results = list(zip(reply.calls, observation.answers, strict=True))
    if not last.reply.calls:
        # The API saw no call, so it would refuse a tool's result. Any call here was read from the reply's text.
        lines = [f"{call.name} -> {answer}" for call, answer in results]
        return UserMessage(text="\n".join([*lines, observation.text]), jpeg=observation.jpeg)
    # The observation joins the last result, because some chat templates refuse a user's message after a tool's.
    call, answer = results.pop()
    return UserMessage([*results, (call, f"{answer}\n{observation.text}")], jpeg=observation.jpeg)
