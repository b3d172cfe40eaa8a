"""What happens between two of a program's calls, where it is not looking."""

import anyio
import pytest

from pilot.client.robot import connect
from quackd_mcp.executor import operator
from tests.support.chat import FAILURE
from tests.support.commands import call, on_asyncio
from tests.support.ducks import duck_text
from tests.support.programs import Table, program, run_code
from tests.support.relay import host
from tests.support.rig import BEN
from tests.support.runs import PUPPET_VERBS, ChangingBody, InMemory
from tests.support.watching import until

pytestmark = on_asyncio


async def test_a_stop_that_leaves_no_halt_still_ends_a_program_before_its_next_motion(tmp_path):
    transport = InMemory(body := ChangingBody())
    answer = transport.executor.call

    async def then_stop(client, tool, *others):
        reply = await answer(client, tool, *others)
        if body.sent == [1] and not transport.server.stops:
            await operator.stop(transport.server)
            await operator.resume(transport.server)
        return reply

    transport.executor.call = then_stop
    _, told = await run_code(tmp_path, "go(to=1)\ngo(to=2)", transport)
    assert body.sent == [1] and "stopped" in told


async def test_a_program_may_go_on_after_its_own_stop(tmp_path):
    await run_code(tmp_path, "go(to=1)\nstop()\ngo(to=2)", body := ChangingBody(), [FAILURE])
    assert body.sent == [1, 2]


@pytest.mark.parametrize("mover", ["the operator", "another client"])
async def test_a_paused_program_ends_if_somebody_else_has_moved_the_robot(mover):
    now = [0]
    transport = InMemory(body := ChangingBody(), clock=lambda: now[0])
    async with host(transport) as client:
        await client.call_tool(*program('go(to=1)\ngo(to=choose("Which?", [2, 3]))'))
        now[0] += 60
        if mover == "the operator":
            await operator.command(transport.server, "park", {"to": 9})
        else:
            await transport.executor.call(BEN, "assess_task", {"verdict": "feasible", "reason": "A test."})
            await transport.executor.call(BEN, "go", {"to": 9})
        now[0] += 60
        resumed = await call(client, "resume_program", answer="2")
    assert body.sent == [1, 9] and "moved" in resumed["summary"]


@pytest.mark.parametrize("other", [("look", {}), ("save_routine", {})])
async def test_a_hosts_call_beside_a_program_does_not_hide_a_surprise_from_it(other):
    async def meanwhile():
        await until(lambda: polls)
        body.events = {1: {"holding": True}}
        await client.call_tool(*other)
        body.arrive.set()

    async def slow_state(who):
        # The program's first poll is kept waiting until the host's own call has seen the change.
        if body.sent and not polls:
            polls.append(who)
            await body.arrive.wait()
        return await state(who)

    transport, polls = InMemory(body := ChangingBody()), []
    state, transport.executor.state = transport.executor.state, slow_state
    async with host(transport) as client, anyio.create_task_group() as group:
        group.start_soon(meanwhile)
        await client.call_tool(*program("go(to=1)\nwait(1)\ngo(to=2)"))
    assert body.sent == [1]


@pytest.mark.parametrize("latches", [True, False])
async def test_a_stop_takes_a_question_off_the_pilots_terminal(latches):
    async def nobody_answers(context, params):
        asked.set()
        await anyio.sleep_forever()

    async def stop():
        await asked.wait()
        await operator.stop(transport.server) if latches else transport.server.halt("a stop")

    transport, asked = InMemory(body := ChangingBody()), anyio.Event()
    async with connect(transport, nobody_answers) as robot, anyio.create_task_group() as group:
        await robot.call("assess_task", {"verdict": "feasible", "reason": "A test."})
        group.start_soon(stop)
        with anyio.fail_after(5):
            result = await robot.call("leap", {"to": 1})
    assert not result.ok and body.sent == []


async def test_a_reading_that_nobody_confirmed_ends_the_program_as_a_tools_call_would(tmp_path):
    code = 'try:\n    position("cube")\nexcept RuntimeError:\n    go(to=1)'
    duck = duck_text([*PUPPET_VERBS, "locate"], ["locate"])
    _, told = await run_code(tmp_path, code, body := Table(), duck=duck)
    assert body.sent == [] and "confirmation" in told
