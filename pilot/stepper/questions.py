"""The state and the four questions that a decider is given on each turn.

Both keep to what every known server takes: a flat state of strings, no braces, and a description for each label.
"""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pilot.common.calls import FinishedCall
from pilot.deciders.interface import ESCALATE, Question, Questions, size
from pilot.programs.tools import PROGRAM_TOOL_NAMES
from quackd_mcp.common.text import clip
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.results import State
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

CHOOSE = "choose"
MAX_STATE_CHARS = 6000
_RECENT_CALLS = 8
_MAX_INSTRUCTION_CHARS = 1600
# Only these parts may be dropped to make a state fit. If the rest is still too long, the decider is not asked.
_LEAST_NEEDED_FIRST = ("body", "instructions", "tried", "recent")

_FEASIBILITY = {
    "feasible": "It is within the body's abilities.",
    "infeasible": "It is beyond the body's abilities.",
    "uncertain": "The state does not say.",
}


def turn_questions(descriptions: Mapping[str, str]) -> Questions:
    escalate = "None of these: the next step needs a number, words or a look, or something is wrong."
    calls = {**descriptions, ESCALATE: escalate}
    return {
        "next_verb": Question("choice", "Which one call takes the task forward from here?", calls),
        "done": Question("noul", "Everything listed in success_when is already true."),
        "need_human": Question("noul", "Nothing more should move until a person has decided."),
        "feasible": Question("choice", "Is this task within what the body can do?", _FEASIBILITY),
    }


def program_questions(question: str, options: Iterable[str]) -> Questions:
    """A program's `choose`."""
    escalate = "None of these fits, or the answer cannot be told from what is given."
    return {CHOOSE: Question("choice", question, {**{option: option for option in options}, ESCALATE: escalate})}


@dataclass(frozen=True)
class FittedState:
    state: dict[str, str]
    trimmed: list[str]
    fits: bool


class TaskHistory:
    """What has happened in a task so far, in a size that does not grow with the task's length."""

    def __init__(self, briefing: Briefing, robot: RobotInfo) -> None:
        self._task = {
            "goal": briefing.goal,
            "success_when": "; ".join(briefing.success),
            "instructions": briefing.brief,
            "body": f"{robot.robot}: {robot.datasheet.describe()}",
        }
        self._last = "nothing yet"
        self._recent: deque[str] = deque(maxlen=_RECENT_CALLS)
        self._tried: Counter[str] = Counter()

    def add(self, finished: FinishedCall) -> None:
        call, result = finished.call, finished.result
        if call.name in TASK_TOOL_NAMES:
            self._recent.append(f"{call.name} {result.gate or 'ok'}")
            return
        # A program's result goes on to list its calls, which have each been added already.
        summary = result.summary.partition("\n")[0] if call.name in PROGRAM_TOOL_NAMES else result.summary
        self._last = f"{clip(str(call), 200)}: {result.gate or 'ok'} - {summary}"
        self._recent.append(f"{clip(str(call), 80)} {result.gate or 'ok'}")
        self._tried[clip(call.name, 64)] += 1

    def fit(self, state: State, max_chars: int) -> FittedState:
        """Build the state and trim it to `max_chars`. The newest facts come first, since servers cut from the end."""
        parts = {
            "goal": self._task["goal"],
            "now": "; ".join(filter(None, (state.reading, *state.warnings, state.fault, state.aborted))),
            "last": self._last,
            "recent": "; ".join(self._recent),
            "tried": ", ".join(f"{name} x{count}" for name, count in self._tried.most_common(12)),
            **self._task,
            "instructions": clip(self._task["instructions"], _MAX_INSTRUCTION_CHARS),
        }
        kept = {key: " ".join(text.split()) for key, text in parts.items() if text}
        trimmed = ["instructions"] if len(self._task["instructions"]) > _MAX_INSTRUCTION_CHARS else []
        max_chars = min(MAX_STATE_CHARS, max_chars)
        for key in _LEAST_NEEDED_FIRST:
            if size(kept) > max_chars and key in kept:
                del kept[key]
                trimmed.append(key)
        return FittedState(kept, list(dict.fromkeys(trimmed)), size(kept) <= max_chars)
