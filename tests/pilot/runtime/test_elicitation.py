import os
import pty
import sys

import anyio

from pilot.runtime import elicitation


async def test_a_withdrawn_question_does_not_take_the_next_ones_answer(monkeypatch, capsys):
    async def ask(question):
        heard.append(await elicitation.answers(question))

    heard, (ours, theirs) = [], pty.openpty()
    with os.fdopen(theirs) as terminal, os.fdopen(ours, "wb", 0) as keyboard:
        monkeypatch.setattr(sys, "stdin", terminal)
        with anyio.move_on_after(0.1):
            await ask("First?")
        with anyio.fail_after(5):
            async with anyio.create_task_group() as group:
                group.start_soon(ask, "Second?")
                await anyio.wait_all_tasks_blocked()
                keyboard.write(b"Yes\n")
    assert heard == ["yes"] and "First? (withdrawn)" in capsys.readouterr().err
