from fractions import Fraction

from pilot.common.calls import FinishedCall, ToolCall
from pilot.deciders.decider import size
from pilot.stepper.questions import TaskHistory
from quackd_mcp.contract.results import Result
from tests.support.stepper import DECLARE, SHUT, briefing, robot, state

ASKED = {"short": {}, "long": {"instructions": "x" * 280}}


def story(*calls, gate=None, **task):
    told = TaskHistory(briefing(**task), robot())
    for call in calls:
        told.add(FinishedCall(call, Result(ok=not gate, gate=gate, summary="shut", state=state())))
    return told


def test_the_state_says_what_each_call_came_to_and_leaves_out_the_models_prose():
    for gate, word in ((None, "ok"), ("busy", "busy")):
        told = story(SHUT, SHUT, DECLARE, gate=gate).tell(state(), ASKED, 8000).state
        assert (told["last"], told["tried"]) == (f"gripper(open=false): {word} - shut", "gripper x2")
        assert told["recent"] == f"gripper(open=false) {word}; " * 2 + f"declare_success {word}"


def test_the_least_needed_parts_go_first_and_only_when_there_is_no_room():
    def tell(tale, short_by):
        whole = size(tale.tell(state(), ASKED, 8000).state) + size(ASKED["long"])
        told = tale.tell(state(), ASKED, Fraction(whole - short_by, 3))
        return told.trimmed, told.fits

    assert tell(story(SHUT), 0) == ([], True)
    assert tell(story(SHUT), 1) == (["body"], True)
    assert tell(story(SHUT), 400) == (["body", "instructions", "tried", "recent"], False)
    assert tell(story(), 400) == (["body", "instructions"], False)


def test_long_instructions_are_cut_and_no_context_takes_more_than_the_limit():
    assert [story(brief="x" * chars).tell(state(), ASKED, 8000).trimmed for chars in (1600, 1601)] == [
        [],
        ["instructions"],
    ]
    assert not story(ToolCall("stop")).tell(state("x" * 6000), ASKED, 10**6).fits
