"""One turn that was put to the stepper, and the rows that record it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pilot.common.calls import ToolCall
from pilot.deciders.decider import CHARS_PER_TOKEN, DeciderResult
from pilot.deciders.interface import ESCALATE, Proposal, Questions, size
from pilot.stepper.choices import Choice, ChoiceSet
from pilot.stepper.gates import FLOORS, REASONS, Floors, StepperGate, Streak, first_gate
from pilot.stepper.questions import FittedState, turn_questions
from quackd_mcp.common.text import clip
from quackd_mcp.contract.verbs import VerbClass


@dataclass
class StepperTurn:
    number: int
    step: int
    offer: Mapping[str, Choice]
    streak: Streak
    trimmed: list[str]
    """The verbs and the parts of the state that were left out to fit the decider."""
    floors: Floors = field(default_factory=lambda: FLOORS)
    gate: StepperGate | None = None
    """The gate that decided the turn, or None while the decider is still being asked."""
    state: Mapping[str, str] = field(default_factory=dict)
    proposal: Proposal | None = None
    fields: dict[str, Any] = field(default_factory=lambda: {"latency_s": 0.0})
    model: dict[str, Any] | None = None
    """What the model did with the turn, once that is known."""

    @property
    def worth_asking(self) -> bool:
        return any(choice.kind is not VerbClass.BRAKE for choice in self.offer.values())

    @property
    def chosen(self) -> Choice | None:
        return self.offer.get(self.proposal.choice or "") if self.proposal else None

    @property
    def why(self) -> str:
        doubt = self.proposal and self.proposal.doubt
        return self.fields.get("error") or doubt or REASONS[self.gate or "shadow_only"]

    @property
    def questions(self) -> Questions:
        return turn_questions({label: choice.description for label, choice in self.offer.items()})

    def set_state(self, fitted: FittedState) -> None:
        self.state = fitted.state
        chars = size(fitted.state)
        self.trimmed += fitted.trimmed
        self.fields |= {"state_chars": chars, "state_tokens_est": chars // CHARS_PER_TOKEN}

    def set_result(self, result: DeciderResult) -> None:
        self.fields |= result.row()
        if result.reply is None:
            self.gate = "error"
            return
        # The gates tell one bad answer from another, and `feasible` is optional, so the unfiltered answers are read.
        answers = result.reply.answers
        verb, done, need_human = answers["next_verb"], answers["done"].noul, answers["need_human"].noul
        self.fields |= {
            "server_confidence": verb.server_confidence,
            "probabilities": {label: p for label, p in verb.probabilities.items() if label in self._labels},
            "done": done,
            "need_human": need_human,
            "feasible": _clipped(answers["feasible"].choice),
        }
        self.propose(Proposal(verb.choice, verb.confidence, done, need_human, result.reply.doubt))

    def propose(self, proposal: Proposal) -> None:
        self.proposal = proposal
        offered = {label: choice.kind for label, choice in self.offer.items()}
        self.gate = first_gate(proposal, offered, self.streak, self.floors)

    def set_model_reply(self, calls: Sequence[ToolCall], choices: ChoiceSet, **fields: Any) -> None:
        """Note the model's reply. Only the first call of a plan answers the question that the stepper was asked."""
        first = calls[0] if calls else None
        label = choices.label(first) if first else None
        self.model = {
            "model_verb": first and first.name,
            "model_arguments": first and first.arguments,
            "model_label": label if label in self.offer else ESCALATE,
            **fields,
        }

    def row(self) -> dict[str, Any]:
        """The fields of the `decision` row."""
        proposal, chosen = self.proposal, self.chosen
        return {
            "step": self.step,
            "turn": self.number,
            "labels": self._labels,
            "trimmed": self.trimmed,
            **self.fields,
            "choice": proposal and _clipped(proposal.choice),
            "confidence": proposal and proposal.confidence,
            "class": chosen and chosen.kind.value,
            "floor": chosen and self.floors[chosen.kind],
            "gate": self.gate,
            "why": self.why,
            "call": chosen and {"name": chosen.call.name, "arguments": chosen.call.arguments},
        }

    def comparison(self) -> dict[str, Any]:
        """The fields of the row that puts the decider's answer beside the model's."""
        row, model, chosen = self.row(), self.model or {}, self.chosen
        return {
            "step": self.step,
            "turn": self.number,
            **{f"decision_{key}": row.get(key) for key in ("choice", "confidence", "gate", "latency_s", "cost_usd")},
            **model,
            "agree": chosen is not None and row["choice"] == model["model_label"],
            "same_verb": chosen is not None and chosen.call.name == model["model_verb"],
            "would_have_acted": self.gate in ("taken", "shadow_only"),
        }

    @property
    def _labels(self) -> list[str]:
        return [*self.offer, ESCALATE]


def _clipped(label: str | None) -> str | None:
    return label and clip(label, 400)
