"""What a decider is told on a turn, and the four questions that it is asked.

Both keep to what every known server takes: a flat state of strings, no braces, and a description for each label.
"""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass

from pilot.common.calls import FinishedCall
from pilot.deciders.decider import size
from pilot.deciders.interface import ESCALATE, Questions
from quackd_mcp.common.text import clip
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.results import State
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES

MOST_STATE_CHARS = 6000
# Readings are mostly digits, which take more tokens than prose does.
_CHARS_PER_TOKEN = 3
_RECENT = 8
_MOST_INSTRUCTIONS = 1600
# The rest of the state is never cut: a decider that cannot be told all of it is not asked.
_LEAST_NEEDED_FIRST = ("body", "instructions", "tried", "recent")

_BESIDE_THE_CHOICE: Questions = {
    "done": {"type": "noul", "instructions": "Everything listed in success_when is already true."},
    "need_human": {"type": "noul", "instructions": "Nothing more should move until a person has decided."},
    "feasible": {
        "type": "choice",
        "instructions": "Is this task within what the body can do?",
        "criteria": {
            "feasible": "It is within the body's abilities.",
            "infeasible": "It is beyond the body's abilities.",
            "uncertain": "The state does not say.",
        },
    },
}


def questions(descriptions: Mapping[str, str]) -> Questions:
    way_out = "None of these: the next step needs a number, words or a look, or something is wrong."
    next_verb = {
        "type": "choice",
        "instructions": "Which one call takes the task forward from here?",
        "criteria": {**descriptions, ESCALATE: way_out},
    }
    return {"next_verb": next_verb, **_BESIDE_THE_CHOICE}


@dataclass(frozen=True)
class FittedState:
    state: dict[str, str]
    trimmed: list[str]
    fits: bool


class TaskHistory:
    """A task so far, in a size that does not grow with its length."""

    def __init__(self, briefing: Briefing, robot: RobotInfo) -> None:
        self._task = {
            "goal": briefing.goal,
            "success_when": "; ".join(briefing.success),
            "instructions": briefing.brief,
            "body": f"{robot.robot}: {robot.datasheet.describe()}",
        }
        self._last = "nothing yet"
        self._recent: deque[str] = deque(maxlen=_RECENT)
        self._tried: Counter[str] = Counter()

    def add(self, finished: FinishedCall) -> None:
        call, result = finished.call, finished.result
        if call.name in TASK_TOOL_NAMES:
            self._recent.append(f"{call.name} {result.gate or 'ok'}")
            return
        self._last = f"{clip(str(call), 200)}: {result.gate or 'ok'} - {result.summary}"
        self._recent.append(f"{clip(str(call), 80)} {result.gate or 'ok'}")
        self._tried[clip(call.name, 64)] += 1

    def tell(self, state: State, asked: Questions, context_tokens: int) -> FittedState:
        """The state, cut to fit beside the longest question. The newest facts lead, since servers cut from the end."""
        parts = {
            "goal": self._task["goal"],
            "now": "; ".join(filter(None, (state.reading, *state.warnings, state.fault, state.aborted))),
            "last": self._last,
            "recent": "; ".join(self._recent),
            "tried": ", ".join(f"{name} x{count}" for name, count in self._tried.most_common(12)),
            **self._task,
            "instructions": clip(self._task["instructions"], _MOST_INSTRUCTIONS),
        }
        told = {key: " ".join(text.split()) for key, text in parts.items() if text}
        trimmed = ["instructions"] if len(self._task["instructions"]) > _MOST_INSTRUCTIONS else []
        room = min(MOST_STATE_CHARS, context_tokens * _CHARS_PER_TOKEN - max(map(size, asked.values())))
        for key in _LEAST_NEEDED_FIRST:
            if size(told) > room and key in told:
                del told[key]
                trimmed.append(key)
        return FittedState(told, list(dict.fromkeys(trimmed)), size(told) <= room)
