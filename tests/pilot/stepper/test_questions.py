from pilot.common.calls import FinishedCall, ToolCall
from pilot.deciders.interface import size
from pilot.stepper.questions import TaskHistory
from quackd_mcp.contract.results import Result
from tests.support.stepper import DECLARE, SHUT, briefing, robot, state


def history(*calls, gate=None, **task):
    fitted = TaskHistory(briefing(**task), robot())
    for call in calls:
        fitted.add(FinishedCall(call, Result(ok=not gate, gate=gate, summary="shut", state=state())))
    return fitted


def test_the_state_says_what_each_call_came_to_and_leaves_out_the_models_prose():
    for gate, word in ((None, "ok"), ("busy", "busy")):
        fitted = history(SHUT, SHUT, DECLARE, gate=gate).fit(state(), 8000).state
        assert (fitted["last"], fitted["tried"]) == (f"gripper(open=false): {word} - shut", "gripper x2")
        assert fitted["recent"] == f"gripper(open=false) {word}; " * 2 + f"declare_success {word}"


def test_the_least_needed_parts_go_first_and_only_when_there_is_no_room():
    def fit(past, short_by):
        whole = size(past.fit(state(), 8000).state)
        fitted = past.fit(state(), whole - short_by)
        return fitted.trimmed, fitted.fits

    assert fit(history(SHUT), 0) == ([], True)
    assert fit(history(SHUT), 1) == (["body"], True)
    assert fit(history(SHUT), 400) == (["body", "instructions", "tried", "recent"], False)
    assert fit(history(), 400) == (["body", "instructions"], False)


def test_long_instructions_are_cut_and_no_context_takes_more_than_the_limit():
    assert [history(brief="x" * chars).fit(state(), 8000).trimmed for chars in (1600, 1601)] == [
        [],
        ["instructions"],
    ]
    assert not history(ToolCall("stop")).fit(state("x" * 6000), 10**6).fits
