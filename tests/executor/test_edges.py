"""The edges of each gate: what it must not refuse, and whose state it must not touch."""

import json

import anyio
import pytest

from quackd_mcp.bodies.seam import Command, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.duckfile import parse_duck
from quackd_mcp.contract.verbs import VerbClass
from quackd_mcp.executor import executor, motion, operator, server_state
from quackd_mcp.executor.gates import Refusal
from quackd_mcp.executor.lease import Client, Lease
from quackd_mcp.executor.task import narrowed
from tests.support.ducks import duck_text
from tests.support.rig import ANN, BEN, PILOT, WATCHER, Rig


def rows(rig, kind):
    return [row for row in map(json.loads, rig.server.journal.recent) if row["kind"] == kind]


@pytest.mark.parametrize(
    ("client", "now", "seen_at"), [(PILOT, 99, 99), (ANN, 29.9, 29.9), (ANN, 30, 0)], ids=["pilot", "host", "idle host"]
)
def test_being_heard_keeps_a_lease_and_revives_only_a_pilots(client, now, seen_at):
    assert Lease(client, 0).heard(client, now).seen_at == seen_at
    assert Lease(client, 0).heard(BEN, 0.1).seen_at == 0


async def test_a_task_takes_the_lease_and_any_request_keeps_it():
    rig = await Rig().cleared(BEN)
    await rig.call("start_task", goal="g")
    for request in (lambda: rig.call("look"), lambda: rig.executor.state(ANN), lambda: rig.call("look")):
        rig.time += 20
        assert await rig.gate("go", BEN) == "lease"
        await request()
    await rig.call("declare_success", BEN, reason="not in control")
    assert (rig.body.finishes, await rig.gate("wink", BEN)) == (0, "lease")


async def test_an_operators_command_takes_no_lease_and_any_stop_ends_it():
    rig = await Rig().cleared()
    await rig.call("go")
    rig.time += 31
    assert (await operator.command(rig.server, "prk", {})).gate == "params"
    async with anyio.create_task_group() as group:
        group.start_soon(operator.command, rig.server, "park", {"how": "slowly"})
        await rig.body.began.wait()
        state = (await rig.call("look", BEN)).state
        assert (state.controller, state.moving, state.callable) == (None, "park", ["report_state", "look", "stop"])
        assert (await rig.call("stop", BEN)).state.halted is None
    assert [row["ok"] for row in rows(rig, "operator")] == [False, False]


@pytest.mark.parametrize(
    ("above", "own", "left"), [([], [], []), (["a"], [], ["a"]), ([], ["b"], ["b"]), (["a", "b"], ["b", "c"], ["b"])]
)
async def test_policy_terms_only_tighten(above, own, left):
    base_contract = Rig(duck_text(["manipulate"], policy={"instructions": above, "total_s": 30})).server.base_contract
    duck = parse_duck(duck_text(["manipulate"], policy={"instructions": own, "total_s": 60}), "f").duck
    contract = narrowed(base_contract, duck, base_contract.datasheet)
    assert (contract.policy.instructions, contract.policy.total_s, contract.allow[0]) == (left, 30, "manipulate")


async def test_a_policys_limits_bind_only_a_policy():
    rig = await Rig().cleared()
    assert (await rig.call("manipulate", instruction="anything")).summary == "ran 10 s"
    await rig.cleared(duck=duck_text(["manipulate", "go"], policy={"instructions": ["a"], "total_s": 10}))
    assert [await rig.gate("manipulate", instruction="a") for _ in range(2)] == [None, "budget"]
    assert await rig.gate("go") is None


async def test_a_task_with_no_abort_rule_never_aborts_and_says_whose_budget_is_spent():
    rig = Rig(duck_text(["go", "look"], budgets={"max_steps": 5}))
    rig.body.battery = 1
    await rig.call("start_task", duck=duck_text(["go", "look"]), max_steps=3)
    await rig.cleared()
    assert [(await rig.call("go", how="badly")).summary for _ in range(3)] == ["went badly"] * 3
    assert "The task has used all 3 steps" in (await rig.call("go")).summary
    await rig.call("declare_failure", reason="r")
    assert (await rig.call("look", WATCHER)).state.operator_budget.steps == 3
    await rig.cleared(BEN, duck=duck_text(["look"]))
    rig.time += 31
    await rig.cleared()
    await rig.call("go")
    state = (await rig.call("look", BEN)).state
    assert (state.task.steps, state.operator_budget.steps) == (1, 4)
    await rig.call("go")
    assert "quackd resume" in (await rig.call("go")).summary


@pytest.mark.parametrize(
    "arguments", [{}, {"duck": duck_text(["wink"]), "goal": "g"}, {"goal": " "}, {"duck": "---\nx"}]
)
async def test_a_bad_task_changes_nothing(arguments):
    rig = await Rig().cleared(duck=duck_text(["go"]))
    assert await rig.gate("start_task", **arguments) == "params"
    assert [await rig.gate("go"), await rig.gate("wink")] == [None, "allowlist"]


async def test_a_goal_leaves_out_verbs_that_need_confirming_and_a_task_lists_what_it_lost():
    rig = Rig(duck_text(["go", "leap"]))
    assert (await rig.call("start_task", goal="g")).data["contract"]["allow"] == ["go", "stop"]
    notices = (await rig.call("start_task", duck=duck_text(["go", "wink", "fly"]))).data["notices"]
    assert notices == ["'fly' is dropped: this robot lacks it", "'wink' is dropped: the operator's contract forbids it"]


async def test_asking_again_keeps_one_question_and_its_yes_is_no_verdict():
    rig = await Rig().cleared(duck=duck_text(["wink", "go"], ["wink"]))
    await rig.call("assess_task", verdict="infeasible", reason="r")
    await rig.call("wink")
    first = rig.reply.question
    assert (await rig.call("wink")).data == {"waiting": True}
    await rig.call("assess_task", verdict="infeasible", reason="r")
    assert rig.server.approvals.waiting(rig.time) == [first]
    rig.executor.answer(first.id, True, "a test")
    assert rig.server.approvals.waiting(rig.time) == []
    assert [await rig.gate("go"), await rig.gate("wink")] == ["verdict", None]
    assert [(row["by"], row["tool"], row["yes"]) for row in rows(rig, "answer")] == [("a test", "wink", True)]


@pytest.mark.parametrize("change", ["start_task", "declare_failure", "revoke"])
async def test_a_clients_approvals_end_with_its_task_and_leave_the_others(change):
    rig = await Rig().cleared(ANN, BEN)
    for client in (BEN, ANN):
        await rig.call("leap", client)
    await rig.call("go")
    if change == "revoke":
        operator.revoke(rig.server, {"b"})
    else:
        await rig.call(change, **{"goal" if change == "start_task" else "reason": "x"})
    assert [question.client for question in rig.server.approvals.waiting(rig.time)] == [BEN]


@pytest.mark.parametrize("gate", ["stopped", "halted"])
async def test_a_stop_during_loading_spares_reads_and_the_first_latch_is_the_one_named(gate):
    rig, results = await Rig().cleared(), {}

    async def call(tool):
        results[tool] = await rig.gate(tool)

    await rig.call("go")
    rig.body.awake = anyio.Event()
    async with anyio.create_task_group() as group:
        for tool in ("go", "look"):
            group.start_soon(call, tool)
        await anyio.wait_all_tasks_blocked()
        await operator.stop(rig.server) if gate == "halted" else rig.server.halt("a test")
        rig.body.awake.set()
    assert results == {"go": gate, "look": None}
    assert (await rig.call("stop", BEN)).state.halted == ("the operator" if gate == "halted" else "ben")


@pytest.mark.parametrize("trouble", [None, "doubt", "abort", "lost"])
async def test_an_ending_parks_only_a_robot_that_is_in_no_trouble(trouble):
    rig = await Rig().cleared(PILOT, duck=duck_text(["go"], abort_when=["Battery below 15%"]))
    await rig.call("go", PILOT)
    rig.body.battery = 5 if trouble == "abort" else None
    if trouble == "doubt":
        await rig.call("assess_task", PILOT, verdict="uncertain", reason="r")
    if trouble == "lost":
        async with rig.moving(PILOT):
            rig.time += 1
    state = (await rig.call("declare_success", PILOT, reason="r")).state
    assert (rig.body.finishes, state.task, state.controller) == (trouble is None, None, None)


async def test_what_is_kept_for_clients_and_calls_is_bounded(monkeypatch):
    monkeypatch.setattr(server_state, "MAX_CLIENTS", 2)
    monkeypatch.setattr(executor, "REMEMBERED_CALLS", 2)
    rig = await Rig().cleared(BEN, ANN, BEN, Client("third", "third"))
    assert [await rig.gate("go"), await rig.gate("go", BEN)] == ["verdict", None]
    for number, call_id in enumerate("abcba", 1):
        await rig.call("go", BEN, call_id, to=number)
    assert rig.body.sent == [0, 1, 2, 3, 5]


async def test_a_transports_refusal_is_journalled():
    rig = Rig()
    await rig.executor.refuse(ANN, "leap", {}, Refusal("confirm", "stale"))
    assert [(row["tool"], row["ok"], row["gate"]) for row in rows(rig, "call")] == [("leap", False, "confirm")]


@pytest.mark.parametrize(
    ("kind", "declared", "inner", "arguments", "ran"),
    [
        (VerbClass.INTENT, None, "go", {"to": 1}, True),
        (VerbClass.INTENT, None, "fly", {}, False),
        (VerbClass.INTENT, None, "leap", {}, False),
        (VerbClass.INTENT, "leap", "leap", {}, True),
        (VerbClass.INTENT, "leap", "leap", {"to": 1}, False),
        (VerbClass.INTENT, None, "go_and", {"then": "go"}, False),
        (VerbClass.READ, None, "go", {}, False),
        (VerbClass.READ, None, "look", {}, True),
    ],
)
async def test_a_body_cannot_get_round_a_gate_by_nesting(kind, declared, inner, arguments, ran):
    rig = Rig(yes=True)
    outer = Verb(
        "outer", "", Args, lambda _, call: call.nested(inner, arguments), kind, nests=declared and (lambda _: declared)
    )
    rig.server.verbs["outer"] = outer
    rig.server.base_contract.allow.append("outer")
    await rig.cleared()
    assert (await rig.call("outer")).ok == ran
    assert bool(rig.body.sent) == (ran and inner != "look")
    assert (rows(rig, "call")[1]["tool"], rows(rig, "call")[1]["ok"]) == (inner, ran)


async def test_a_pilot_that_keeps_beating_keeps_its_move_past_a_hosts_limit(monkeypatch):
    monkeypatch.setattr(motion, "HOST_LIMIT_S", 0)
    monkeypatch.setattr(motion, "_WATCH_EVERY_S", 0)
    rig = await Rig().cleared(PILOT)
    async with rig.moving(PILOT) as results:
        for _ in range(50):
            await anyio.lowlevel.checkpoint()
        assert await rig.gate("declare_failure", BEN, reason="not my move") is None
        rig.time += 0.4
        rig.body.arrive.set()
    rig.time += 0.2
    assert (results[0].ok, rig.server.controller()) == (True, None)


async def test_a_second_doubt_is_shown_beside_the_first():
    rig = Rig()
    for reason in ("a hand is near", "it is dark"):
        await rig.call("assess_task", verdict="uncertain", reason=reason)
    assert "a hand is near And: it is dark" in rig.reply.question.text


async def test_revoking_spares_stdio_and_the_operator_and_an_exit_ends_any_move():
    stdio = Client("stdio", "host")
    rig = await Rig().cleared(stdio, ANN)
    operator.revoke(rig.server, set())
    await rig.call("go")
    async with anyio.create_task_group() as group:
        group.start_soon(operator.command, rig.server, "park", {"how": "slowly"})
        await rig.body.began.wait()
        operator.revoke(rig.server, set())
        assert rig.body.driving
        rig.body.arrive.set()
    async with rig.moving(stdio) as results:
        operator.revoke(rig.server, set())
        assert rig.body.driving
        await operator.shut_down(rig.server, asked=True)
    assert (results[0].gate, rig.body.closed, rows(rig, "exit")[0]["orderly"]) == ("stopped", True, False)
    assert [row["action"] for row in rows(rig, "operator")] == ["revoke", "park"]


async def test_a_command_that_moves_nothing_runs_during_a_move():
    rig = await Rig().cleared()
    rig.body.commands["peek"] = Command(lambda given: rig.body.settle())
    async with rig.moving():
        assert (await operator.command(rig.server, "peek", {})).gate is None
        await rig.call("stop")


async def test_a_move_that_a_stop_overtook_in_the_queue_never_starts():
    rig = await Rig().cleared()
    await rig.call("stop")
    assert (await rig.executor.call(ANN, "go", {}, stops=0)).result.gate == "stopped"
    assert not rig.body.sent


@pytest.mark.parametrize(("over", "gate"), [(0, None), (1, "params")])
async def test_arguments_are_refused_just_past_their_size_limit(over, gate):
    rig = await Rig().cleared()
    assert await rig.gate("go", how="x" * (16_384 - len(str({"how": ""})) + over)) == gate


async def test_a_call_that_is_repeated_while_it_waits_for_a_person_is_one_recent_row():
    rig = Rig()
    for question in ("Left?", "Left?", "Left?", "Right?"):
        await rig.call("ask_person", question=question)
    assert [row["arguments"]["question"] for row in rows(rig, "call")] == ["Left?", "Right?"]
