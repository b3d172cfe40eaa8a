"""The relay under a host that behaves as real ones are reported to."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import anyio
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import MCPError, types

from pilot.relay.hold_back import READ_S, HoldBack
from quackd_mcp.bodies.seam import Outcome, Picture, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract import wire
from quackd_mcp.contract.verbs import VerbClass
from tests.support.chat import ASSESS, SUCCESS, move
from tests.support.commands import QUACKD, call, clear_to_move, on_asyncio
from tests.support.relay import host, plan, worst_host
from tests.support.runs import ChangingBody, go
from tests.support.watching import calls, channel, journal


def with_a_camera():
    async def observe(args, call):
        return Outcome(True, "a picture", picture=Picture(b"\xff\xd8", 0))

    body = ChangingBody()
    body.verbs.append(Verb("observe", "", Args, observe, VerbClass.READ))
    return body


@on_asyncio
async def test_values_sent_as_text_drive_the_arm_and_the_relays_own_tools():
    async with worst_host() as chat:
        assert "shoulder_pan turns right" in chat.tools["assess_task"].description
        shown = await chat.reply(
            ASSESS,
            ("report_state", {}),
            ("move_joints", {"positions": {"wrist_roll": 5}, "duration_s": 0.2}),
            ("run_plan", plan(("move_joints", {"positions": '{"wrist_roll": "8"}', "duration_s": "0.2"}))),
            ("move_joints", {"positions": {"wrist_roll": "NaN"}}),
            ("move_joints", {"positions": '{"wrist_roll": 1}', "duration_s": "1e999"}),
        )
        (endless,) = await chat.reply(("move_joints", {"positions": {"wrist_roll": 1}, "duration_s": "1e999"}))
    assert [each.get("gate") for each in [*shown, endless]] == [None] * 4 + ["params", "busy", "params"]
    assert [row["arguments"]["positions"]["wrist_roll"] for row in journal() if row["kind"] == "motion"] == [5, 8]


@pytest.mark.parametrize("mistake", [go(99), go(1, "blocked"), ("goo", {})])
@on_asyncio
async def test_the_rest_of_a_reply_moves_nothing_after_a_refusal(mistake):
    async with worst_host(body := ChangingBody()) as chat:
        _, _, looked, *held = await chat.reply(ASSESS, mistake, ("look", {}), go(2), ("run_plan", plan(go(3))), SUCCESS)
        assert (looked["ok"], body.sent, body.finishes) == (True, [], 0)
        assert all(f"NOT RUN: {mistake[0]} was refused" in each["summary"] for each in held)
        assert all(each["ok"] for each in await chat.reply(go(2), go(3)))
    assert body.sent == [2, 3]


@on_asyncio
async def test_a_later_chat_learns_of_notes_and_routines_from_its_verdict_and_runs_one():
    code = 'assess_task("feasible", "A small turn.")\nmove_joints({"wrist_roll": degrees}, duration_s=0.2)'
    routine = {"name": "turn", "description": "Turn the wrist.", "parameters": [{"name": "degrees", "type": "number"}]}
    # A host keeps one connection, and the tool list that it first read, for all its chats.
    async with worst_host() as chat:
        assert "run_program" in chat.tools["assess_task"].description
        assert all(len(tool.description.encode()) < 2048 for tool in chat.tools.values())
        await chat.reply(("save_routine", routine | {"code": code}), ("remember", {"text": "The jaw sticks."}))
        verdict, ran = await chat.reply(ASSESS, ("run_routine", {"name": "turn", "arguments": {"degrees": 6}}))
    assert verdict["data"] == {"notes": ["The jaw sticks."], "routines": ["turn(degrees: number): Turn the wrist."]}
    assert ran["state"]["joints"]["wrist_roll"] == pytest.approx(6, abs=1)


@on_asyncio
async def test_the_rest_of_a_reply_moves_nothing_while_its_program_is_paused():
    program = ("run_program", {"code": 'go(to=1)\nchoose("Which?", ["this", "that"])\ngo(to=2)'})
    async with worst_host(body := ChangingBody()) as chat:
        _, _, held = await chat.reply(ASSESS, program, go(3))
        assert (held["gate"], body.sent) == ("busy", [1])
        await chat.reply(("resume_program", {"answer": "this"}), go(3))
    assert body.sent == [1, 2, 3]


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.floats(0, 2 * READ_S), st.floats(0, 20))))
def test_a_motion_is_held_back_exactly_when_its_reply_has_had_a_refusal(turns):
    hold_back, now, refused_in_this_reply = HoldBack(), 0.0, False
    for moves, refused, gap_s, takes_s in turns:
        before, now = now, now + gap_s
        refused_in_this_reply &= now - before < READ_S
        held = hold_back.arrived("go", moves, now) is not None
        assert held == (moves and refused_in_this_reply)
        hold_back.answered("go", held or refused, now := now + takes_s)
        refused_in_this_reply |= refused


async def test_a_motion_cannot_overtake_one_that_is_still_being_planned():
    planning, planned, body = anyio.Event(), anyio.Event(), ChangingBody()

    async def slowly(args):
        planning.set()
        await planned.wait()

    body.verbs.append(replace(body.verbs[0], name="reach", plan=slowly))
    async with host(body) as client, anyio.create_task_group() as group:
        await clear_to_move(client)
        group.start_soon(client.call_tool, "reach", {"to": 1})
        await planning.wait()
        assert (await call(client, "go", to=2))["gate"] == "busy"
        planned.set()
    assert body.sent == [1]


@on_asyncio
async def test_a_picture_is_never_hidden_behind_structured_content():
    async with worst_host(with_a_camera()) as chat:
        for shown in await chat.reply(("observe", {}), ("run_plan", plan(("observe", {})))):
            assert shown["image"].mime_type == "image/jpeg" and "a picture" in shown["text"].text
    async with host(with_a_camera()) as client:
        assert (await client.call_tool("observe")).meta[wire.RESULT]["state"]["reading"] == "fine"


async def test_an_unknown_tool_is_a_protocol_error_that_the_journal_files_under_the_host():
    async with host(ChangingBody(), client_info=types.Implementation(name="claude-ai", version="1")) as client:
        with pytest.raises(MCPError, match=r"did you mean .?run_plan") as raised:
            await client.call_tool("run_plans")
    assert raised.value.code == types.INVALID_PARAMS
    assert [row["client"] for row in calls("run_plans")] == ["claude-ai (stdio)"]


@pytest.mark.parametrize(("how", "code"), [("close", 0), (signal.SIGINT, 130)])
def test_closing_the_relay_is_an_orderly_exit_for_its_server_and_a_signal_is_not(how, code):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    command = [*QUACKD, "relay", "--robot=lerobot:mock", f"--env-file={os.devnull}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as relay:
        try:
            for number, (name, arguments) in enumerate([ASSESS, move(shoulder_pan=5)]):
                params = {"name": name, "arguments": arguments, "_meta": meta}
                request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
                print(json.dumps(request), file=relay.stdin, flush=True)
                assert json.loads(relay.stdout.readline())["result"]["structuredContent"]["ok"]
            server = psutil.Process(channel().pid)
            relay.stdin.close() if how == "close" else relay.send_signal(how)
            assert (relay.wait(30), server.is_running()) == (code, False)
        finally:
            relay.kill()
    assert [row["orderly"] for row in journal() if row["kind"] == "exit"] == [how == "close"]
