"""A run as it happens: the progress on stderr, the outcome on stdout, and both in `terminal.txt`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TextIO

from rich.console import Console
from rich.text import Text

from pilot.common.calls import ToolCall
from pilot.common.price import dollars
from quackd_mcp.common.text import clip, counted, printable
from quackd_mcp.contract import transcript as rows

Lines = Iterator[tuple[str, str, str]]
"""Each is a gutter word, a text and a style."""

_GUTTER = 10
_INDENT = " " * (_GUTTER + 1)
_MAX_CHARS = 600
_STYLES = {"model": "bold magenta", "plan": "bold blue", "program": "bold blue", "stepper": "bold cyan"}
_CHECKED_BY = {
    "task": "checked by the task's verify",
    "program": "checked by the program",
    "model": "on the model's word alone; a task's verify would check it",
}


class Terminal:
    def __init__(self, copy: TextIO, narrate: bool) -> None:
        self._copy, self._narrate = copy, narrate
        self._progress, self._outcome = Console(stderr=True, soft_wrap=True), Console(soft_wrap=True)

    def __call__(self, row: rows.Row) -> None:
        always_shown = isinstance(row, rows.NoteRow | rows.RunEndRow)
        console = self._outcome if isinstance(row, rows.RunEndRow) else self._progress
        for gutter, text, style in _lines(row) if self._narrate or always_shown else ():
            # Later lines are indented, so that a model's text can never pass for a line of ours.
            body = printable(text if always_shown else clip(text, _MAX_CHARS)).replace("\n", "\n" + _INDENT)
            line = f"{gutter:>{_GUTTER}} {body}"
            self._copy.write(line + "\n")
            _show(console, line.encode(console.encoding, "replace").decode(console.encoding), style)


def _show(console: Console, line: str, style: str) -> None:
    # A closed pipe or terminal must not cost the run its records.
    with suppress(OSError):
        if console.is_terminal:
            end = line.index(" ", _GUTTER)
            console.print(Text.assemble((line[:end], style), (line[end:], style if style == "dim" else "")))
        else:
            print(line, file=console.file, flush=True)


def _lines(row: rows.Row) -> Lines:
    match row:
        case rows.RunStartRow():
            body = ("HARDWARE" if row.hardware else "simulated") + (", dry run" if row.dry_run else "")
            stepper = f", stepper {row.decision_llm['name']}" if row.decision_llm else ""
            model = "no model" if row.provider == "none" else f"model {row.provider}:{row.model}"
            seed = "" if row.seed is None else f", seed {row.seed}"
            yield "run", f"{row.duck} on {row.robot} ({body}{seed}), {model}{stepper}", "bold"
        case rows.NoteRow():
            yield "note", row.text, "yellow"
        case rows.ObservationRow():
            yield "llm>", row.budget + (", with a picture" if row.has_image else ""), "dim"
        case rows.LlmRow():
            yield from _llm(row)
        case rows.CallRow():
            yield from _call(row)
        case rows.ProgramRow() | rows.ProgramEndRow() | rows.CheckRow() | rows.ChooseRow() | rows.PrintRow():
            yield from _program(row)
        case rows.PlanBrokenRow():
            yield "dropped", f"{row.why}. Not run: {'; '.join(row.dropped)}", "yellow"
        case rows.DecisionRow() if row.gate != "not_offered" and row.mode != "shadow":
            yield from _decision(row)
        case rows.ShadowRow():
            chose = f"{row.decision_choice or 'nothing'} ({row.decision_gate})"
            called = ToolCall(row.model_verb, row.model_arguments or {}) if row.model_verb else "no call"
            agree = "agree" if row.agree else "differ"
            yield "decide=", f"stepper {chose}, model {clip(str(called), 200)}: they {agree}", "dim"
        case rows.RunEndRow():
            yield from _run_end(row)


def _llm(row: rows.LlmRow) -> Lines:
    usage, calls = row.usage, len(row.tool_calls)
    tokens = f", {usage['input_tokens']}+{usage['output_tokens']} tok" if usage["input_tokens"] else ""
    cost = f" {dollars(row.cost_usd)}" if row.cost_usd else ""
    what = {0: "no call", 1: "one call"}.get(calls, f"a plan of {calls} calls")
    what = "a program" if [call["name"] for call in row.tool_calls] == ["run_program"] else what
    yield "llm<", f"{what} ({row.latency_s:.2f} s{tokens}{cost})", "dim"
    if row.text.strip():
        yield "says", row.text.strip(), "dim"


def _call(row: rows.CallRow) -> Lines:
    who, style = f"line {row.line}" if row.line else row.chooser, _STYLES[row.chooser]
    match row:
        case rows.VerbStartRow():
            yield who, str(ToolCall(row.name, row.params)), style
        case rows.AssessRow():
            yield who, f"assess_task: {row.verdict}. {row.reason}", style
        case rows.MemoryRow():
            yield who, f"remember: {row.text}", style
        case rows.DeclareRow():
            yield who, f"declare_{row.outcome}", style
    if isinstance(row, rows.ResultRow):
        took = f" ({row.elapsed_s:.1f} s)" if row.elapsed_s >= 0.1 else ""
        yield "ok" if row.ok else row.gate or "cut", row.summary + took, "green" if row.ok else "red"


def _program(row: rows.Row) -> Lines:
    match row:
        case rows.ProgramRow():
            by = {"decision": "the stepper", "operator": "the command line"}.get(row.source, "the model")
            what = f"the routine {ToolCall(row.routine, row.arguments or {})}" if row.routine else "a program"
            yield "program", f"{by} starts {what}", _STYLES["program"]
            for number, line in enumerate(row.code.rstrip().split("\n"), 1):
                yield f"{number} |", line, "dim"
        case rows.CheckRow():
            verdict = {True: "passed", False: "FAILED", None: "UNKNOWN"}[row.passed]
            shown = f" ({'; '.join(row.readings)})" if row.readings and not row.passed else ""
            gutter = "verify" if row.by == "task" else f"line {row.line}"
            yield gutter, f"check {verdict}: {row.claim}{shown}", "green" if row.passed else "red"
        case rows.ChooseRow():
            yield f"line {row.line}", f"the {row.by} chose {row.answer}: {row.question}", _STYLES[row.by]
        case rows.PrintRow():
            yield "prints", row.text, ""
        case rows.ProgramEndRow() if row.ending != "finished":
            where = f" at line {row.line}" if row.line else ""
            yield "program", f"paused{where}" if row.ending == "paused" else f"ended early{where}: {row.why}", "yellow"


def _decision(row: rows.DecisionRow) -> Lines:
    if row.gate == "taken":
        verdict = f"{row.choice} {row.confidence:.2f} >= {row.floor:.2f}"
    elif row.gate == "below_floor":
        verdict = f"{row.choice} {row.confidence:.2f} < {row.floor:.2f}, to the model"
    else:
        verdict = f"{row.gate}, to the model: {row.why}"
    about = "~" if row.usage_estimated else ""
    tokens = row.usage and row.usage["input_tokens"]
    spent = f", {about}{tokens} tok {about}{dollars(row.cost_usd or 0)}" if tokens else ""
    yield "decide", f"{verdict} ({row.latency_s:.2f} s{spent})", "dim"
    odds = {label: p for label, p in (row.probabilities or {}).items() if isinstance(p, float) and p >= 0.05}
    if others := sorted((label for label in odds if label != row.choice), key=lambda label: -odds[label]):
        yield "decide?", ", ".join(f"{label} {odds[label]:.2f}" for label in others[:3]), "dim"


def _run_end(row: rows.RunEndRow) -> Lines:
    yield row.outcome, row.reason, "bold green" if row.outcome == "success" else "bold red"
    turns = ", ".join(f"{times} {who}" for who, times in row.turns.items() if times) or "none"
    counts = f"{counted(row.steps, 'step')}, {counted(row.llm_calls, 'model call')}, {row.wall_s:.1f} s"
    yield "", f"{counts}, {_cost(row)}; turns: {turns}", ""
    if row.checked_by:
        yield "", _CHECKED_BY[row.checked_by], ""
    yield "", f"records in {row.folder}", ""


def _cost(row: rows.RunEndRow) -> str:
    decision = row.decision or {}
    stepper = (decision.get("cost_usd") or 0) + (row.advice or {}).get("cost_usd", 0)
    about = "~" if stepper and decision.get("cost_estimated") else ""
    if row.cost_usd is None:
        return "cost unpriced" + (f" (stepper {about}{dollars(stepper)})" if stepper else "")
    return about + dollars(row.cost_usd + stepper)
