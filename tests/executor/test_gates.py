import json
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from quackd_mcp.executor import gates, operator
from tests.support.ducks import duck_text
from tests.support.rig import ANN, BEN, WATCHER, Go, Rig

EVERYTHING = ["report_state", "go", "wink", "leap", "look", "go_and", "manipulate", "stop"]


async def test_gates_refuse_in_their_stated_order():
    rig = Rig()
    open_ = rig.server.context(ANN, await rig.body.read())
    standing = replace(
        open_,
        halted="x",
        contract=open_.contract.model_copy(update={"allow": []}),
        other_controller="x",
        exhausted="x",
        aborted="x",
        moving="x",
    )
    arguments = {"to": 99, "how": "blocked"}
    for gate, mend, mended in [
        ("halted", {"halted": None}, {}),
        ("allowlist", {"contract": open_.contract}, {}),
        ("lease", {"other_controller": None}, {}),
        ("params", {}, {"to": 1}),
        ("verdict", {"verdict": "feasible"}, {}),
        ("budget", {"exhausted": None}, {}),
        ("abort_when", {"aborted": None}, {}),
        ("precondition", {}, {"how": "well"}),
        ("busy", {"moving": None}, {}),
    ]:
        assert gates.admit(standing, rig.server.verbs["go"], arguments).gate == gate
        assert not gates.callable_now(standing, rig.server.verbs["go"])
        standing, arguments = replace(standing, **mend), arguments | mended
    assert gates.admit(standing, rig.server.verbs["go"], arguments) == Go(to=1)
    assert gates.callable_now(standing, rig.server.verbs["go"])


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(["to", "too", ""]), JSON))
def test_only_a_finite_number_in_range_passes_as_a_number(arguments):
    to = arguments.get("to")
    assume(not isinstance(to, str))  # Text has its own test, with the decoding.
    to = 0 if to is None else to
    fine = set(arguments) <= {"to"} and type(to) in (int, float) and -10 <= to <= 10
    assert isinstance(gates.params(Go, arguments), Go) == fine


async def test_a_refusal_says_what_would_work():
    rig = await Rig().cleared()
    assert "10 (got 11)" in (await rig.call("go", to=11)).summary
    assert "did you mean 'to'" in (await rig.call("go", too=1)).summary
    assert "did you mean 'look'" in (await rig.call("lok")).summary
    assert not rig.body.sent


async def test_no_motion_before_a_feasible_verdict_whose_needs_are_met():
    rig = Rig()
    assert await rig.gate("go") == "verdict"
    assert [await rig.gate(free) for free in ("wink", "look", "stop")] == [None] * 3
    await rig.cleared()
    refused = await rig.call("assess_task", verdict="feasible", reason="r", needs={"payload_kg": 2})
    assert (refused.gate, "payload_kg 2 (the datasheet has 0.5)" in refused.summary) == ("verdict", True)
    assert await rig.gate("go") == "verdict"
    assert (await rig.call("assess_task", verdict="infeasible", reason="r")).state.verdict == "infeasible"
    assert await rig.gate("go") == "verdict"
    assert await rig.gate("assess_task", verdict="feasible", reason="r", needs={"payload_kg": 0.5}) is None
    assert await rig.gate("go") is None
    assert await rig.gate("start_task", goal="another") is None
    assert await rig.gate("go") == "verdict"


async def test_only_a_person_clears_an_uncertain_verdict():
    rig = Rig(yes=True)
    assert await rig.gate("assess_task", verdict="uncertain", reason="it looks heavy") == "verdict"
    await rig.call("declare_failure", reason="r")
    await operator.resume(rig.server)
    for client in (ANN, BEN):
        await rig.call("start_task", client, goal="a new task")
        assert await rig.gate("go", client) == "verdict"
        assert await rig.gate("assess_task", client, verdict="feasible", reason="fine after all") == "verdict"
        assert "it looks heavy" in rig.reply.question.text
        rig.answer(False)
        assert (
            "said not to"
            in (await rig.call("assess_task", client, verdict="feasible", reason="fine after all")).summary
        )
        await rig.call("declare_failure", client, reason="r")
    await rig.call("assess_task", verdict="uncertain", reason="still unsure")
    rig.answer(True)
    assert await rig.gate("go") is None
    assert await rig.gate("assess_task", verdict="uncertain", reason="still unsure") is None
    assert await rig.gate("assess_task", verdict="uncertain", reason="still unsure") == "verdict"


async def test_a_yes_to_an_older_verdict_does_not_clear_unmet_needs():
    rig = Rig()
    await rig.call("assess_task", verdict="uncertain", reason="r")
    older = rig.reply.question
    await rig.call("assess_task", verdict="feasible", reason="r", needs={"reach_m": 3})
    assert rig.executor.answer(older.id, True, "a test") is None
    assert await rig.gate("go") == "verdict"


async def test_a_task_only_narrows_the_operators_contract():
    base_contract = duck_text(["go", "wink", "look"], ["wink"], budgets={"max_steps": 3}, datasheet={"payload_kg": 0.3})
    rig = Rig(base_contract)
    wide = duck_text(EVERYTHING, ["go"], budgets={"max_steps": 900, "max_minutes": 1}, datasheet={"payload_kg": 9})
    briefing = (await rig.call("start_task", duck=wide, max_steps=800)).data
    contract = briefing["contract"]
    assert (contract["allow"], contract["confirm"]) == (["go", "wink", "look", "stop"], ["go", "wink"])
    assert (contract["budgets"]["max_steps"], contract["budgets"]["max_minutes"]) == (3, 1)
    assert contract["datasheet"]["payload_kg"]["value"] == 0.3
    assert any("payload_kg" in notice for notice in briefing["notices"])
    assert [await rig.gate(verb) for verb in ("leap", "wink")] == ["allowlist", "confirm"]
    assert await rig.gate("start_task", duck=duck_text(["leap"], requires=["leap"])) == "allowlist"


async def test_only_resume_refills_the_operators_budget_whose_clock_starts_at_the_first_motion():
    rig = Rig(duck_text(["go", "look"], budgets={"max_steps": 3, "max_minutes": 1}))
    rig.body.time += 600
    await rig.cleared()
    assert await rig.gate("go") is None
    for onlooker in (WATCHER, BEN):
        assert (await rig.call("look", onlooker)).state.operator_budget.steps == 1
    assert [await rig.gate(verb) for verb in ("look", "go", "go", "look", "stop")] == [None, None, "budget", None, None]
    await rig.cleared(duck=duck_text(["go"]))
    assert await rig.gate("go") == "budget"
    await operator.resume(rig.server)
    assert await rig.gate("go") is None
    rig.body.time += 59.9
    assert await rig.gate("go") is None
    rig.body.time += 0.1
    assert await rig.gate("go") == "budget"


async def test_verbs_cost_steps_and_the_tools_beside_them_do_not():
    rig = await Rig().cleared(duck=duck_text(EVERYTHING, budgets={"max_steps": 4}))
    await rig.call("remember", text="a note")
    for verb, arguments, steps in [
        ("go", {"to": 99}, 0),
        ("leap", {}, 0),
        ("go", {"how": "blocked"}, 1),
        ("look", {}, 2),
        ("stop", {}, 3),
        ("go_and", {"then": "go"}, 4),
    ]:
        assert (await rig.call(verb, **arguments)).state.task.steps == steps
    assert rig.reply.result.ok
    assert (await rig.call("go")).state.callable == ["report_state", "look", "stop"]


async def test_with_no_task_there_is_no_budget_or_abort_rule():
    rig = await Rig().cleared()
    rig.body.battery = 1
    assert {await rig.gate("go", how="badly") for _ in range(60)} == {"failed"}


async def test_abort_rules_end_motion_but_not_reading():
    task = duck_text(EVERYTHING, abort_when=["same  VERB fails 2 times in a row", "Battery < 12.5%"])
    rig = await Rig().cleared(duck=task)
    tries = [("go", "badly"), ("go", "well"), ("go", "blocked"), ("wink", "badly"), ("go", "refused"), ("go", "well")]
    seen = [await rig.gate(verb, how=how) for verb, how in tries]
    assert seen == ["failed", None, "precondition", "failed", "precondition", "abort_when"]
    assert await rig.gate("look") is None
    await rig.cleared(duck=task)
    for rig.body.battery, gate in [(12.5, None), (12.4, "abort_when")]:
        assert await rig.gate("go") == gate


async def test_a_confirmation_covers_one_clients_one_call_once_and_expires():
    rig = await Rig().cleared(ANN, BEN)
    assert await rig.gate("leap", to=1, confirm=True) == "params"
    assert await rig.gate("leap", to=1) == "confirm"
    question = rig.answer(True)
    assert rig.executor.answer(question.id, True, "again") is None
    assert [await rig.gate("leap", to=2), await rig.gate("leap", BEN, to=1)] == ["confirm"] * 2
    assert [await rig.gate("leap", to=1), await rig.gate("leap", to=1)] == [None, "confirm"]
    rig.answer(True)
    rig.time += 120
    assert await rig.gate("leap", to=1) == "confirm"
    rig.answer(False)
    assert "refused" in (await rig.call("leap", to=1)).summary
    await rig.call("leap", to=1)
    rig.time += 300
    assert rig.answer(True) is None
    assert rig.body.sent == [1]


async def test_every_gate_runs_again_after_a_confirmation_and_a_stop_voids_it():
    rig = await Rig().cleared()
    await rig.call("leap")
    rig.answer(True)
    rig.body.fault = "unplugged"
    assert await rig.gate("leap") == "precondition"
    assert [await rig.gate(verb) for verb in ("report_state", "stop")] == ["failed", "failed"]
    rig.body.fault = None
    assert await rig.gate("leap") == "confirm"
    assert not rig.body.sent


async def test_yes_confirms_in_advance_and_is_journalled():
    rig = await Rig(yes=True).cleared()
    assert await rig.gate("leap") is None
    assert any(json.loads(row).get("by") == "--yes" for row in rig.server.journal.recent)


async def test_a_dry_run_reads_but_sends_nothing():
    rig = await Rig(dry_run=True).cleared(duck=duck_text(EVERYTHING, abort_when=["Same verb fails 1 time in a row"]))
    seen = [await rig.gate(verb) for verb in ("go", "go", "wink", "leap", "look")]
    assert seen == ["dry_run", "dry_run", "dry_run", "confirm", None]
    await rig.call("declare_success", reason="r")
    assert (await operator.command(rig.server, "park", {})).gate == "dry_run"
    await operator.shut_down(rig.server, asked=True)
    assert (rig.body.sent, rig.body.finishes, rig.body.closed) == ([], 0, True)


@pytest.mark.parametrize(
    ("then", "gate"), [("go", None), ("wink", "allowlist"), ("leap", "confirm"), ("go_and", "failed")]
)
async def test_a_nested_verb_passes_the_gates_too(then, gate):
    rig = await Rig().cleared(duck=duck_text(["go", "leap", "go_and"]))
    assert await rig.gate("go_and", then=then) == gate
    assert bool(rig.body.sent) == (gate is None)
    if gate == "confirm":
        rig.answer(True)
        assert await rig.gate("go_and", then=then) is None


async def test_a_policy_runs_only_listed_instructions_for_the_time_that_it_has():
    rig = Rig(duck_text(["manipulate"], policy={"instructions": ["a", "b"], "segment_s": 8, "total_s": 20}))
    await rig.cleared(duck=duck_text(["manipulate"], policy={"instructions": ["b", "c"], "segment_s": 9}))
    assert [await rig.gate("manipulate", instruction=line) for line in "ac"] == ["params"] * 2
    assert [(await rig.call("manipulate", instruction="b")).summary for _ in range(3)] == [
        "ran 8 s",
        "ran 8 s",
        "ran 4 s",
    ]
    assert await rig.gate("manipulate", instruction="b") == "budget"
    await rig.cleared(duck=duck_text(["manipulate"], policy={"instructions": ["c"]}))
    assert await rig.gate("manipulate", instruction="c") == "allowlist"


async def test_a_read_only_token_may_only_read_and_stop():
    rig = Rig()
    assert (await rig.call("look", WATCHER)).state.callable == ["report_state", "look", "stop"]
    assert await rig.gate("stop", WATCHER) is None
    for tool in ("wink", "start_task", "assess_task", "declare_success", "remember"):
        assert await rig.gate(tool, WATCHER) == "allowlist"
