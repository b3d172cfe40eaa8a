"""The built-in decider: a table of what the model chose in each situation of one task on one body.

A situation is the last two calls, the last result with its digits masked, what is held, and how often that has come up
in this run. So a new word makes a new situation, and no situation is counted twice in a run, which keeps the counts
independent. A run that leaves the known situations starts a branch, and all that follows it is counted apart.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from pilot.common.calls import FinishedCall
from pilot.deciders.agreement import lower_bound
from pilot.deciders.interface import ESCALATE, Proposal
from quackd_mcp.common.folders import home
from quackd_mcp.common.store import Store
from quackd_mcp.common.text import clip
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.results import State
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

AUDIT_EVERY = 20
# Counts stop growing here, so that old runs cannot outweigh a model whose choices have changed.
MAX_COUNT = 100
MAX_SITUATIONS = MAX_READINGS = 5000

# Digits inside a name, such as pose_2, are part of the word.
_NUMBER = re.compile(r"(?<![\w.])-?[0-9]{1,15}(?:\.([0-9]+))?")
_WORD = re.compile(r"\w+")


class _Number(NamedTuple):
    value: float
    step: float
    """The value of one unit in its last digit, such as 0.1 for 2.5."""
    named: str
    """The number with the word before it, such as `elbow_flex 90`."""


def _numbers(text: str) -> list[_Number]:
    found = []
    for number in _NUMBER.finditer(text):
        words = _WORD.findall(text, max(0, number.start() - 24), number.start()) or [""]
        found.append(_Number(float(number[0]), 0.1 ** min(len(number[1] or ""), 15), f"{words[-1]} {number[0]}"))
    return found


class ChoiceCount(BaseModel):
    """How often the model made one choice in one situation, and the range of each reading when it did."""

    count: int = Field(default=0, ge=0)
    low: tuple[float, ...]
    high: tuple[float, ...]

    def covers(self, numbers: Sequence[_Number], seen_before: Collection[str]) -> bool:
        """A sensor's last digit flickers, so a reading in `seen_before` may lie one step outside the range."""
        return len(self.low) == len(numbers) == len(self.high) and all(
            max(low - number.value, number.value - high) <= (1.001 * number.step if number.named in seen_before else 0)
            for low, number, high in zip(self.low, numbers, self.high, strict=True)
        )


class Situation(BaseModel, serialize_by_alias=True):
    after: str
    branch: bool = False
    """Whether a run left the known situations here. What it found may matter long after the last two calls."""
    choices: dict[str, ChoiceCount] = Field(default={}, min_length=1, alias="habits")

    @property
    def seen(self) -> int:
        return sum(choice.count for choice in self.choices.values())

    def commonest(self) -> tuple[str, float]:
        """The model's commonest choice, and the 95% lower bound on its making that choice again."""
        label = max(self.choices, key=lambda label: self.choices[label].count)
        return label, lower_bound(self.choices[label].count, self.seen)

    def count(self, label: str, read: Sequence[_Number]) -> None:
        numbers = tuple(number.value for number in read)
        choice = self.choices.setdefault(label, ChoiceCount(low=numbers, high=numbers))
        choice.count += 1
        choice.low, choice.high = tuple(map(min, choice.low, numbers)), tuple(map(max, choice.high, numbers))
        if self.seen > MAX_COUNT:
            reduced = max(self.choices, key=lambda other: (other != label, self.choices[other].count))
            self.choices[reduced].count -= 1
            if not self.choices[reduced].count:
                del self.choices[reduced]


class LearnedTable(BaseModel):
    task: str = ""
    robot: str = ""
    scripted: bool = False
    runs: int = 0
    successes: int = 0
    situations: dict[str, Situation] = {}
    readings: set[str] = set()
    """Each named value of the robot's own sensors that the model has met in a run that succeeded."""


def stored_tables() -> Iterator[Store[LearnedTable]]:
    for path in sorted((home() / "store" / "learned").glob("[!.]*.json")):
        yield Store(f"learned/{path.stem}", LearnedTable)


@dataclass(frozen=True)
class _Observation:
    key: str
    after: str
    numbers: Sequence[_Number]
    reading: str
    branch: bool = False


class Asked(NamedTuple):
    """A program's `choose`, and what its answer may depend on."""

    question: str
    options: Sequence[str]
    state: State
    last: FinishedCall | None


class Prediction(NamedTuple):
    proposal: Proposal
    audit_due: bool


class Learner:
    """Predicts and learns during one run. The tool `schemas` tell apart two arms of one kind."""

    def __init__(self, briefing: Briefing, robot: RobotInfo, schemas: Any, scripted: bool) -> None:
        # Each scope has its own table, so that nothing learned from a simulator or a script is used on hardware.
        scope = (briefing.digest, robot.robot, robot.hardware, robot.dry_run, scripted, schemas)
        self._store = Store(f"learned/{_digest(scope)[:12]}", LearnedTable)
        self.task_digest = briefing.digest
        self._identity = {"task": briefing.name, "robot": robot.robot, "scripted": scripted}
        self._may_learn = not (scripted and robot.hardware)
        self._table = LearnedTable()
        self._calls: tuple[str, ...] = ("the start",)
        self._last_result = ""
        self._visits: Counter[str] = Counter()
        self._answered: Counter[str] = Counter()
        self._examples: list[tuple[_Observation, str]] = []
        self._branch = ""
        self._left_known = True
        self._saw_novelty = False

    def load(self) -> None:
        self._table = self._store.read()
        # The first run that is stored has nothing to branch from.
        self._left_known = not self._table.situations

    def predict(self, state: State) -> Proposal:
        return self._predict(self._observe(state)[1])

    @property
    def audit_due(self) -> bool:
        """True on one turn in twenty. The turn shifts with each run, so that every turn of a task is audited."""
        return (self._table.runs + self._visits.total()) % AUDIT_EVERY == 0

    def add_result(self, before: State, finished: FinishedCall, label: str, *, choice: bool) -> None:
        """Count a finished call. `label` is the right answer for its turn: the call if a `choice`, else escalate."""
        context, observation = self._observe(before)
        self._visits[context] += 1
        call, result = finished.call, finished.result
        # A plan or a chat host makes calls without asking the stepper, and may pass through a new situation too.
        self._predict(observation)
        known = self._table.situations.get(observation.key)
        if known.branch if known else not self._left_known:
            self._branch, observation = observation.key, replace(observation, branch=True)
        self._left_known |= known is None
        if call.source != "decision":
            self._examples.append((observation, label))
        self._calls = (self._calls[-1], label if choice else call.name)
        # The task tools echo the model's own prose, which is new every time.
        found = [] if call.name in TASK_TOOL_NAMES else [result.summary, result.data]
        self._last_result = json.dumps([result.gate, *found], sort_keys=True, ensure_ascii=False)

    def predict_answer(self, asked: Asked) -> Prediction:
        audit_due = (self._table.runs + self._answered.total()) % AUDIT_EVERY == 0
        return Prediction(self._predict(self._observe_question(asked)[1]), audit_due)

    def add_answer(self, asked: Asked, answer: str, *, by_model: bool) -> None:
        context, observation = self._observe_question(asked)
        self._answered[context] += 1
        if by_model:
            self._examples.append((observation, answer))

    def finish(self, succeeded: bool) -> None:
        """Store the run. A failed run adds no choice, but its disagreements still count against a stored one."""
        if not self._may_learn:
            return
        with self._store.update() as table:
            for name, value in self._identity.items():
                setattr(table, name, value)
            table.runs += 1
            table.successes += succeeded
            for observation, label in self._examples:
                known = table.situations.get(observation.key)
                if succeeded:
                    new = Situation(after=observation.after, branch=observation.branch)
                    table.situations.setdefault(observation.key, new).count(label, observation.numbers)
                    if len(table.readings) < MAX_READINGS:
                        table.readings.update(number.named for number in _numbers(observation.reading))
                elif known and known.commonest()[0] != label:
                    known.count(ESCALATE, observation.numbers)
            excess = max(0, len(table.situations) - MAX_SITUATIONS)
            for key in sorted(table.situations, key=lambda key: table.situations[key].seen)[:excess]:
                del table.situations[key]

    def _observe(self, state: State) -> tuple[str, _Observation]:
        sensed = [state.reading, state.holding, state.battery_percent, state.verdict]
        text = self._last_result + json.dumps(sensed, ensure_ascii=False)
        numbers = _numbers(text)
        words = (self._calls, _NUMBER.sub("#", text), len(numbers), state.warnings, state.fault, state.aborted)
        held = (state.model_extra or {}).get("held")
        # With nothing held and no branch, the key must stay the one that stored tables already use.
        context = _digest((words, held, self._branch) if held or self._branch else words)
        key = f"{context}-{self._visits[context]}"
        return context, _Observation(key, " > ".join(self._calls), numbers, state.reading)

    def _observe_question(self, asked: Asked) -> tuple[str, _Observation]:
        """The question must match to the letter, digits included. The readings around it may vary as a turn's do."""
        state, last = asked.state, asked.last and [asked.last.call.name, asked.last.result.summary]
        text = json.dumps([last, state.reading, state.holding], ensure_ascii=False)
        held = (state.model_extra or {}).get("held")
        context = _digest((asked.question, sorted(asked.options), _NUMBER.sub("#", text), held, state.warnings))
        key = f"{context}-{self._answered[context]}"
        return context, _Observation(key, f"choose: {clip(asked.question, 200)}", _numbers(text), state.reading)

    def _predict(self, observation: _Observation) -> Proposal:
        """After anything new, the rest of the run is the model's, however familiar it looks."""
        if self._saw_novelty:
            novelty = "something earlier in this run was new"
        elif (known := self._table.situations.get(observation.key)) is None:
            novelty = "this situation is new"
        else:
            label, bound = known.commonest()
            if known.choices[label].covers(observation.numbers, self._table.readings):
                return Proposal(label, bound)
            novelty = "a reading is outside the range seen here"
        self._saw_novelty = True
        return Proposal(ESCALATE, 0, doubt=novelty)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
