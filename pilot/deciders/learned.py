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
from pilot.deciders.interface import ESCALATE
from pilot.evaluation.thresholds import lower_bound
from quackd_mcp.common.folders import home
from quackd_mcp.common.store import Store
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.results import State
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

AUDIT_EVERY = 20
# Counts stop growing here, so that a long record cannot outvote a model that has changed its mind.
MOST_COUNTED = 100
MOST_SITUATIONS = MOST_READINGS = 5000

# Digits inside a name, such as pose_2, are part of the word.
_NUMBER = re.compile(r"(?<![\w.])-?[0-9]{1,15}(?:\.([0-9]+))?")
_WORD = re.compile(r"\w+")


class _Number(NamedTuple):
    value: float
    step: float
    """One in its last digit."""
    named: str
    """With the word before it, such as `elbow_flex 90`."""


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

    def covers(self, numbers: Sequence[_Number], familiar: Collection[str]) -> bool:
        """A sensor's last digit flickers, so a `familiar` reading may lie one step outside the range."""
        return len(self.low) == len(numbers) == len(self.high) and all(
            max(low - number.value, number.value - high) <= (1.001 * number.step if number.named in familiar else 0)
            for low, number, high in zip(self.low, numbers, self.high, strict=True)
        )


class Situation(BaseModel):
    after: str
    branch: bool = False
    """Whether a run left the known situations here. What it found may matter long after the last two calls."""
    habits: dict[str, ChoiceCount] = Field(default={}, min_length=1)

    @property
    def seen(self) -> int:
        return sum(habit.count for habit in self.habits.values())

    def usual(self) -> tuple[str, float]:
        """The model's commonest choice, and the 95% lower bound on its making that choice again."""
        label = max(self.habits, key=lambda label: self.habits[label].count)
        return label, lower_bound(self.habits[label].count, self.seen)

    def count(self, label: str, read: Sequence[_Number]) -> None:
        numbers = tuple(number.value for number in read)
        habit = self.habits.setdefault(label, ChoiceCount(low=numbers, high=numbers))
        habit.count += 1
        habit.low, habit.high = tuple(map(min, habit.low, numbers)), tuple(map(max, habit.high, numbers))
        if self.seen > MOST_COUNTED:
            rival = max(self.habits, key=lambda other: (other != label, self.habits[other].count))
            self.habits[rival].count -= 1
            if not self.habits[rival].count:
                del self.habits[rival]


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
    """Every stored table."""
    for path in sorted((home() / "store" / "learned").glob("[!.]*.json")):
        yield Store(f"learned/{path.stem}", LearnedTable)


@dataclass(frozen=True)
class Prediction:
    label: str | None = None
    confidence: float = 0
    novelty: str | None = None
    """Why there is no label."""


@dataclass(frozen=True)
class _Observation:
    key: str
    after: str
    numbers: Sequence[_Number]
    reading: str
    branch: bool = False


class Learner:
    """One run of one task. `schemas` are the tools' own, which tell apart two arms of one kind."""

    def __init__(self, briefing: Briefing, robot: RobotInfo, schemas: Any, scripted: bool) -> None:
        # Each of these gets a table of its own, so nothing crosses from a simulator or a script to hardware.
        scope = (briefing.digest, robot.robot, robot.hardware, robot.dry_run, scripted, schemas)
        self._store = Store(f"learned/{_digest(scope)[:12]}", LearnedTable)
        self._about = {"task": briefing.name, "robot": robot.robot, "scripted": scripted}
        self._teachable = not (scripted and robot.hardware)
        self._table = LearnedTable()
        self._calls: tuple[str, ...] = ("the start",)
        self._said = ""
        self._met: Counter[str] = Counter()
        self._lessons: list[tuple[_Observation, str]] = []
        self._branch = ""
        self._off_the_table = True
        self._met_novelty = False

    def load(self) -> None:
        self._table = self._store.read()
        # The first run that is stored has nothing to branch from.
        self._off_the_table = not self._table.situations

    def recall(self, state: State) -> Prediction:
        return self._recall(self._moment(state)[1])

    @property
    def audit_due(self) -> bool:
        """True on one turn in twenty. Which turn moves on with each run, so every turn of a task gets its audit."""
        return (self._table.runs + self._met.total()) % AUDIT_EVERY == 0

    def ran(self, before: State, finished: FinishedCall, label: str, *, choice: bool) -> None:
        """`label` is what the stepper would have had to answer: the call if it is a `choice`, else to escalate."""
        context, moment = self._moment(before)
        self._met[context] += 1
        call, result = finished.call, finished.result
        # A plan or a chat host makes calls without asking the stepper, and what they pass may be new too.
        self._recall(moment)
        known = self._table.situations.get(moment.key)
        if known.branch if known else not self._off_the_table:
            self._branch, moment = moment.key, replace(moment, branch=True)
        self._off_the_table |= known is None
        if call.source != "decision":
            self._lessons.append((moment, label))
        self._calls = (self._calls[-1], label if choice else call.name)
        # The other tools repeat the model's own prose, which is new every time.
        found = [] if call.name in TASK_TOOL_NAMES else [result.summary, result.data]
        self._said = json.dumps([result.gate, *found], sort_keys=True, ensure_ascii=False)

    def finish(self, succeeded: bool) -> None:
        """Store the run. One that failed teaches no habit, but its disagreements still count against one."""
        if not self._teachable:
            return
        with self._store.update() as table:
            for name, value in self._about.items():
                setattr(table, name, value)
            table.runs += 1
            table.successes += succeeded
            for moment, label in self._lessons:
                known = table.situations.get(moment.key)
                if succeeded:
                    new = Situation(after=moment.after, branch=moment.branch)
                    table.situations.setdefault(moment.key, new).count(label, moment.numbers)
                    if len(table.readings) < MOST_READINGS:
                        table.readings.update(number.named for number in _numbers(moment.reading))
                elif known and known.usual()[0] != label:
                    known.count(ESCALATE, moment.numbers)
            excess = max(0, len(table.situations) - MOST_SITUATIONS)
            for key in sorted(table.situations, key=lambda key: table.situations[key].seen)[:excess]:
                del table.situations[key]

    def _moment(self, state: State) -> tuple[str, _Observation]:
        sensed = [state.reading, state.holding, state.battery_percent, state.verdict]
        text = self._said + json.dumps(sensed, ensure_ascii=False)
        numbers = _numbers(text)
        words = (self._calls, _NUMBER.sub("#", text), len(numbers), state.warnings, state.fault, state.aborted)
        held = (state.model_extra or {}).get("held")
        # With neither, the key is the one that stored tables already use.
        context = _digest((words, held, self._branch) if held or self._branch else words)
        return context, _Observation(f"{context}-{self._met[context]}", " > ".join(self._calls), numbers, state.reading)

    def _recall(self, moment: _Observation) -> Prediction:
        """After anything new, the rest of the run is the model's, however familiar it looks."""
        if self._met_novelty:
            return Prediction(novelty="something earlier in this run was new")
        recalled = self._look_up(moment)
        self._met_novelty = recalled.novelty is not None
        return recalled

    def _look_up(self, moment: _Observation) -> Prediction:
        if (known := self._table.situations.get(moment.key)) is None:
            return Prediction(novelty="this situation is new")
        label, bound = known.usual()
        if not known.habits[label].covers(moment.numbers, self._table.readings):
            return Prediction(novelty="a reading is outside the range seen here")
        return Prediction(label, bound)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
