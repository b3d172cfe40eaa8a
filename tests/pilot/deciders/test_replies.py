import json
import math

import pytest

from pilot.common.price import Usage
from pilot.deciders.interface import DeciderError, Question
from pilot.deciders.replies import parse_reply

CHOICE = Question("choice", "Which?", list("abcde"))
SCORE, NOUL = Question("score", "How hot?", ["cold", "hot"]), Question("noul", "It is so.")
NAN = math.nan


def answer(question=CHOICE, **given):
    return parse_reply({"answers": {"q": given}}, {"q": question}).answers["q"]


def reply(**body):
    return parse_reply(json.dumps({"answers": {"q": {}}} | body), {"q": CHOICE})


@pytest.mark.parametrize(
    ("given", "confidence", "servers"),
    [
        ({"confidence": 0.7}, 0.7, 0.7),
        ({"confidence": 0.7, "probabilities": {"a": 0.6, "b": 0.4}}, 0.5, 0.7),
        ({"probabilities": {"a": 1, "b": 0}}, 1, None),
        ({"probabilities": {"a": 0.1, "b": 0.9}}, 0, None),
        ({"confidence": 1, "probabilities": {"b": 1}}, 0, 1),
        ({"probabilities": {"a": 1, "b": 0.05}}, 1, None),
        ({"probabilities": {"a": 1, "b": 0.06}}, NAN, None),
        ({"probabilities": {"a": 0.9, "b": NAN}}, NAN, None),
        ({"confidence": 1.01, "probabilities": {"a": 1}}, NAN, NAN),
        ({"confidence": 10**400}, NAN, NAN),
        ({}, NAN, None),
    ],
)
def test_confidence_is_the_chosen_labels_probability_above_chance(given, confidence, servers):
    read = answer(choice="a", **given)
    assert (read.confidence, read.server_confidence) == pytest.approx((confidence, servers), nan_ok=True)


def test_a_score_is_as_sure_as_its_likeliest_level():
    read = answer(SCORE, score=0.8, probabilities={0: 0.2, 1: 0.8})
    assert (read.choice, read.score, read.confidence, read.probabilities) == (None, 0.8, 0.6, {"0": 0.2, "1": 0.8})
    assert math.isnan(answer(SCORE, score=math.inf).score)


def test_a_noul_is_the_raw_figure_where_there_is_one():
    assert [answer(NOUL, noul=0.9, **raw).noul for raw in ({}, {"noul_raw": 0})] == [0.9, 0]


@pytest.mark.parametrize("given", [{"choice": 3}, {"confidence": "high"}, {"confidence": True}, {"probabilities": [1]}])
def test_a_value_of_the_wrong_type_is_an_error(given):
    with pytest.raises(DeciderError, match=rf"q\.{next(iter(given))} is not"):
        answer(**given)


@pytest.mark.parametrize("answers", [None, "yes", [1], 1])
def test_a_reply_without_answers_is_an_error(answers):
    with pytest.raises(DeciderError, match="no answers"):
        reply(answers=answers)


def test_a_state_that_was_cut_and_a_figure_that_was_only_stated_are_doubted():
    elicited = {"x_source": "elicited"}
    doubted = [{"truncation": {"state": 9}}, {"usage": {"truncated": True}}, elicited, {"answers": {"q": elicited}}]
    assert [bool(reply(**body).doubt) for body in ({}, *doubted)] == [False, True, True, True, True]


def test_a_senseless_count_or_cost_is_left_to_the_estimate():
    counted = reply(usage={"input_tokens": 9, "output_tokens": 2, "cost": 0})
    assert (counted.usage, counted.billed_usd) == (Usage(9, 2), 0)
    assert reply(usage={"input_tokens": 10**8}).usage == Usage(10**8, 0)
    for senseless in (True, -1, 10**9, "9", NAN):
        read = reply(usage={"input_tokens": senseless, "cost": senseless})
        assert (read.usage, read.billed_usd) == (None, None)
