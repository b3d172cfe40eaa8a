import json
import time
from types import SimpleNamespace

import anyio
import pytest

from quackd_mcp.executor import motion, operator
from tests.support.ducks import duck_text
from tests.support.rig import ANN, BEN, PILOT, Rig


async def test_stop_takes_any_arguments_ends_the_move_and_does_not_latch_for_the_controller():
    rig = await Rig().cleared(duck=duck_text(["go"], abort_when=["Same verb fails 1 time in a row"]))
    async with rig.moving() as results:
        stopped = await rig.call("stop", now=float("nan"), why=["anything"])
        assert (stopped.ok, rig.body.driving, stopped.state.halted, stopped.state.moving) == (True, False, None, None)
        assert await rig.gate("go") is None
    assert results[0].gate == "stopped"
    assert "75% left" in results[0].summary


async def test_a_stop_ends_a_move_that_is_still_waiting_for_the_robot_to_load():
    rig = await Rig().cleared()
    rig.body.awake = anyio.Event()
    async with anyio.create_task_group() as group:
        for tool in ("go", "stop"):
            group.start_soon(rig.call, tool)
            await anyio.wait_all_tasks_blocked()
        assert rig.body.halts == 1
        rig.body.awake.set()
    assert not rig.body.sent


@pytest.mark.parametrize("by", ["the operator", "ben"])
async def test_a_stop_from_anyone_else_latches_until_the_operator_resumes(by):
    rig = await Rig().cleared(ANN, BEN)
    async with rig.moving() as results:
        await (rig.call("stop", BEN) if by == "ben" else operator.stop(rig.server))
    assert (results[0].gate, results[0].state.halted) == ("stopped", by)
    assert [await rig.gate(tool) for tool in ("go", "wink", "look", "stop")] == ["halted", "halted", None, None]
    assert await rig.gate("start_task", goal="again") == "halted"
    assert await rig.gate("declare_failure", reason="halted") is None
    assert await rig.gate("go", BEN) == "halted"
    await operator.resume(rig.server)
    assert (rig.body.sent, rig.body.finishes) == ([0], 0)
    assert await rig.gate("go", BEN) is None


async def test_one_controller_and_one_motion_at_a_time():
    rig = await Rig().cleared(ANN, BEN)
    async with rig.moving() as results:
        rig.time += 100
        assert await rig.gate("go") == "busy"
        assert await rig.gate("start_task", goal="g") == await rig.gate("declare_success", reason="r") == "busy"
        assert (await operator.command(rig.server, "park", {})).gate == "busy"
        refused = await rig.call("go", BEN)
        assert (refused.gate, refused.summary.split()[0], refused.state.controller) == ("lease", "ann", "ann")
        assert await rig.gate("assess_task", BEN, verdict="uncertain", reason="r") == "lease"
        assert await rig.gate("look", BEN) is None
        rig.body.arrive.set()
    assert results[0].ok
    rig.time += 29.9
    assert await rig.gate("go", BEN) == "lease"
    rig.time += 0.2
    assert (await rig.call("look")).state.controller is None
    assert await rig.gate("go", BEN) is None
    assert await rig.gate("go") == "lease"
    await rig.call("declare_success", BEN, reason="r")
    assert (await rig.gate("go"), rig.body.finishes) == (None, 1)


async def test_a_client_that_loses_the_lease_keeps_its_own_task():
    rig = await Rig().cleared(duck=duck_text(["look"]))
    rig.time += 31
    await rig.cleared(BEN, duck=duck_text(["go"]))
    await rig.call("declare_success", BEN, reason="r")
    assert await rig.gate("go") == "allowlist"


async def test_a_missed_heartbeat_ends_the_motion():
    rig = await Rig().cleared(PILOT, BEN)
    async with rig.moving(PILOT) as results:
        for _ in range(3):
            rig.time += 0.49
            rig.server.heard(PILOT)
        assert await rig.gate("go", BEN) == "lease"
        rig.time += 0.5
    assert (results[0].gate, rig.body.driving) == ("stopped", False)
    assert "heartbeats" in results[0].summary
    assert await rig.gate("go", BEN) is None


async def test_a_cancelled_call_halts_frees_the_robot_and_never_runs_twice():
    rig = await Rig().cleared(ANN, BEN)
    async with rig.moving(call_id="1"):
        rig.group.cancel_scope.cancel()
    assert not rig.body.driving
    assert json.loads(rig.server.journal.recent[-1])["gate"] == "stopped"
    again = await rig.call("go", call_id="1", how="slowly")
    assert (again.gate, "not repeated" in again.summary, again.state.controller) == ("stopped", True, None)
    assert [(await rig.call("go", BEN, "1", to=5)).ok for _ in range(2)] == [True, True]
    assert rig.body.sent == [0, 5]


async def test_long_work_stops_and_reports_what_is_left(monkeypatch):
    rig = await Rig().cleared()
    async with rig.moving(tool="hurry") as timed_out:
        pass
    monkeypatch.setattr(motion, "HOST_LIMIT_S", 0.03)
    async with rig.moving() as cut:
        pass
    for (result,), limit in [(timed_out, "0.05 s"), (cut, "0.03 s")]:
        assert (result.gate, limit in result.summary, "75% left" in result.summary) == ("stopped", True, True)


async def test_a_crash_in_a_body_halts_it_and_shows_the_client_no_internals():
    rig = await Rig().cleared()
    result = await rig.call("go", how="crash")
    assert (result.gate, rig.body.driving, "secret" in result.summary) == ("failed", False, False)
    assert await rig.gate("go") is None


async def test_revoking_a_token_ends_only_that_clients_motion():
    rig = await Rig().cleared()
    async with rig.moving() as results:
        operator.revoke(rig.server, {"a"})
        assert rig.body.driving
        operator.revoke(rig.server, {"b"})
    assert (results[0].gate, results[0].state.controller) == ("stopped", None)


async def test_every_call_and_refusal_is_in_the_journal(home):
    rig = await Rig().cleared()
    await rig.call("go", to=float("nan"))
    await rig.call("no\x1b[2Jverb", BEN, text="x" * 100_000)
    await rig.call("go", to=1)
    (path,) = (home / "journal").iterdir()
    header, *rows = map(json.loads, path.read_text().splitlines())
    assert header["version"] == 1
    calls = [(row["client"], row["tool"], row["gate"]) for row in rows if row["kind"] == "call"]
    assert calls[1:] == [("ann", "go", "params"), ("ben", r"no\x1b[2Jverb", "allowlist"), ("ann", "go", None)]
    assert path.stat().st_size < 10_000


async def test_a_journal_that_cannot_be_written_refuses_motion_but_never_stop(home):
    home.mkdir()
    (home / "journal").write_text("a file where the folder should be")
    rig = await Rig().cleared()
    refused = await rig.call("go")
    assert (refused.gate, "journal" in refused.summary, rig.body.sent) == ("precondition", True, [])
    assert [await rig.gate("stop"), await rig.gate("look"), rig.body.halts] == [None, None, 1]
    (home / "journal").unlink()
    assert await rig.gate("go") is None


BAD_ENDINGS = ["a doubt", "a stopped move", "an abort"]


async def end_badly(rig, how):
    if how == "a doubt":
        await rig.call("assess_task", verdict="uncertain", reason="a hand is near")
    if how == "a stopped move":
        async with rig.moving():
            await rig.call("stop")
    if how == "an abort":
        await rig.cleared(duck=duck_text(["go"], abort_when=["Same verb fails 1 time in a row"]))
        await rig.call("go", how="badly")
    assert await rig.gate("declare_failure", reason="r") is None
    assert rig.body.finishes == 0


@pytest.mark.parametrize("before", ["nothing", "a signal", "a latch", "an open task", "a lost move", *BAD_ENDINGS])
async def test_an_exit_is_orderly_only_after_a_normal_ending(before):
    rig = await Rig().cleared()
    await rig.call("go")
    if before == "a latch":
        await operator.stop(rig.server)
    if before == "an open task":
        await rig.call("start_task", goal="g")
    if before == "a lost move":
        async with rig.moving():
            rig.group.cancel_scope.cancel()
    if before in BAD_ENDINGS:
        await end_badly(rig, before)
    await operator.shut_down(rig.server, asked=before != "a signal")
    assert (rig.body.closed, rig.body.finishes) == (True, before == "nothing")
    await operator.stop(rig.server)
    assert (await operator.resume(rig.server)).gate == (await operator.command(rig.server, "park", {})).gate == "halted"
    assert await rig.gate("wink") == "halted"


async def test_the_operators_stop_ends_the_parking_of_an_exiting_server():
    rig = await Rig().cleared()
    rig.body.finish = anyio.sleep_forever
    await rig.call("go")
    with anyio.fail_after(20):
        async with anyio.create_task_group() as group:
            group.start_soon(operator.shut_down, rig.server, True)
            await anyio.wait_all_tasks_blocked()
            await operator.stop(rig.server)
    assert (rig.body.closed, json.loads(rig.server.journal.recent[-1])["orderly"]) == (True, False)


@pytest.mark.parametrize("queued", ["go", "declare_success"])
@pytest.mark.parametrize("by", ["stop", "cancel"])
async def test_a_call_that_is_stopped_or_cancelled_before_it_begins_moves_nothing(queued, by):
    rig = await Rig().cleared(duck=duck_text(["go"]))
    stops, arguments = rig.server.stops, {} if queued == "go" else {"reason": "r"}
    with anyio.CancelScope() as scope:
        await rig.call("stop") if by == "stop" else scope.cancel()
        await rig.executor.call(ANN, queued, arguments, stops=stops)
    assert (rig.body.sent, rig.body.finishes) == ([], 0)


async def test_a_revoked_clients_queued_move_never_begins():
    rig = await Rig().cleared()
    async with rig.moving():
        stops = rig.server.stops
        operator.revoke(rig.server, set())
    assert (await rig.executor.call(ANN, "go", {"to": 5}, stops=stops)).result.gate == "stopped"


@pytest.mark.parametrize(("verdict", "gate"), [("feasible", None), ("uncertain", "stopped"), ("infeasible", "stopped")])
async def test_withdrawing_the_verdict_ends_the_running_move(verdict, gate):
    rig = await Rig().cleared()
    async with rig.moving() as results:
        await rig.call("assess_task", verdict=verdict, reason="a hand is near")
        await anyio.wait_all_tasks_blocked()
        rig.body.arrive.set()
    assert results[0].gate == gate


async def test_a_yes_clears_only_doubts_that_the_person_was_shown():
    rig = Rig()
    await rig.call("assess_task", verdict="uncertain", reason="it may be heavy")
    early = rig.reply.question
    await rig.call("assess_task", BEN, verdict="uncertain", reason="a hand is near")
    assert rig.executor.answer(early.id, True, "a test") is None
    await rig.call("assess_task", verdict="feasible", reason="surely")
    assert "it may be heavy And: a hand is near" in rig.reply.question.text


async def test_a_call_id_that_is_used_for_another_call_is_no_success():
    rig = await Rig().cleared()
    calls = [("go", 1), ("go", 2), ("wink", 1), ("go", 1.0)]
    assert [await rig.gate(tool, call_id="1", to=to) for tool, to in calls] == [None, "params", "params", None]
    assert rig.body.sent == [1]


async def test_a_move_does_not_go_on_after_the_server_was_frozen(monkeypatch):
    rig = await Rig().cleared()
    async with rig.moving() as results:
        await anyio.wait_all_tasks_blocked()
        monkeypatch.setattr(motion, "time", SimpleNamespace(time=lambda: time.time() + 3600))
    assert (results[0].gate, "frozen" in results[0].summary, rig.body.driving) == ("stopped", True, False)
