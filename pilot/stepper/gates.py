"""Whether a decider's proposal is acted on. The first gate that applies gives the turn to the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pilot.deciders.interface import Proposal
from quackd_mcp.contract.verbs import VerbClass

StepperGate = Literal[
    "taken",
    "unreadable",
    "done",
    "need_human",
    "escalate",
    "repeat",
    "handover",
    "below_floor",
    "shadow_only",
    "not_offered",
    "state_too_large",
    "rested",
    "error",
]

Floors = Mapping[VerbClass, float]

# The confidence that a call needs, by the class of its verb.
FLOORS: Floors = {
    # A wrong stop costs only one step, so stopping needs the least confidence.
    VerbClass.BRAKE: 0.5,
    VerbClass.READ: 0.6,
    VerbClass.INTENT: 0.85,
    VerbClass.CONFIRM: 0.9,
}
_YES = 0.5
MAX_IN_A_ROW = 8

REASONS: dict[StepperGate, str] = {
    "taken": "it took the turn",
    "unreadable": "the decider's answer held no usable probability",
    "done": "the task looks finished",
    "need_human": "a person may have to decide",
    "escalate": "none of the calls on offer fits",
    "repeat": "the decider chose the same call twice running",
    "handover": f"the stepper has taken {MAX_IN_A_ROW} turns in a row",
    "below_floor": "the decider was not sure enough",
    "shadow_only": "this turn is a check of the decider against the model",
    "not_offered": "no call that is allowed now is a choice",
    "state_too_large": "the state is too large for this decider",
    "rested": "the decider keeps failing, and is not being asked for now",
    "error": "the decider gave no answer",
}


@dataclass(frozen=True)
class Streak:
    """The turns that the stepper has taken since anybody else took one."""

    length: int = 0
    last: str | None = None

    def gate(self, choice: str | None) -> StepperGate | None:
        """The gate that keeps the stepper from going on with this choice, however sure the decider is."""
        if choice == self.last:
            return "repeat"
        return "handover" if self.length >= MAX_IN_A_ROW else None


def first_gate(
    proposal: Proposal, offered: Mapping[str, VerbClass], streak: Streak, floors: Floors = FLOORS
) -> StepperGate:
    # NaN loses every comparison, so it would pass each gate below.
    if not all(0 <= number <= 1 for number in (proposal.confidence, proposal.done, proposal.need_human)):
        return "unreadable"
    if proposal.done >= _YES:
        return "done"
    if proposal.need_human >= _YES:
        return "need_human"
    if proposal.choice is None or proposal.choice not in offered or proposal.doubt:
        return "escalate"
    if gate := streak.gate(proposal.choice):
        return gate
    if proposal.confidence < floors.get(offered[proposal.choice], math.inf):
        return "below_floor"
    return "taken"
