"""Whether an answer is acted on. The gates are read in order, and the first that fires hands the turn to the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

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

FLOORS = {
    # A wrong stop costs one step, so an unsure decider may still reach for the brake.
    VerbClass.BRAKE: 0.5,
    VerbClass.READ: 0.6,
    VerbClass.INTENT: 0.85,
    VerbClass.CONFIRM: 0.9,
}
LIKELY = 0.5
MOST_IN_A_ROW = 8

WHY: dict[StepperGate, str] = {
    "taken": "it took the turn",
    "unreadable": "the decider's answer held no usable probability",
    "done": "the task looks finished",
    "need_human": "a person may have to decide",
    "escalate": "none of the calls on offer fits",
    "repeat": "the decider chose the same call twice running",
    "handover": f"the stepper has taken {MOST_IN_A_ROW} turns in a row",
    "below_floor": "the decider was not sure enough",
    "shadow_only": "this turn is a check of the decider against the model",
    "not_offered": "no call that is allowed now is a choice",
    "state_too_large": "the state is too large for this decider",
    "rested": "the decider keeps failing, and is resting",
    "error": "the decider gave no answer",
}


@dataclass(frozen=True)
class Proposal:
    choice: str | None
    confidence: float
    done: float = 0
    need_human: float = 0
    doubt: str | None = None
    """A reason not to act, whatever the confidence."""


@dataclass(frozen=True)
class Streak:
    """The turns that the stepper has taken since anybody else took one."""

    length: int = 0
    last: str | None = None


def first_gate(opinion: Proposal, offered: Mapping[str, VerbClass], streak: Streak) -> StepperGate:
    # NaN loses every comparison, so it would pass each gate below.
    if not all(0 <= figure <= 1 for figure in (opinion.confidence, opinion.done, opinion.need_human)):
        return "unreadable"
    if opinion.done >= LIKELY:
        return "done"
    if opinion.need_human >= LIKELY:
        return "need_human"
    if opinion.choice is None or opinion.choice not in offered or opinion.doubt:
        return "escalate"
    if opinion.choice == streak.last:
        return "repeat"
    if streak.length >= MOST_IN_A_ROW:
        return "handover"
    if opinion.confidence < FLOORS.get(offered[opinion.choice], math.inf):
        return "below_floor"
    return "taken"
