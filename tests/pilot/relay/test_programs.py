import time

import anyio
import pytest
from mcp import types

from pilot.relay import tools
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from tests.support.commands import call, on_asyncio
from tests.support.programs import DONE, VERDICT, keep, program
from tests.support.relay import host
from tests.support.runs import ChangingBody, InMemory, stepper_for
from tests.support.system_one import SystemOne
from tests.support.watching import until

ASKS = 'go(to=1)\ngo(to=choose("Which?", [2, 3]))'


async def run(client, code):
    return await call(client, "run_program", **program(code)[1])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_program_asks_the_hosts_person_and_pauses_for_the_hosts_model(mode):
    async def person(context, params):
        return types.ElicitResult(action="accept", content={"confirm": True})

    async with host(body := ChangingBody(), mode=mode, elicitation_callback=person) as client:
        paused = await run(client, f"{ASKS}\nleap(to=4){DONE}")
        assert paused["ok"] and '["2", "3"]' in paused["summary"] and body.sent == [1]
        done = await call(client, "resume_program", answer="3")
    assert done["ok"] and body.sent == [1, 3, 4] and body.finishes == 1


@on_asyncio
async def test_a_program_pauses_when_the_hosts_time_is_up_and_nothing_moves_until_it_is_resumed(monkeypatch):
    def late(host_call):
        return host_call.call[0] == "run_program" and len(body.sent) == 2

    monkeypatch.setattr(tools, "_out_of_time", late)
    async with host(body := ChangingBody()) as client:
        assert "Call resume_program" in (await run(client, "for to in (1, 2, 3):\n    go(to=to)"))["summary"]
        assert (await call(client, "look"))["ok"] and body.sent == [1, 2]
        assert "ran to its end" in (await call(client, "resume_program"))["summary"]
    assert body.sent == [1, 2, 3]


@on_asyncio
@pytest.mark.parametrize("meanwhile", ["the host stops", "another stops", "a surprise"])
async def test_a_paused_program_does_not_outlast_a_stop_or_a_surprise(meanwhile):
    transport = InMemory(body := ChangingBody())
    async with host(transport) as client:
        await run(client, ASKS)
        if meanwhile == "the host stops":
            await call(client, "stop")
        elif meanwhile == "another stops":
            transport.server.halt("a stop that does not latch")
        else:
            body.events = {1: {"holding": True}}
        assert not (await call(client, "resume_program", answer="2"))["ok"]
    assert body.sent == [1]


async def test_the_hosts_stop_ends_a_wait():
    async def stop():
        await until(lambda: body.sent)
        await call(client, "stop")

    body = ChangingBody()
    body.now = time.monotonic
    async with host(body) as client, anyio.create_task_group() as group:
        group.start_soon(stop)
        result = await run(client, "go(to=1)\ntry:\n    wait(20)\nfinally:\n    go(to=2)")
    assert (result["gate"], body.sent) == ("stopped", [1])


@on_asyncio
async def test_the_relays_decider_answers_a_choose_and_picks_a_routine():
    keep("five", "go(to=5)" + DONE)
    with SystemOne(lambda request: "3" if "choose" in request["questions"] else "routine five") as decider:
        async with host(body := ChangingBody(), stepper_for(decider)) as client:
            await run(client, ASKS)
            assert (await call(client, "hand_over"))["gate"] == "params"
            assert (await call(client, "hand_over", goal="Go to five."))["ok"]
    assert body.sent == [1, 3, 5]


@on_asyncio
async def test_a_routine_saved_in_one_chat_is_listed_in_the_next():
    async with host(ChangingBody()) as client:
        assert (await call(client, "save_routine", name="one", description="Go to one.", code=VERDICT + "go(to=1)"))[
            "ok"
        ]
    async with host(body := ChangingBody()) as client:
        listed = {tool.name: tool.description for tool in (await client.list_tools()).tools}
        assert "one(): Go to one." in listed["run_routine"]
        assert (await call(client, "run_routine", name="one"))["ok"] and body.sent == [1]


@on_asyncio
async def test_a_host_that_cuts_descriptions_still_gets_all_the_rules():
    async with host(make_body(Setup("lerobot:mujoco", "sim"))) as client:
        (described,) = [tool.description for tool in (await client.list_tools()).tools if tool.name == "run_program"]
    assert len(described) <= 2000 and "is_on(a, b)" in described and "cannot call the robot." in described


@on_asyncio
async def test_the_stepper_starts_nothing_more_once_its_routine_has_ended_the_task():
    keep("five", "go(to=5)" + DONE)
    keep("six", "go(to=6)" + DONE)
    with SystemOne(lambda request: "routine six" if body.sent else "routine five") as decider:
        async with host(body := ChangingBody(), stepper_for(decider)) as client:
            handed = await call(client, "hand_over", goal="Go to five.")
    assert body.sent == [5] and handed["ok"] and "the task is over" in handed["summary"]


@on_asyncio
async def test_a_motion_that_starts_late_does_not_outlast_the_hosts_call(monkeypatch):
    monkeypatch.setattr(tools, "END_WITHIN_S", 0.3)
    async with host(body := ChangingBody()) as client:
        result = await run(client, 'go(to=1, how="slowly")\ngo(to=2)')
    assert (result["gate"], body.sent, body.driving) == ("stopped", [1], False)
