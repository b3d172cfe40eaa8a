"""One run, read back from its transcript. Any row may be missing, cut short or damaged."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pilot.common.calls import ToolCall
from pilot.deciders.interface import ESCALATE
from pilot.evaluation.thresholds import Case
from pilot.records.events import FORMAT, Row
from pilot.records.summary import chooser
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.text import clip, printable

TRANSCRIPT = "transcript.jsonl"
CUT_OFF = "cut off"
_BESIDE = {"assess": "assess_task", "memory": "remember", "declare": "declare"}


@dataclass
class RecordedTurn:
    who: str
    """model, plan or stepper."""
    call: str
    start_s: float
    result: str = "no result was recorded"
    ok: bool = False


@dataclass(frozen=True)
class Span:
    source: str
    """model, stepper or robot; or shadow, for an answer that nothing waited for."""
    start_s: float
    seconds: float
    what: str


@dataclass(frozen=True)
class Comparison:
    """A decider's answer beside the model's."""

    case: Case
    verb_class: str | None
    gate: str


@dataclass
class RecordedRun:
    path: Path
    setup: dict[str, str] = field(default_factory=lambda: dict.fromkeys(("task", "robot", "model", "decider"), ""))
    outcome: str = CUT_OFF
    wall_s: float = 0
    turns: list[RecordedTurn] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    model_usd: float | None = 0
    """None when the model has no price."""
    stepper_usd: float = 0
    estimated: bool = False
    gates: Counter[str] = field(default_factory=Counter)
    comparisons: list[Comparison] = field(default_factory=list)
    damaged: int = 0
    """Lines that could not be read."""


def transcripts(paths: Sequence[Path]) -> list[Path]:
    """The transcripts in run folders, in folders of runs, or named themselves. Each appears once."""
    found: dict[Path, Path] = {}
    for path in paths:
        own = path if path.is_file() and path.suffix == ".jsonl" else path / TRANSCRIPT
        inside = [own] if own.is_file() else sorted(path.glob(f"*/{TRANSCRIPT}"))
        # A shell's `runs/*` also matches the page that an earlier report left there.
        if not inside and not (path.suffix == ".html" and path.is_file() and len(paths) > 1):
            why = f"holds no {TRANSCRIPT}, and no run folders" if path.exists() else "no such folder"
            raise UsageError(f"{path}: {why}")
        found |= {each.resolve(): each for each in inside}
    if not found:
        raise UsageError("give a run's folder, or a folder of runs")
    return list(found.values())


def read_run(path: Path) -> RecordedRun:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        return _Reader(RecordedRun(path.parent)).read(lines)


class _Reader:
    def __init__(self, run: RecordedRun) -> None:
        self._run = run
        self._classes: dict[Any, str | None] = {}
        self._readers = {
            "run_start": self._run_start,
            "llm": self._llm,
            "decision": self._decision,
            "decision_shadow": self._compared,
            "decision_check": self._compared,
            "verb_start": self._verb_start,
            "verb_end": self._ended,
            **dict.fromkeys(_BESIDE, self._beside),
            "run_end": self._run_end,
        }

    def read(self, lines: Iterable[str]) -> RecordedRun:
        for line in filter(str.strip, lines):
            try:
                row = json.loads(line)
                self._run.wall_s = max(self._run.wall_s, _figure(row.get("t")))
                if reader := self._readers.get(row["kind"]):
                    reader(row)
            except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
                self._run.damaged += 1
        return self._run

    def _run_start(self, row: Row) -> None:
        if (version := row.get("format", FORMAT)) != FORMAT:
            raise UsageError(f"{self._run.path} has format {_text(version)}, and this release reads {FORMAT}; upgrade")
        decider = row.get("decision_llm") or {}
        named = _joined(":", decider.get("name"), decider.get("model"))
        self._run.setup |= {
            "task": _joined(" ", row.get("duck"), row.get("run_name")),
            "robot": _joined("", row.get("robot")),
            "model": _joined(":", row.get("provider"), row.get("model")),
            "decider": _joined(" at ", named, decider.get("url")),
        }
        if row.get("plans") is False:
            self._run.setup["plans"] = "no plans"

    def _llm(self, row: Row) -> None:
        run, cost = self._run, row.get("cost_usd")
        self._span("model", row, "latency_s", "the model thinks")
        run.model_usd = None if cost is None or run.model_usd is None else run.model_usd + _figure(cost)

    def _decision(self, row: Row) -> None:
        run, gate = self._run, _text(row["gate"])
        run.gates[gate] += 1
        run.stepper_usd += _figure(row.get("cost_usd"))
        run.estimated |= bool(row.get("usage_estimated") and row.get("cost_usd"))
        self._classes[row.get("turn", row.get("step"))] = _text(row["class"]) if row.get("class") else None
        if shadow := row.get("mode") == "shadow":
            run.setup["mode"] = "shadow"
        what = _joined(": ", gate, row.get("choice"))
        self._span("shadow" if shadow or row.get("beside") else "stepper", row, "latency_s", what)

    def _compared(self, row: Row) -> None:
        if row.get("decision_choice") is None or not isinstance(row.get("decision_confidence"), int | float):
            return
        verb_class = self._classes.get(row.get("turn", row.get("step")))
        answer = _text(row["decision_choice"]) if verb_class else None
        label = row.get("model_label", "another call")
        expected = answer if row.get("agree") else None if label == ESCALATE else f"not {answer}"
        case = Case(expected, answer, min(1.0, _figure(row["decision_confidence"])))
        self._run.comparisons.append(Comparison(case, verb_class, _text(row.get("decision_gate"))))

    def _verb_start(self, row: Row) -> None:
        self._turn(row, str(ToolCall(row["name"], row.get("params") or {})), _figure(row.get("t")))

    def _beside(self, row: Row) -> None:
        call = _joined(" ", _BESIDE[row["kind"]], row.get("verdict") or row.get("outcome"))
        self._turn(row, call, _figure(row.get("t")) - _figure(row.get("elapsed_s")))
        self._ended(row)

    def _turn(self, row: Row, call: str, start_s: float) -> None:
        self._run.turns.append(RecordedTurn(chooser({"source": "agent", "planned": False} | row), _text(call), start_s))

    def _ended(self, row: Row) -> None:
        if self._run.turns:
            turn = self._run.turns[-1]
            turn.ok, turn.result = bool(row.get("ok", True)), _joined(": ", row.get("gate"), row.get("summary"))
            self._span("robot", row, "elapsed_s", turn.call)

    def _run_end(self, row: Row) -> None:
        self._run.outcome = _text(row["outcome"])

    def _span(self, source: str, row: Row, key: str, what: str) -> None:
        """A row is written when what it records has ended."""
        seconds = _figure(row.get(key))
        self._run.spans.append(Span(source, max(0.0, _figure(row.get("t")) - seconds), seconds, what))


def _figure(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) and value > 0 else 0.0


def _text(value: Any) -> str:
    return printable(clip(" ".join(str(value).split()), 240))


def _joined(between: str, *parts: Any) -> str:
    return between.join(_text(part) for part in parts if part)
