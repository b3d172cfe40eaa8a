import pytest

from pilot.common.calls import ToolCall
from pilot.common.price import Usage
from pilot.deciders.decider import DeciderResult
from pilot.deciders.interface import DeciderAnswer, DeciderReply
from pilot.stepper.choices import ChoiceSet
from pilot.stepper.gates import REASONS, Streak
from pilot.stepper.questions import FittedState
from pilot.stepper.turn import StepperTurn
from tests.support.stepper import MOVE, OPEN, SHUT, TOOLS, state

CHOICES = ChoiceSet(TOOLS)


def turn(choice=None, confidence=0.99, error=None, doubt=None):
    made = StepperTurn(1, 0, CHOICES.offer(state(callable=["gripper", "stop"])), Streak(), ["wide"])
    verb = DeciderAnswer(choice, confidence, probabilities={"stop": 0.1, "escalate": 0.1, "made up": 0.8})
    answers = {
        "next_verb": verb,
        "done": DeciderAnswer(noul=0),
        "need_human": DeciderAnswer(noul=0),
        "feasible": DeciderAnswer("x" * 999),
    }
    if choice or error:
        made.set_result(
            DeciderResult(None if error else DeciderReply(answers, "", doubt=doubt), error, 0.1, Usage(), False, 0)
        )
    return made


def test_a_row_holds_the_answer_its_floor_and_only_labels_that_were_offered():
    row = turn(str(SHUT)).row()
    assert [row[key] for key in ("choice", "confidence", "class", "floor")] == [str(SHUT), 0.99, "intent", 0.85]
    assert (row["call"], row["why"]) == ({"name": "gripper", "arguments": {"open": False}}, REASONS["taken"])
    assert (list(row["probabilities"]), len(row["feasible"])) == (["stop", "escalate"], 400)


def test_a_turn_with_no_answer_says_what_was_cut_and_took_no_time():
    unasked = turn()
    unasked.set_state(FittedState({"now": "x" * 29}, ["body"], True))
    row = unasked.row()
    assert [row[key] for key in ("choice", "confidence", "class", "floor", "call")] == [None] * 5
    assert (row["trimmed"], row["state_tokens_est"], row["latency_s"]) == (["wide", "body"], 10, 0)
    assert unasked.why == REASONS["shadow_only"]


def test_the_reason_is_the_error_or_the_doubt_where_there_is_one():
    assert [turn(error="down").why, turn("stop", doubt="cut").why] == ["down", "cut"]


@pytest.mark.parametrize(
    ("choice", "calls", "label", "agree", "same_verb"),
    [
        (str(SHUT), [SHUT, OPEN], str(SHUT), True, True),
        (str(SHUT), [OPEN, SHUT], str(OPEN), False, True),
        (str(SHUT), [ToolCall("report_state")], "escalate", False, False),
        (str(SHUT), [], "escalate", False, False),
        ("escalate", [MOVE], "escalate", False, False),
    ],
)
def test_the_answer_is_compared_with_the_models_first_call(choice, calls, label, agree, same_verb):
    (asked := turn(choice)).set_model_reply(calls, CHOICES)
    row = asked.comparison()
    assert (row["model_label"], row["agree"], row["same_verb"]) == (label, agree, same_verb)
    assert (row["model_verb"], row["model_arguments"]) == (
        (calls[0].name, calls[0].arguments) if calls else (None,) * 2
    )
