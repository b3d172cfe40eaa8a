"""One run, read back from its transcript. Any row may be missing, cut short or damaged."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pilot.common.calls import ToolCall
from pilot.deciders.interface import ESCALATE
from pilot.evaluation.thresholds import Case
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.text import clip, printable
from quackd_mcp.contract import transcript as rows
from quackd_mcp.contract.transcript import FORMAT, TRANSCRIPT

CUT_OFF = "cut off"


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
    run = RecordedRun(path.parent)
    reader = _Reader(run)
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for line in filter(str.strip, lines):
            try:
                reader.add(rows.parse_row(json.loads(line)))
            except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
                run.damaged += 1
    return run


class _Reader:
    def __init__(self, run: RecordedRun) -> None:
        self._run = run
        self._classes: dict[int, str | None] = {}
        """The class of the verb that the decider chose, by turn."""

    def add(self, row: rows.Row) -> None:
        run = self._run
        run.wall_s = max(run.wall_s, _figure(row.t))
        match row:
            case rows.RunStartRow():
                self._run_start(row)
            case rows.LlmRow():
                self._span("model", row, row.latency_s, "the model thinks")
                unpriced = row.cost_usd is None or run.model_usd is None
                run.model_usd = None if unpriced else (run.model_usd or 0) + _figure(row.cost_usd)
            case rows.DecisionRow():
                self._decision(row)
            case rows.ComparisonRow() if row.decision_choice is not None:
                self._comparison(row)
            case rows.VerbStartRow():
                self._turn(row, str(ToolCall(row.name, getattr(row, "params", None) or {})))
            case rows.AssessRow():
                self._turn(row, _joined(" ", "assess_task", row.verdict), row.elapsed_s)
            case rows.MemoryRow():
                self._turn(row, "remember", row.elapsed_s)
            case rows.DeclareRow():
                self._turn(row, _joined(" ", "declare", row.outcome), row.elapsed_s)
            case rows.RunEndRow():
                run.outcome = _text(row.outcome)
        if isinstance(row, rows.ResultRow) and run.turns:
            turn = run.turns[-1]
            turn.ok, turn.result = bool(getattr(row, "ok", True)), _joined(": ", row.gate, row.summary)
            self._span("robot", row, row.elapsed_s, turn.call)

    def _run_start(self, row: rows.RunStartRow) -> None:
        if (version := getattr(row, "format", FORMAT)) != FORMAT:
            raise UsageError(f"{self._run.path} has format {_text(version)}, and this release reads {FORMAT}; upgrade")
        decider = row.decision_llm or {}
        named = _joined(":", decider.get("name"), decider.get("model"))
        self._run.setup |= {
            "task": _joined(" ", row.duck, row.run_name),
            "robot": _joined("", row.robot),
            "model": _joined(":", row.provider, row.model),
            "decider": _joined(" at ", named, decider.get("url")),
        }
        if row.plans is False:
            self._run.setup["plans"] = "no plans"

    def _decision(self, row: rows.DecisionRow) -> None:
        run, gate = self._run, _text(row.gate)
        run.gates[gate] += 1
        run.stepper_usd += _figure(row.cost_usd)
        run.estimated |= bool(row.usage_estimated and row.cost_usd)
        self._classes[row.turn or row.step] = _text(row.verb_class) if row.verb_class else None
        if shadow := row.mode == "shadow":
            run.setup["mode"] = "shadow"
        self._span("shadow" if shadow or row.beside else "stepper", row, row.latency_s, _joined(": ", gate, row.choice))

    def _comparison(self, row: rows.ComparisonRow) -> None:
        if isinstance(row.decision_confidence, int | float):
            verb_class = self._classes.get(row.turn or row.step)
            answer = _text(row.decision_choice) if verb_class else None
            expected = answer if row.agree else None if row.model_label == ESCALATE else f"not {answer}"
            case = Case(expected, answer, min(1.0, _figure(row.decision_confidence)))
            self._run.comparisons.append(Comparison(case, verb_class, _text(row.decision_gate)))

    def _turn(self, row: rows.CallRow, call: str, elapsed_s: float = 0) -> None:
        self._run.turns.append(RecordedTurn(row.chooser, _text(call), _figure(row.t) - _figure(elapsed_s)))

    def _span(self, source: str, row: rows.Row, elapsed_s: float, what: str) -> None:
        """A row is written when what it records has ended."""
        seconds = _figure(elapsed_s)
        self._run.spans.append(Span(source, max(0.0, _figure(row.t) - seconds), seconds, what))


def _figure(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) and value > 0 else 0.0


def _text(value: Any) -> str:
    return printable(clip(" ".join(str(value).split()), 240))


def _joined(between: str, *parts: Any) -> str:
    return between.join(_text(part) for part in parts if part)
