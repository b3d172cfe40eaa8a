import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilot.deciders.interface import Proposal
from pilot.stepper.gates import Streak, first_gate
from quackd_mcp.contract.verbs import VerbClass

OFFERED = {str(kind): kind for kind in VerbClass}
FLOORS = {"brake": 0.5, "read": 0.6, "intent": 0.85, "confirm": 0.9}


def test_the_gates_fire_in_order():
    proposal, streak = Proposal("intent", math.nan, done=0.5, need_human=0.5, doubt="cut"), Streak(8, "intent")
    assert first_gate(proposal, OFFERED, streak) == "unreadable"
    assert first_gate(proposal := replace(proposal, confidence=0.84), OFFERED, streak) == "done"
    assert first_gate(proposal := replace(proposal, done=0.499), OFFERED, streak) == "need_human"
    assert first_gate(proposal := replace(proposal, need_human=0.499), OFFERED, streak) == "escalate"
    assert first_gate(proposal := replace(proposal, doubt=None), OFFERED, streak) == "repeat"
    assert first_gate(proposal, OFFERED, Streak(8, "read")) == "handover"
    assert first_gate(proposal, OFFERED, Streak(7, "read")) == "below_floor"
    assert first_gate(replace(proposal, confidence=1), OFFERED, Streak(7, "read")) == "taken"


@pytest.mark.parametrize("label", ["escalate", "other", None])
def test_what_was_not_offered_escalates(label):
    assert first_gate(Proposal(label, 1), OFFERED, Streak()) == "escalate"


@pytest.mark.parametrize(("label", "floor"), FLOORS.items())
def test_each_class_is_taken_at_its_floor_and_not_below(label, floor):
    assert first_gate(Proposal(label, floor), OFFERED, Streak()) == "taken"
    assert first_gate(Proposal(label, math.nextafter(floor, 0)), OFFERED, Streak()) == "below_floor"


@pytest.mark.parametrize("field", ["confidence", "done", "need_human"])
@pytest.mark.parametrize("figure", [math.nan, math.inf, -0.01, 1.01])
def test_a_figure_that_is_no_probability_is_unreadable(field, figure):
    assert first_gate(replace(Proposal("read", 1), **{field: figure}), OFFERED, Streak()) == "unreadable"


FIGURES = st.floats(0, 1) | st.floats()
LABELS = st.sampled_from([*OFFERED, "escalate", "other", None])


@given(st.builds(Proposal, LABELS, FIGURES, FIGURES, FIGURES), st.builds(Streak, st.integers(0, 9), LABELS))
def test_a_turn_is_taken_exactly_when_every_rule_allows(proposal, streak):
    allowed = (
        FLOORS.get(proposal.choice, 2) <= proposal.confidence <= 1
        and 0 <= proposal.done < 0.5
        and 0 <= proposal.need_human < 0.5
        and proposal.choice != streak.last
        and streak.length < 8
    )
    assert (first_gate(proposal, OFFERED, streak) == "taken") == allowed
