"""Reading a run back from its transcript. Any row may be missing, cut short or damaged."""

import json
import math
from itertools import pairwise
from pathlib import Path
from typing import Any

from pilot.common.calls import ToolCall
from pilot.deciders.interface import ESCALATE
from pilot.evaluation.thresholds import Case
from pilot.models.on_demand import NO_MODEL
from pilot.report.runs import RecordedCheck, RecordedDecision, RecordedProgram, RecordedRun, RunEvent, Span
from pilot.stepper.gates import FLOORS
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.text import clip, printable
from quackd_mcp.contract import transcript as rows
from quackd_mcp.contract.transcript import FORMAT

_NAME_CHARS, _SENTENCE_CHARS = 240, 2000
_NO_RESULT = "no result was recorded"


def read_run(path: Path) -> RecordedRun:
    reader = _Reader(run := RecordedRun(path.parent))
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in filter(str.strip, lines):
                try:
                    reader.add(rows.parse_row(json.loads(line)))
                except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
                    run.damaged += 1
    except OSError as error:
        raise QuackdError(f"cannot read {path}: {error.strerror}") from None
    return run


class _Reader:
    def __init__(self, run: RecordedRun) -> None:
        self._run = run
        self._decisions: dict[float, RecordedDecision] = {}
        self._call: RunEvent | None = None
        """The call that has no result yet."""
        self._within_call_s = 0.0
        """How much of that call's time was advice or a person's permission."""
        self._asked_at: float | None = None
        """When the model was sent a request that it has not answered."""

    def add(self, row: rows.Row) -> None:
        self._run.wall_s = max(self._run.wall_s, _figure(row.t))
        match row:
            case rows.RunStartRow():
                self._start(row)
            case rows.RunEndRow():
                self._end(row)
            case rows.ObservationRow():
                self._asked_at = _figure(row.t)
            case rows.LlmRow():
                self._reply(row)
            case rows.DecisionRow():
                self._decision(row)
            case rows.ComparisonRow():
                self._comparison(row)
            case rows.AdviceRow():
                self._advice(row)
            case rows.PermissionRow() if self._call:
                # All that comes between a call's start and its ruling is advice, or a person making up their mind.
                waited_s = max(0.0, _figure(row.t) - self._call.start_s - self._within_call_s)
                self._within_call_s += self._span("person", row.t, waited_s, "a person's permission")
            case rows.CallRow():
                self._turn(row)
            case rows.ProgramRow() | rows.ProgramEndRow() | rows.CheckRow():
                self._program(row)
            case _:
                self._aside(row)

    def _start(self, row: rows.RunStartRow) -> None:
        run, given = self._run, vars(row)
        if (version := given.get("format", FORMAT)) != FORMAT:
            raise UsageError(f"{run.path} has format {_text(version)}, and this release reads {FORMAT}; upgrade")
        run.goal = _text(row.goal or _typed_goal(given.get("command", ())), _SENTENCE_CHARS)
        run.digest, run.started_at = _text(given.get("digest", "")), _text(given.get("started_at", ""))
        floors = row.decision_floors or {}
        run.floors = {kind: min(1.0, max(floor, _figure(floors.get(kind)))) for kind, floor in FLOORS.items()}
        raised = (f"{kind} floor {floor:g}" for kind, floor in run.floors.items() if floor != FLOORS[kind])
        decider = row.decision_llm or {}
        run.setup |= {
            "task": _joined(
                " ", f'"{clip(run.goal, 80)}"' if row.duck == "goal" and run.goal else row.duck, row.run_name
            ),
            "robot": _joined("", row.robot),
            "model": "no model" if row.provider == NO_MODEL else _joined(":", row.provider, row.model),
            "decider": _joined(" at ", _joined(":", decider.get("name"), decider.get("model")), decider.get("url")),
            "floors": ", ".join(raised),
            "plans": "no plans" if row.plans is False else "",
            "dry_run": "dry run" if given.get("dry_run") else "",
        }

    def _end(self, row: rows.RunEndRow) -> None:
        run = self._run
        if self._asked_at is not None:
            waited_s = max(0.0, _figure(row.t) - self._asked_at)
            self._span("model", row.t, waited_s, "the model gave no answer")
        run.outcome, run.reason = _text(row.outcome), _text(getattr(row, "reason", ""), _SENTENCE_CHARS)
        # A record from before there were checks rests on the model's word.
        run.checked_by = _text(row.checked_by or "model") if run.outcome == "success" else None

    def _reply(self, row: rows.LlmRow) -> None:
        run, self._asked_at = self._run, None
        run.llm_calls += 1
        self._span("model", row.t, row.latency_s, "the model thinks")
        unpriced = row.cost_usd is None or run.model_usd is None
        run.model_usd = None if unpriced else (run.model_usd or 0) + _figure(row.cost_usd)
        self._tell(row, "says", getattr(row, "text", ""))

    def _advice(self, row: rows.AdviceRow) -> None:
        self._run.advice_usd += _figure(row.cost_usd)
        self._within_call_s += self._span("advice", row.t, row.latency_s, _joined(": ", row.use, row.outcome))

    def _decision(self, row: rows.DecisionRow) -> None:
        run = self._run
        decision = self._decisions[_figure(row.turn or row.step)] = RecordedDecision(
            turn=_figure(row.turn or row.step),
            step=_figure(row.step),
            gate=_text(row.gate),
            shadow=row.mode == "shadow",
            choice=_text(row.choice) if row.choice else None,
            confidence=_confidence(getattr(row, "confidence", None)),
            verb_class=_text(row.verb_class) if row.verb_class else None,
            for_program=row.question is not None,
        )
        run.decisions.append(decision)
        run.stepper_usd += _figure(row.cost_usd)
        run.estimated |= bool(row.usage_estimated and row.cost_usd)
        if decision.shadow:
            run.setup["mode"] = "shadow"
        source = "shadow" if decision.shadow or row.beside else "stepper"
        self._span(source, row.t, row.latency_s, _joined(": ", decision.gate, row.choice))

    def _comparison(self, row: rows.ComparisonRow) -> None:
        decision, confidence = self._decisions[_figure(row.turn or row.step)], _confidence(row.decision_confidence)
        if row.decision_choice is not None and confidence is not None:
            answer = _text(row.decision_choice) if decision.verb_class else None
            expected = answer if row.agree else None if row.model_label == ESCALATE else f"not {answer}"
            decision.case = Case(expected, answer, confidence)

    def _turn(self, row: rows.CallRow) -> None:
        """A verb has a row at its start and one at its end. A task tool has only the second."""
        result = row if isinstance(row, rows.ResultRow) else None
        elapsed_s = _figure(result.elapsed_s) if result else 0
        if not (isinstance(row, rows.VerbEndRow) and self._call):
            start_s, text = max(0.0, _figure(row.t) - elapsed_s), _text(_call_text(row), _SENTENCE_CHARS)
            line = int(_figure(row.line)) or None
            self._call = RunEvent(start_s, row.chooser, text, is_turn=True, result=_NO_RESULT, ok=False, line=line)
            self._within_call_s = 0
            self._run.events.append(self._call)
        if result:
            call, self._call = self._call, None
            call.ok = bool(getattr(result, "ok", True))
            call.result = _text(": ".join(map(str, filter(None, [result.gate, result.summary]))), _SENTENCE_CHARS)
            person_s = min(elapsed_s, _figure(result.person_s))
            self._span("person", call.start_s + person_s, person_s, "waiting for a person")
            self._span("robot", row.t, elapsed_s - person_s - self._within_call_s, clip(call.text, _NAME_CHARS))

    def _program(self, row: rows.ProgramRow | rows.ProgramEndRow | rows.CheckRow) -> None:
        run = self._run
        if isinstance(row, rows.ProgramRow):
            name = f"routine {_text(ToolCall(row.routine, row.arguments or {}))}" if row.routine else "program"
            lines = [printable(line) for line in row.code.rstrip().replace("\r\n", "\n").split("\n")]
            run.programs.append(
                RecordedProgram(f"Program {len(run.programs) + 1}{f', the {name}' if row.routine else ''}", lines)
            )
            self._tell(row, "starts", run.programs[-1].title)
            if row.source == "operator":
                run.setup["start"] = f"starting with the {name}"
        elif isinstance(row, rows.CheckRow):
            readings = _text("; ".join(row.readings), _SENTENCE_CHARS)
            check = RecordedCheck(_text(row.by), _text(row.claim, _SENTENCE_CHARS), _truth(row.passed), readings)
            run.checks.append(check)
            result = f"{check.verdict}: {readings}" if readings else check.verdict
            line = int(_figure(row.line)) or None
            run.events.append(
                RunEvent(_figure(row.t), "check", check.claim, result=result, ok=bool(check.passed), line=line)
            )
        elif run.programs:
            program, broken = run.programs[-1], row.ending == "broken"
            program.broken_at = int(_figure(row.line)) if broken else None
            program.ending = _text(f"ended early: {row.why}" if broken else row.ending, _SENTENCE_CHARS)

    def _aside(self, row: rows.Row) -> None:
        match row:
            case rows.FrameRow():
                self._run.events.append(RunEvent(_figure(row.t), "sees", "", picture=str(row.path)))
            case rows.NoteRow():
                self._tell(row, "note", row.text)
            case rows.PrintRow():
                self._tell(row, "prints", row.text)
            case rows.ChooseRow():
                self._tell(row, "choice", f"{row.question} The {row.by} chose {row.answer}.")
            case rows.PlanBrokenRow():
                self._tell(row, "note", f"the plan broke ({row.why}), which dropped {', '.join(row.dropped)}")

    def _tell(self, row: rows.Row, who: str, text: Any) -> None:
        if text := _text(text or "", _SENTENCE_CHARS):
            self._run.events.append(RunEvent(_figure(row.t), who, text))

    def _span(self, source: str, end_s: float, elapsed_s: float, what: str) -> float:
        """A row is written when what it records has ended. Returns the seconds."""
        if seconds := _figure(elapsed_s):
            self._run.spans.append(Span(source, max(0.0, _figure(end_s) - seconds), seconds, what))
        return seconds


def _call_text(row: rows.CallRow) -> str:
    given = vars(row)
    match row:
        case rows.AssessRow():
            return f"assess_task {row.verdict}: {given.get('reason') or ''}"
        case rows.MemoryRow():
            return f"remember: {given.get('text') or ''}"
        case rows.DeclareRow():
            return f"declare {row.outcome}: {given.get('reason') or ''}"
    return str(ToolCall(given["name"], given.get("params") or {}))


def _typed_goal(command: Any) -> str:
    """Earlier releases recorded a goal only as a part of the command."""
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--goal=") else [word])]
    return next((value for flag, value in pairwise(words) if flag == "--goal"), "")


def _truth(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None


def _confidence(value: Any) -> float | None:
    return min(1.0, _figure(value)) if isinstance(value, int | float) else None


def _figure(value: Any) -> float:
    # Far above any real time or cost, and low enough that no sum overflows.
    return min(float(value), 1e15) if isinstance(value, int | float) and math.isfinite(value) and value > 0 else 0.0


def _text(value: Any, most_chars: int = _NAME_CHARS) -> str:
    return printable(clip(" ".join(str(value).split()), most_chars))


def _joined(between: str, *parts: Any) -> str:
    return between.join(_text(part) for part in parts if part)
