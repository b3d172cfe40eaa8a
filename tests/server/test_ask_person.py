"""`ask_person`, answered through a host's form, the operator's channel and a terminal."""

import pytest

from quackd_mcp.contract import elicitation
from quackd_mcp.executor import operator
from tests.support.commands import call, on_asyncio, stdio_client
from tests.support.rig import BEN, WATCHER, Rig
from tests.support.watching import at_a_terminal

WHICH = "Which cube?"


@on_asyncio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_host_asks_its_user_and_a_terminal_can_answer_instead(mode):
    replies = [elicitation.text_answer(" The Red one "), elicitation.text_answer(""), elicitation.NO_ANSWER]

    async def person(context, params):
        assert elicitation.wants_text(params) and params.message.endswith(WHICH)
        return replies.pop(0)

    async with stdio_client("--yes", mode=mode, elicitation_callback=person) as client:
        answered, declined, left = [await call(client, "ask_person", question=WHICH) for _ in range(3)]
        assert (answered["data"], answered["state"].get("verdict")) == ({"answer": "The Red one"}, None)
        assert (declined["gate"], "data" in declined, left["data"]) == ("confirm", False, {"waiting": True})
        assert WHICH in at_a_terminal("approve", answer="blue").stdout
        assert (await call(client, "ask_person", question=WHICH))["data"] == {"answer": "blue"}


async def test_a_question_locks_nothing_and_its_answer_goes_once_to_the_client_that_asked():
    rig = await Rig().cleared()
    await rig.call("ask_person", question=WHICH)
    rig.answer("x" * 5000)
    assert await rig.gate("go") is None
    assert await rig.gate("ask_person", BEN, question=WHICH) == "confirm"
    assert await rig.gate("ask_person", WATCHER, question=WHICH) == "allowlist"
    assert 990 < len((await rig.call("ask_person", question=WHICH)).data["answer"]) <= 1000
    assert await rig.gate("ask_person", question=WHICH) == "confirm"


async def test_words_approve_nothing_and_a_yes_answers_no_question():
    rig = await Rig().cleared()
    for tool, arguments, given in (("leap", {}, "yes"), ("ask_person", {"question": WHICH}, True)):
        await rig.call(tool, **arguments)
        rig.answer(given)
        assert (await rig.gate(tool, **arguments), rig.reply.question) == ("confirm", None)


async def test_a_stop_withdraws_the_question():
    rig = Rig()
    await rig.call("ask_person", question=WHICH)
    await operator.stop(rig.server)
    assert rig.answer("red") is None
    assert await rig.gate("ask_person", question=WHICH) == "halted"
