"""One turn that was put to the stepper, and the rows that record it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pilot.common.calls import ToolCall
from pilot.deciders.decider import CHARS_PER_TOKEN, DeciderResult, size
from pilot.deciders.interface import ESCALATE
from pilot.deciders.learned import Prediction
from pilot.stepper.choices import Choice, ChoiceSet
from pilot.stepper.gates import FLOORS, WHY, Proposal, StepperGate, Streak, first_gate
from pilot.stepper.questions import FittedState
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
    gate: StepperGate | None = None
    """None while the decider is still being asked."""
    opinion: Proposal | None = None
    figures: dict[str, Any] = field(default_factory=lambda: {"latency_s": 0.0})
    model: dict[str, Any] | None = None
    """What the model did with the turn, once that is known."""

    @property
    def worth_asking(self) -> bool:
        return any(choice.kind is not VerbClass.BRAKE for choice in self.offer.values())

    @property
    def chosen(self) -> Choice | None:
        return self.offer.get(self.opinion.choice or "") if self.opinion else None

    @property
    def why(self) -> str:
        return self.figures.get("error") or (self.opinion and self.opinion.doubt) or WHY[self.gate or "shadow_only"]

    def told(self, told: FittedState) -> None:
        chars = size(told.state)
        self.trimmed += told.trimmed
        self.figures |= {"state_chars": chars, "state_tokens_est": chars // CHARS_PER_TOKEN}

    def answered(self, asked: DeciderResult) -> None:
        self.figures |= asked.row()
        if asked.reply is None:
            self.gate = "error"
            return
        answers = asked.reply.answers
        verb, done, need_human = answers["next_verb"], answers["done"].noul, answers["need_human"].noul
        self.figures |= {
            "server_confidence": verb.server_confidence,
            "probabilities": {label: p for label, p in verb.probabilities.items() if label in self._labels},
            "done": done,
            "need_human": need_human,
            "feasible": _short(answers["feasible"].choice),
        }
        self._judge(Proposal(verb.choice, verb.confidence, done, need_human, asked.reply.doubt))

    def recalled(self, recalled: Prediction, latency_s: float) -> None:
        self.figures |= {"latency_s": round(latency_s, 6), "cost_usd": 0.0}
        self._judge(Proposal(recalled.label or ESCALATE, recalled.confidence, doubt=recalled.novelty))

    def heard(self, calls: Sequence[ToolCall], menu: ChoiceSet, **figures: Any) -> None:
        """Only the first call of a plan answers the question that the stepper was asked."""
        first = calls[0] if calls else None
        label = menu.label(first) if first else None
        self.model = {
            "model_verb": first and first.name,
            "model_arguments": first and first.arguments,
            "model_label": label if label in self.offer else ESCALATE,
            **figures,
        }

    def row(self) -> dict[str, Any]:
        """The fields of the `decision` row."""
        opinion, chosen = self.opinion, self.chosen
        return {
            "step": self.step,
            "turn": self.number,
            "labels": self._labels,
            "trimmed": self.trimmed,
            **self.figures,
            "choice": opinion and _short(opinion.choice),
            "confidence": opinion and opinion.confidence,
            "class": chosen and chosen.kind.value,
            "floor": chosen and FLOORS[chosen.kind],
            "gate": self.gate,
            "why": self.why,
            "call": chosen and {"name": chosen.call.name, "arguments": chosen.call.arguments},
        }

    def comparison(self) -> dict[str, Any]:
        """The fields of the row that puts the decider's answer beside the model's."""
        own, model, chosen = self.row(), self.model or {}, self.chosen
        return {
            "step": self.step,
            "turn": self.number,
            **{f"decision_{key}": own.get(key) for key in ("choice", "confidence", "gate", "latency_s", "cost_usd")},
            **model,
            "agree": chosen is not None and own["choice"] == model["model_label"],
            "same_verb": chosen is not None and chosen.call.name == model["model_verb"],
            "would_have_acted": self.gate in ("taken", "shadow_only"),
        }

    @property
    def _labels(self) -> list[str]:
        return [*self.offer, ESCALATE]

    def _judge(self, opinion: Proposal) -> None:
        self.opinion = opinion
        self.gate = first_gate(opinion, {label: choice.kind for label, choice in self.offer.items()}, self.streak)


def _short(label: str | None) -> str | None:
    return label and clip(label, 400)
