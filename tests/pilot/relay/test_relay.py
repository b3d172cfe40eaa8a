import os
from dataclasses import replace

import anyio
import pytest
from mcp import Client, StdioServerParameters, types

from pilot.programs.tools import PROGRAM_TOOL_NAMES
from quackd_mcp.bodies.seam import Verb
from quackd_mcp.common.schema import Args
from tests.support.chat import ASSESS, SUCCESS, move
from tests.support.commands import QUACKD, call, clear_to_move, on_asyncio
from tests.support.ducks import duck_text
from tests.support.relay import host, plan
from tests.support.remote import http_client, http_server, new_token
from tests.support.rig import Go
from tests.support.runs import ChangingBody, go, run_replies, stepper_for
from tests.support.system_one import SystemOne, in_order
from tests.support.watching import calls, until

both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])


async def test_a_plan_reports_what_ran_and_what_did_not():
    async with host(body := ChangingBody({3: {"warnings": ["elbow is hot"]}})) as client:
        whole = await call(client, "run_plan", **plan(ASSESS, go(1), go(2)))
        surprised = await call(client, "run_plan", **plan(go(3), go(4)))
        refused = await call(client, "run_plan", **plan(go(99), go(5)))
        blind = await call(client, "run_plan", **plan(go(6), SUCCESS))
        malformed = await call(client, "run_plan", calls=[{"nme": "go"}])
    assert body.sent == [1, 2, 3, 6]
    assert (whole["ok"], [each["name"] for each in whole["data"]["ran"]]) == (True, ["assess_task", "go", "go"])
    assert "elbow is hot" in surprised["summary"]
    assert [result["gate"] for result in (surprised, refused, blind, malformed)] == ["stopped", "params"] * 2
    assert refused["data"]["not_run"] == plan(go(5))["calls"]


@both_protocols
@pytest.mark.parametrize(("action", "sent"), [("accept", [1, 2, 3]), ("decline", [1]), (None, [1])])
async def test_a_confirmation_inside_a_plan_goes_to_the_hosts_person(mode, action, sent):
    async def person(context, params):
        assert body.sent == [1], "nothing moves while the question is open"
        return types.ElicitResult(action=action, content={"confirm": True} if action == "accept" else None)

    async with host(body := ChangingBody(), mode=mode, elicitation_callback=action and person) as client:
        result = await call(client, "run_plan", **plan(ASSESS, go(1), ("leap", {"to": 2}), go(3)))
    assert body.sent == sent
    assert ("waiting in the console" in result["summary"]) == (action is None)


async def test_an_answer_covers_its_own_call_once():
    yes = {"confirm": types.ElicitResult(action="accept", content={"confirm": True})}

    async def unused(context, params):
        raise AssertionError

    async with host(body := ChangingBody(), elicitation_callback=unused) as client:
        await clear_to_move(client)
        asked = await client.session.call_tool("leap", {"to": 1}, allow_input_required=True)
        answered = {"input_responses": yes, "request_state": asked.request_state}
        results = [await client.call_tool("leap", {"to": to}, **answered) for to in (2, 1, 1)]
    assert ([result.is_error for result in results], body.sent) == ([True, False, True], [1])


@both_protocols
@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_progress_passes_through_and_a_stop_or_a_cancel_ends_the_whole_plan(mode, how):
    reported, heard = [], anyio.Event()

    async def progress(done, total, message):
        reported.append((done, total))
        heard.set()

    async with host(body := ChangingBody(), mode=mode) as client, anyio.create_task_group() as group:
        group.start_soon(client.call_tool, "run_plan", plan(ASSESS, go(1, "slowly"), go(2)), None, progress)
        await heard.wait()
        assert (await call(client, "run_plan", **plan(go(3))))["gate"] == "busy"
        if how == "stop":
            assert (await call(client, "stop", anything=1))["ok"]
        else:
            group.cancel_scope.cancel()
        with anyio.CancelScope(shield=True):
            await until(lambda: calls("go"))
    assert (reported[0], body.sent, body.driving) == ((1.25, 3), [1], False)


async def test_the_stepper_takes_turns_only_inside_hand_over_and_reports_each():
    with SystemOne(in_order("look", "report_state")) as decider:
        async with host(ChangingBody(), stepper_for(decider)) as client:
            assert (await call(client, "hand_over"))["gate"] == "params"
            await clear_to_move(client)
            assert decider.requests == []
            result = await call(client, "hand_over", goal="Look around.")
    assert [each["name"] for each in result["data"]["ran"]] == ["look", "report_state"]
    assert "took 2 turns and handed back" in result["summary"]
    assert decider.requests[0]["state"]["goal"] == "Look around."
    assert result["state"]["verdict"] == "feasible"


@on_asyncio
@pytest.mark.parametrize(("gate", "taken"), [("precondition", ["nod", "look"]), ("failed", ["nod"])])
async def test_pilot_and_relay_let_the_stepper_go_on_only_after_an_unmet_precondition(tmp_path, gate, taken):
    body, duck = ChangingBody(), duck_text(["nod", "look"])
    nod = Verb("nod", "", Args, lambda args, call: body._go(Go(how="badly"), call), needs_verdict=False)
    body.verbs.append(replace(nod, check=lambda *_: "blocked") if gate == "precondition" else nod)
    with SystemOne(in_order("nod", "look")) as decider:
        async with host(body, stepper_for(decider)) as client:
            relayed = await call(client, "hand_over", goal="Nod.")
    with SystemOne(in_order("nod", "look")) as decider:
        async with stepper_for(decider) as stepper:
            await stepper.load()
            run, _ = await run_replies(tmp_path, [[SUCCESS]], body, duck, context={"stepper": stepper})
    assert [each["name"] for each in relayed["data"]["ran"]] == [row["name"] for row in run.rows("verb_end")] == taken
    assert relayed["gate"] == run.rows("verb_end")[0]["gate"] == gate


@on_asyncio
async def test_the_command_serves_a_remote_robots_own_tools_over_stdio(tmp_path):
    token = new_token("desktop")
    with http_server() as server:
        arguments = [*QUACKD[1:], "relay", "--robot", server.url]
        env = os.environ | {"QUACKD_TOKEN": token}
        relay = StdioServerParameters(command=QUACKD[0], args=arguments, env=env, cwd=tmp_path)
        async with Client(relay, mode="legacy") as client, http_client(server.url, token) as direct:
            listed, own = (await client.list_tools()).tools, (await direct.list_tools()).tools
            for relayed, tool in zip(listed, own, strict=False):
                assert relayed.description.startswith(tool.description)
                assert relayed.model_copy(update={"description": tool.description}) == tool
            assert [tool.name for tool in listed[len(own) :]] == ["run_plan", *PROGRAM_TOOL_NAMES]
            assert (await client.list_prompts()).prompts == (await direct.list_prompts()).prompts
            assert "lerobot:mock" in (await client.read_resource("quackd://datasheet")).contents[0].text
            assert (await call(client, "move_joints", **move(shoulder_pan=5)[1]))["gate"] == "verdict"
            await clear_to_move(client)
            result = await call(client, "run_plan", **plan(move(shoulder_pan=5), move(shoulder_pan=9)))
    assert result["state"]["joints"]["shoulder_pan"] == pytest.approx(9, abs=1)
