"""Asking a file's questions about one message or many, and putting the answers into words."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pilot.decide.messages import MAX_MESSAGE_CHARS, Message
from pilot.deciders.decider import CHARS_PER_TOKEN, Decider
from pilot.deciders.interface import DeciderAnswer, DeciderState, Question, Questions, size
from pilot.deciders.request_group import for_each


@dataclass(frozen=True)
class MessageResult:
    """Either an error, or a reply that answers every question."""

    error: str | None = None
    reply_json: str = ""
    lines: Sequence[str] = ()
    warning: str | None = None

    def all_lines(self) -> list[str]:
        warnings = [f"warning: {self.warning}"] if self.warning else []
        return [f"error: {self.error}"] if self.error else [*self.lines, *warnings]


async def answer(decider: Decider, questions: Questions, message: DeciderState) -> MessageResult:
    if size(message) > MAX_MESSAGE_CHARS:
        return MessageResult(f"the message is longer than the limit of {MAX_MESSAGE_CHARS:,} characters")
    # A person reads these answers, so a long message and a missing confidence are shown instead of refused.
    result = await decider.ask(message, questions, allow_long=True)
    if (error := result.fault(need_confidence=False)) or result.reply is None:
        return MessageResult(error)
    warning = result.reply.doubt
    if size(message) > decider.max_state_chars(questions, CHARS_PER_TOKEN):
        warning = warning or f"{decider.entry.name} may have read only part of so long a message"
    lines = [f"{name}: {_describe(questions[name], given)}" for name, given in result.reply.answers.items()]
    return MessageResult(None, result.reply.text(), lines, warning)


async def answer_each(
    decider: Decider,
    questions: Questions,
    messages: Sequence[Message],
    jobs: int,
    show: Callable[[Message, MessageResult], None],
) -> None:
    """Show each result as soon as all earlier ones are shown, so that an interrupted batch keeps what it has."""
    ready, shown = dict[int, MessageResult](), 0

    async def work(index: int, message: Message) -> None:
        nonlocal shown
        ready[index] = (
            MessageResult(message.error) if message.error else await answer(decider, questions, message.state)
        )
        while shown in ready:
            show(messages[shown], ready.pop(shown))
            shown += 1

    await for_each(messages, jobs, work)


def _describe(question: Question, given: DeciderAnswer) -> str:
    if question.type == "noul":
        return f"{'yes' if given.noul >= 0.5 else 'no'} (p {given.noul:.2f})"
    label, details = given.choice, [] if math.isnan(given.confidence) else [f"confidence {given.confidence:.2f}"]
    if question.type == "score":
        label = question.labels[round(given.score)]
        details.insert(0, f"score {given.score:.2f} of {len(question.labels) - 1}")
    return f"{label} ({', '.join(details)})" if details else str(label)
