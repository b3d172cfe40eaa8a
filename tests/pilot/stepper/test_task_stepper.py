import json
import threading
from dataclasses import replace
from itertools import cycle

import anyio
import pytest

from pilot.common.calls import ToolCall
from pilot.deciders import decider
from tests.support.stepper import MOVE, OPEN, READ, SHUT, STOP, begin, briefing, loaded, state
from tests.support.system_one import SystemOne, in_order, reply

PATIENT = {"timeout": 30}


async def test_a_sure_answer_becomes_a_call_with_a_whole_record_and_one_note():
    with SystemOne(in_order("gripper(open=false)")) as server:
        async with loaded(url=server.url, **PATIENT) as stepper:
            turns = begin(stepper)
            call = await turns.turn(MOVE, summary="shut on nothing")
            assert await turns.turn(MOVE) == MOVE
    assert call == ToolCall("gripper", {"open": False}, "decision", "decision-1")
    taken, escalated = turns.of_kind("decision")
    assert taken["labels"] == ["report_state", "stop", "gripper(open=true)", "gripper(open=false)", "leap", "escalate"]
    assert (taken["gate"], taken["class"], taken["floor"], escalated["gate"]) == ("taken", "intent", 0.85, "escalate")
    assert (taken["confidence"], taken["server_confidence"], taken["done"]) == (0.988, 0.99, 0.01)
    assert turns.task.report_for_model().endswith("(newest last):\n- gripper(open=false): ok - shut on nothing")
    assert turns.task.report_for_model() is None
    summary = turns.task.summary()
    assert [summary[key] for key in ("asked", "taken", "errors", "cost_usd", "cost_estimated")] == [2, 1, 0, 0, False]
    assert summary["latency_s"] == pytest.approx(taken["latency_s"] + escalated["latency_s"], abs=1e-5)
    assert (summary["usage"]["input_tokens"], summary["price"]["source"]) == (800, "self-hosted")
    assert not turns.of_kind("decision_shadow")


async def test_the_request_is_one_that_every_known_server_takes_and_does_not_grow():
    with SystemOne(in_order()) as server:
        async with loaded("opendecision", url=server.url, **PATIENT) as stepper:
            turns = begin(stepper, briefing(brief="Do {this}. " * 5000))
            for number in range(500):
                turns.ran(ToolCall("move", {"to": number}), state(warnings=["elbow is hot"]))
            await turns.advise()
    (request,) = server.requests
    questions, told = request["questions"], request["state"]
    kinds = {name: question["type"] for name, question in questions.items()}
    assert kinds == {"next_verb": "choice", "done": "noul", "need_human": "noul", "feasible": "choice"}
    assert all(
        isinstance(text, str) and text for text in (*told.values(), *questions["next_verb"]["criteria"].values())
    )
    assert "elbow is hot" in told["now"]
    assert told["last"].startswith("move(to=499): ok")
    assert len(json.dumps(told)) + len(json.dumps(questions["next_verb"])) <= 3 * 1024
    assert "instructions" in turns.of_kind("decision")[0]["trimmed"]


async def test_nothing_is_sent_or_charged_for_stop_alone_or_a_state_that_cannot_fit():
    with SystemOne(in_order("stop")) as server:
        async with loaded(url=server.url) as stepper:
            turns = begin(stepper, start=state(callable=["stop", "move"]))
            await turns.turn(MOVE, after=state("word " * 3000))
            await turns.turn(MOVE)
    assert (turns.gates, server.requests, turns.task.summary()["asked"]) == (["not_offered", "state_too_large"], [], 0)
    assert not any("cost_usd" in row or "usage" in row for row in turns.rows)


async def test_a_run_always_reaches_the_model():
    labels = cycle(["report_state", "gripper(open=true)"])
    with SystemOne(lambda request: "report_state") as stuck, SystemOne(lambda request: next(labels)) as busy:
        async with loaded(url=stuck.url, **PATIENT) as one, loaded(url=busy.url, **PATIENT) as other:
            looping, running = begin(one), begin(other)
            for _ in range(10):
                await looping.turn(MOVE)
                await running.turn(MOVE)
    assert looping.gates == ["taken", "repeat"] * 5
    assert running.gates == ["taken"] * 8 + ["handover", "taken"]


async def test_a_turn_that_was_handed_back_is_compared_once_and_one_that_was_taken_never():
    with SystemOne(in_order("escalate", "report_state")) as server:
        async with loaded(url=server.url, **PATIENT) as stepper:
            turns = begin(stepper)
            for _ in range(2):
                await turns.turn(MOVE)
                turns.heard(STOP)
    assert [(row["turn"], row["model_verb"]) for row in turns.of_kind("decision_check")] == [(1, "move")]


async def test_the_labels_and_escalate_together_fit_the_decider():
    with SystemOne(in_order()) as server:
        async with loaded(url=server.url, **PATIENT) as stepper:
            for most in (6, 5):
                stepper.decider.entry = replace(stepper.decider.entry, most_options=most)
                await begin(stepper).advise()
    assert [len(request["questions"]["next_verb"]["criteria"]) for request in server.requests] == [6, 4]


def spoiled(name="next_verb", **fields):
    def script(request):
        whole = reply(request, "report_state")
        whole["answers"][name] |= fields
        return whole

    return script


FAULTS = [
    (spoiled(confidence=float("nan")), "unreadable"),
    (spoiled(confidence=None, probabilities=None), "unreadable"),
    (spoiled(confidence=7, probabilities=None), "unreadable"),
    (spoiled(probabilities={"report_state": float("inf")}), "unreadable"),
    (spoiled(probabilities={"report_state": 0.99, "stop": 0.99}), "unreadable"),
    (spoiled(probabilities={"report_state": 0.99, "stop": float("nan")}), "unreadable"),
    (spoiled(probabilities={"report_state": 0.01, "stop": 0.99}), "below_floor"),
    (spoiled("done", noul=float("nan")), "unreadable"),
    (spoiled("need_human", noul=None), "unreadable"),
    (spoiled("done", noul=0.2, noul_raw=0.5), "done"),
    (spoiled("need_human", noul=0.5), "need_human"),
    (spoiled(choice="ignite", probabilities=None), "escalate"),
    (spoiled(choice="move(to=3)"), "escalate"),
    (spoiled(x_source="elicited"), "escalate"),
    (lambda request: reply(request, "report_state") | {"truncation": {"kept": 9}}, "escalate"),
    (lambda request: {"answers": {"next_verb": {"type": "refusal"}}}, "unreadable"),
    (spoiled(confidence="high"), "error"),
    (spoiled(confidence=True), "error"),
    (spoiled(probabilities=[0.99]), "error"),
    (spoiled(choice=["report_state"]), "error"),
    (lambda request: (200, "", {}), "error"),
    (lambda request: (200, "null", {}), "error"),
    (lambda request: (200, "[" * 100_000, {}), "error"),
    (lambda request: (200, " " * 2_000_000 + json.dumps(reply(request, "report_state")), {}), "error"),
    (spoiled("feasible", choice="infeasible"), "taken"),
]


async def test_a_spoiled_answer_costs_its_turn_and_nothing_more():
    with SystemOne(None) as server:
        async with loaded(url=server.url, **PATIENT) as stepper:
            for number, (server.script, gate) in enumerate(FAULTS):
                turns = begin(stepper)
                assert (await turns.advise() is not None, turns.gates) == (gate == "taken", [gate]), number
                json.dumps(turns.rows, allow_nan=False)
                server.script = in_order()
                await turns.advise()


async def test_a_failing_decider_is_waited_for_twice_then_must_prove_itself_beside_the_model(monkeypatch):
    answering = threading.Event()

    def script(request):
        return "report_state" if answering.is_set() else (400, {"error": "no"}, {})

    async def recorded(count):
        with anyio.fail_after(30):
            while len(turns.gates) < count:  # noqa: ASYNC110
                await anyio.sleep(0.005)

    with SystemOne(script) as server:
        async with loaded(url=server.url, **PATIENT) as stepper:
            turns = begin(stepper)
            for said in (0, 1, 1, 1):
                await turns.turn(MOVE)
                assert len(turns.of_kind("note")) == said
            await (later := begin(stepper)).advise()
            assert [row["kind"] for row in later.rows] == ["decision"]
            assert (turns.gates, len(server.requests)) == (["error", "error", "rested", "rested"], 2)
            assert "tried again every 30 s" in turns.of_kind("note")[0]["text"]
            monkeypatch.setattr(decider, "COOLDOWN_S", 0)
            await turns.turn(MOVE)
            assert len(turns.gates) == 4, "the turn did not wait for the answer"
            await recorded(5)
            answering.set()
            assert await turns.turn(MOVE) == MOVE
            await recorded(6)
            assert (await turns.turn(MOVE)).source == "decision"
            monkeypatch.setattr(decider, "COOLDOWN_S", 30)
            answering.clear()
            for _ in range(2):
                await turns.turn(MOVE)
    assert len(turns.of_kind("note")) == 1
    assert turns.gates[4:] == ["error", "shadow_only", "taken", "error", "error"]
    assert (turns.task.summary()["errors"], turns.task.summary()["cost_estimated"]) == (5, True)


async def test_shadow_mode_neither_waits_nor_acts_and_compares_whole_calls():
    release, script = threading.Event(), in_order("gripper(open=true)", "gripper(open=true)", "report_state")
    with SystemOne(lambda request: release.wait(30) and script(request)) as server:
        async with loaded("opendecision", url=server.url, mode="shadow", **PATIENT) as stepper:
            turns = begin(stepper)
            for call in (ToolCall("gripper"), SHUT, MOVE, MOVE):
                assert await turns.turn(call) == call
            assert turns.rows == []
            release.set()
            await turns.task.finish("success")
    rows = turns.of_kind("decision_shadow")
    found = [(row["agree"], row["same_verb"], row["would_have_acted"]) for row in rows]
    assert found == [(True, True, True), (False, True, True), (False, False, True), (False, False, False)]
    assert (rows[1]["model_verb"], rows[1]["llm_cost_usd"], rows[1]["decision_cost_usd"]) == ("gripper", 0.05, 0)
    assert turns.gates == ["taken", "taken", "taken", "escalate"]
    assert (turns.task.summary()["taken"], turns.task.report_for_model()) == (0, None)
    assert "waiting up to 30 s" in turns.of_kind("note")[0]["text"]


@pytest.mark.parametrize("first", ["decider", "model"])
async def test_the_two_answers_are_compared_once_whichever_comes_first(first):
    with SystemOne(in_order("stop")) as server:
        async with loaded(url=server.url, mode="shadow", **PATIENT) as stepper:
            await (turns := begin(stepper)).advise()
            if first == "decider":
                await turns.task.wait_for_pending("success")
            turns.heard(STOP)
            await turns.task.finish("success")
            await turns.task.wait_for_pending("success")
    assert [row["kind"] for row in turns.rows] == ["note", "decision", "decision_shadow"]


async def test_the_end_of_a_run_does_not_wait_for_a_decider_on_trial(monkeypatch):
    monkeypatch.setattr(decider, "COOLDOWN_S", 0)
    with SystemOne(lambda request: (400, {}, {})) as server:
        async with loaded(url=server.url, timeout=100) as stepper:
            turns = begin(stepper)
            for delay_s in (0, 0, 100):
                server.delay_s = delay_s
                await turns.turn(MOVE)
            await anyio.wait_all_tasks_blocked()
            await turns.task.finish("success")
    assert [row["why"] for row in turns.rows[2:]] == ["the run ended before the decider answered"]


async def test_shadow_questions_overlap_so_a_fast_model_loses_no_answer():
    together = threading.Barrier(3)
    with SystemOne(lambda request: together.wait(30) >= 0 and "stop") as server:
        async with loaded(url=server.url, mode="shadow", **PATIENT) as stepper:
            turns = begin(stepper)
            for _ in range(3):
                await turns.turn(STOP)
            await turns.task.finish("success")
    assert [row["agree"] for row in turns.of_kind("decision_shadow")] == [True] * 3


@pytest.mark.parametrize("outcome", ["aborted", "success"])
async def test_an_interrupted_run_does_not_wait_for_its_shadow(outcome):
    asked = threading.Event()
    with SystemOne(lambda request: asked.set() or "stop", delay_s=100) as server:
        async with loaded("opendecision", url=server.url, mode="shadow", timeout=100) as stepper:
            turns = begin(stepper)
            await turns.turn(READ)
            await turns.turn(OPEN)
            await anyio.to_thread.run_sync(asked.wait, 30)
            with anyio.fail_after(20):
                if outcome == "success":
                    with anyio.move_on_after(0):
                        await turns.task.wait_for_pending(outcome)
                await turns.task.finish(outcome)
    assert sorted(turns.gates) == ["error", "rested"]
    assert turns.task.summary()["latency_s"] < 60


async def test_shadow_questions_that_queue_behind_two_failures_are_not_sent():
    with SystemOne(lambda request: (400, {}, {})) as server:
        async with loaded("opendecision", url=server.url, mode="shadow", **PATIENT) as stepper:
            turns = begin(stepper)
            for _ in range(4):
                await turns.turn(MOVE)
            await turns.task.finish("success")
    assert (turns.gates, len(server.requests)) == (["error", "error", "rested", "rested"], 2)


@pytest.mark.parametrize(
    ("usage", "estimated"), [({"input_tokens": 1000}, False), ({"input_tokens": -4}, True), (3, True)]
)
async def test_a_turn_is_priced_from_its_count_or_from_a_marked_estimate(usage, estimated, monkeypatch):
    monkeypatch.setenv("QUACKD_DECISION_PRICE", "in=2,out=0")
    with SystemOne(lambda request: reply(request, "stop") | {"usage": usage}) as server:
        async with loaded(url=server.url, **PATIENT) as stepper:
            await (turns := begin(stepper)).advise()
    (row,) = turns.rows
    tokens = (row["state_chars"] + len(json.dumps(server.requests[0]["questions"]))) // 4 if estimated else 1000
    assert (row["gate"], row["usage_estimated"], row["usage"]["input_tokens"]) == ("taken", estimated, tokens)
    assert turns.task.summary()["cost_usd"] == row["cost_usd"] == pytest.approx(tokens * 2e-6)
