import math

import pytest

from pilot.common.calls import FinishedCall, ToolCall
from pilot.runtime import rules
from quackd_mcp.contract.results import Result, State

BUDGET = {"name": "t", "steps": 0, "max_steps": 3, "minutes": 0.0, "max_minutes": 2.0}


def state(**fields):
    return State.model_validate({"reading": "", "task": BUDGET, "callable": ["go"]} | fields)


def finished(name="go", gate=None, arguments=(), **fields):
    result = Result(ok=gate is None, gate=gate, summary="", state=state(**fields))
    return FinishedCall(ToolCall(name, dict(arguments)), result)


@pytest.mark.parametrize(
    ("before", "after", "grips", "news"),
    [
        ({"warnings": ["hot"]}, {"warnings": ["hot", "overload"]}, True, "overload"),
        ({"warnings": ["hot"], "fault": "deaf"}, {}, False, None),
        ({}, {"warnings": ["hot"], "fault": "deaf"}, False, "hot; deaf"),
        ({"fault": "deaf"}, {"fault": "deaf"}, False, None),
        ({"holding": False}, {"holding": True}, False, "the robot now holds something"),
        ({"holding": True}, {"holding": False}, False, "the robot no longer holds anything"),
        ({"holding": True}, {"holding": False}, True, None),
        ({"holding": True}, {"holding": True}, False, None),
        ({"holding": None}, {"holding": True}, False, None),
    ],
)
def test_a_surprise_is_what_is_new_and_unmeant(before, after, grips, news):
    assert rules.surprise(state(**before), state(**after), grips) == news


def test_every_result_but_a_success_or_a_dry_run_is_a_setback():
    said = [rules.setback(finished(gate=gate)) for gate in (None, "dry_run", "failed", "stopped", "verdict")]
    assert said == [None, None, "go did not succeed", "go did not succeed", "go was refused"]


def test_only_a_success_declared_after_an_unseen_result_claims_too_much():
    note, move = finished("remember"), finished()
    assert [rules.claims_unseen_success(ToolCall("declare_success"), ran) for ran in ([], [note], [note, move])] == [
        False,
        False,
        True,
    ]
    assert not rules.claims_unseen_success(ToolCall("declare_failure"), [move])


def test_an_unknown_tool_is_refused_with_the_names_that_would_work():
    known = ["go", "leap", "remember"]
    refusal = rules.unsendable(ToolCall("xyz"), known, state())
    assert (refusal.gate, [name in refusal.summary for name in known]) == ("allowlist", [True, False, True])
    assert rules.unsendable(ToolCall("leap", {"to": 1.5}), known, state()) is None


@pytest.mark.parametrize(
    "call",
    [ToolCall("go", {"to": [math.nan]}), ToolCall("go", {"to": "\ud800"}), ToolCall("go", garbled=True)],
    ids=range(3),
)
def test_arguments_that_would_change_on_the_way_are_not_sent(call):
    assert rules.unsendable(call, ["go"], state()).gate == "params"


@pytest.mark.parametrize(
    ("fields", "spent"),
    [
        ({"task": None}, None),
        ({"task": BUDGET | {"steps": 2, "minutes": 1.99}}, None),
        ({"task": BUDGET | {"steps": 3}}, "the task's 3 steps are spent"),
        ({"task": BUDGET | {"minutes": 2.0}}, "the task's 2 minutes are spent"),
        ({"operator_budget": BUDGET | {"steps": 3}}, "the operator's 3 steps are spent"),
    ],
)
def test_a_budget_is_spent_at_its_limit(fields, spent):
    assert rules.spent(state(**fields)) == spent


INFEASIBLE = {"verdict": "infeasible"}


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (finished(), None),
        (finished("declare_success"), "success"),
        (finished("declare_failure"), "failure"),
        (finished("declare_success", "params"), None),
        (finished("declare_success", halted="the operator"), "aborted"),
        (finished("assess_task", None, INFEASIBLE, verdict="infeasible"), "infeasible"),
        (finished("assess_task", "params", INFEASIBLE, verdict="infeasible"), None),
        (finished("stop", None, INFEASIBLE), None),
        (finished(verdict="infeasible"), None),
        (finished("assess_task", None, {"verdict": "feasible"}, verdict="feasible"), None),
        (finished(aborted="Battery low"), "aborted"),
        (finished(gate="lease"), "aborted"),
        (finished(task=None), "error"),
    ],
)
def test_a_run_ends_only_on_what_the_server_accepted_or_reported(last, outcome):
    assert (rules.outcome(last) or [None])[0] == outcome


def test_whoever_took_the_robot_is_named():
    said = [rules.outcome(finished(gate="lease", controller=who)).reason for who in ("lab", None)]
    assert said == [f"{who} has taken control of the robot" for who in ("lab", "another client")]
