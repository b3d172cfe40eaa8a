"""Answering many messages at once, and telling them in order."""

from collections.abc import Callable, Sequence

import anyio

from pilot.decide.messages import Message
from pilot.decide.question_file import Asker
from pilot.deciders.interface import DeciderReply


async def answer_each(
    asker: Asker, messages: Sequence[Message], jobs: int, tell: Callable[[Message, DeciderReply | str], None]
) -> None:
    """Each answer is told as soon as those before it have been, so an interrupted batch keeps what it has."""
    waiting, early, told = enumerate(messages), dict[int, DeciderReply | str](), 0

    async def work() -> None:
        nonlocal told
        for at, message in waiting:
            early[at] = message.fault or await asker.ask(message.state)
            while told in early:
                tell(messages[told], early.pop(told))
                told += 1

    async with anyio.create_task_group() as workers:
        for _ in range(jobs):
            workers.start_soon(work)
