"""One turn that was put to the stepper, and the rows that record it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pilot.common.calls import ToolCall
from pilot.deciders.decider import CHARS_PER_TOKEN, DeciderResult
from pilot.deciders.interface import ESCALATE, DeciderReply, Proposal, Questions, size
from pilot.programs.tools import RESUME_PROGRAM
from pilot.stepper.choices import Choice, ChoiceSet
from pilot.stepper.gates import FLOORS, REASONS, Floors, StepperGate, Streak, first_gate
from pilot.stepper.questions import CHOOSE, FittedState, program_questions, turn_questions
from quackd_mcp.common.text import clip
from quackd_mcp.contract.verbs import VerbClass

_MAX_LABEL_CHARS = 400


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
        else:
            self._read(result.reply)

    def _read(self, reply: DeciderReply) -> None:
        # The gates tell one bad answer from another, and `feasible` is optional, so the unfiltered answers are read.
        answers = reply.answers
        verb, done, need_human = answers["next_verb"], answers["done"].noul, answers["need_human"].noul
        self.fields |= {
            "server_confidence": verb.server_confidence,
            "probabilities": {label: p for label, p in verb.probabilities.items() if label in self._labels},
            "done": done,
            "need_human": need_human,
            "feasible": _clipped(answers["feasible"].choice),
        }
        self.propose(Proposal(verb.choice, verb.confidence, done, need_human, reply.doubt))

    def propose(self, proposal: Proposal) -> None:
        self.proposal = proposal
        offered = {label: choice.kind for label, choice in self.offer.items()}
        self.gate = first_gate(proposal, offered, self.streak, self.floors)

    def set_model_reply(self, calls: Sequence[ToolCall], choices: ChoiceSet, **fields: Any) -> None:
        """Note the model's reply. Only the first call of a plan answers the question that the stepper was asked."""
        first = calls[0] if calls else None
        label = self._label(first, choices) if first else None
        self.model = {
            "model_verb": first and first.name,
            "model_arguments": first and first.arguments,
            "model_label": label if label in self.offer else ESCALATE,
            **fields,
        }

    def _label(self, call: ToolCall, choices: ChoiceSet) -> str | None:
        return choices.label(call)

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


@dataclass
class ChooseTurn(StepperTurn):
    """A program's `choose`. Each option is offered as the call with which the model would give it."""

    question: str = ""

    @property
    def questions(self) -> Questions:
        return program_questions(self.question, self.offer)

    def row(self) -> dict[str, Any]:
        return super().row() | {"question": clip(self.question, 1000)}

    def _read(self, reply: DeciderReply) -> None:
        answer = reply.answers[CHOOSE]
        odds = {label: p for label, p in answer.probabilities.items() if label in self._labels}
        self.fields |= {"server_confidence": answer.server_confidence, "probabilities": odds}
        self.propose(Proposal(answer.choice, answer.confidence, doubt=reply.doubt))

    def _label(self, call: ToolCall, choices: ChoiceSet) -> str | None:
        return str(call.arguments.get("answer")) if call.name == RESUME_PROGRAM else None


def option_choices(options: Sequence[str]) -> dict[str, Choice]:
    """No choices at all if a decider could not tell these options from each other, or from `escalate`."""
    spellings = {option.strip().casefold() for option in options} - {"", ESCALATE}
    calls = {option: ToolCall(RESUME_PROGRAM, {"answer": option}, "decision") for option in options}
    usable = len(spellings) == len(options) and max(map(len, options)) <= _MAX_LABEL_CHARS
    return {option: Choice(call, VerbClass.INTENT, option) for option, call in calls.items() if usable}


def _clipped(label: str | None) -> str | None:
    return label and clip(label, _MAX_LABEL_CHARS)
