"""A run as it happens: the story on stderr, the outcome on stdout, and both in `terminal.txt`."""

from collections.abc import Callable, Iterator
from typing import TextIO

from rich.console import Console
from rich.text import Text

from pilot.common.calls import ToolCall
from pilot.records.events import Row
from pilot.records.summary import chooser
from quackd_mcp.common.text import clip, counted, printable

Lines = Iterator[tuple[str, str, str]]
"""Each is a gutter word, a text and a style."""

_GUTTER = 10
_MAX_CHARS = 600
_WHO = {"model": "bold magenta", "plan": "bold blue", "stepper": "bold cyan"}
_ALWAYS = ("note", "run_end")


class Terminal:
    def __init__(self, copy: TextIO, narrate: bool) -> None:
        self._copy, self._narrate = copy, narrate
        self._progress, self._outcome = Console(stderr=True, soft_wrap=True), Console(soft_wrap=True)

    def __call__(self, row: Row) -> None:
        kind = row["kind"]
        if kind not in _DRAW or not (self._narrate or kind in _ALWAYS):
            return
        console = self._outcome if kind == "run_end" else self._progress
        for gutter, text, style in _DRAW[kind](row):
            # Later lines are indented, so that a model's text can never pass for a line of ours.
            body = printable(text if kind in _ALWAYS else clip(text, _MAX_CHARS)).replace(
                "\n", "\n" + " " * (_GUTTER + 1)
            )
            line = f"{gutter:>{_GUTTER}} {body}"
            self._copy.write(line + "\n")
            _show(console, line.encode(console.encoding, "replace").decode(console.encoding), style)


def _show(console: Console, line: str, style: str) -> None:
    try:
        if console.is_terminal:
            console.print(Text.assemble((line[:_GUTTER], style), (line[_GUTTER:], style if style == "dim" else "")))
        else:
            print(line, file=console.file, flush=True)
    except OSError:
        # A closed pipe or terminal must not cost the run its records.
        pass


def _run_start(row: Row) -> Lines:
    robot = f"{row['robot']} ({'HARDWARE' if row['hardware'] else 'simulated'}{', dry run' if row['dry_run'] else ''})"
    stepper = f", stepper {row['decision_llm']['name']}" if row.get("decision_llm") else ""
    yield "run", f"{row['duck']} on {robot}, model {row['provider']}:{row['model']}{stepper}", "bold"


def _observation(row: Row) -> Lines:
    yield "llm>", row["budget"] + (", with a picture" if row["has_image"] else ""), "dim"


def _llm(row: Row) -> Lines:
    usage, calls = row["usage"], len(row["tool_calls"])
    tokens = f", {usage['input_tokens']}+{usage['output_tokens']} tok" if usage["input_tokens"] else ""
    cost = f" {_dollars(row['cost_usd'])}" if row["cost_usd"] else ""
    what = {0: "no call", 1: "one call"}.get(calls, f"a plan of {calls} calls")
    yield "llm<", f"{what} ({row['latency_s']:.2f} s{tokens}{cost})", "dim"
    if row["text"].strip():
        yield "says", row["text"].strip(), "dim"


def _chosen(row: Row, text: str) -> Lines:
    yield chooser(row), text, _WHO[chooser(row)]


def _result(row: Row) -> Lines:
    took = f" ({row['elapsed_s']:.1f} s)" if row["elapsed_s"] >= 0.1 else ""
    yield (
        "ok" if row["ok"] else (row["gate"] or "cut")[:_GUTTER],
        row["summary"] + took,
        "green" if row["ok"] else "red",
    )


def _beside(title: Callable[[Row], str]) -> Callable[[Row], Lines]:
    def draw(row: Row) -> Lines:
        yield from _chosen(row, title(row))
        yield from _result(row)

    return draw


def _decision(row: Row) -> Lines:
    if row["gate"] == "not_offered" or row.get("mode") == "shadow":
        return
    sure, floor = row.get("confidence"), row.get("floor")
    if row["gate"] == "taken":
        verdict = f"{row['choice']} {sure:.2f} >= {floor:.2f}"
    elif row["gate"] == "below_floor":
        verdict = f"{row['choice']} {sure:.2f} < {floor:.2f}, to the model"
    else:
        verdict = f"{row['gate']}, to the model: {row['why']}"
    about = "~" if row.get("usage_estimated") else ""
    tokens = (row.get("usage") or {}).get("input_tokens")
    spent = f", {about}{tokens} tok {about}{_dollars(row.get('cost_usd') or 0)}" if tokens else ""
    yield "decide", f"{verdict} ({row.get('latency_s') or 0:.2f} s{spent})", "dim"
    odds = {label: p for label, p in (row.get("probabilities") or {}).items() if isinstance(p, float) and p >= 0.05}
    if others := sorted((label for label in odds if label != row.get("choice")), key=lambda label: -odds[label]):
        yield "decide?", ", ".join(f"{label} {odds[label]:.2f}" for label in others[:3]), "dim"


def _shadow(row: Row) -> Lines:
    chose = f"{row.get('decision_choice') or 'nothing'} ({row.get('decision_gate')})"
    agrees = "agree" if row.get("agree") else "differ"
    called = ToolCall(row["model_verb"], row["model_arguments"]) if row["model_verb"] else "no call"
    yield "decide=", f"stepper {chose}, model {clip(str(called), 200)}: they {agrees}", "dim"


def _run_end(row: Row) -> Lines:
    yield row["outcome"], row["reason"], "bold green" if row["outcome"] == "success" else "bold red"
    turns = ", ".join(f"{times} {who}" for who, times in row["turns"].items() if times) or "none"
    counts = f"{counted(row['steps'], 'step')}, {counted(row['llm_calls'], 'model call')}, {row['wall_s']:.1f} s"
    yield "", f"{counts}, {_bill(row)}; turns: {turns}", ""
    yield "", f"records in {row['folder']}", ""


def _bill(row: Row) -> str:
    decision = row.get("decision") or {}
    stepper = (decision.get("cost_usd") or 0) + row.get("advice", {}).get("cost_usd", 0)
    about = "~" if stepper and decision.get("cost_estimated") else ""
    if row["cost_usd"] is None:
        return "cost unpriced" + (f" (stepper {about}{_dollars(stepper)})" if stepper else "")
    return about + _dollars(row["cost_usd"] + stepper)


def _dollars(amount: float) -> str:
    return f"${amount:.6f}".rstrip("0").rstrip(".")


_DRAW: dict[str, Callable[[Row], Lines]] = {
    "run_start": _run_start,
    "note": lambda row: iter([("note", row["text"], "yellow")]),
    "observation": _observation,
    "llm": _llm,
    "verb_start": lambda row: _chosen(row, str(ToolCall(row["name"], row["params"]))),
    "verb_end": _result,
    "assess": _beside(lambda row: f"assess_task: {row['verdict']}. {row['reason']}"),
    "memory": _beside(lambda row: f"remember: {row['text']}"),
    "declare": _beside(lambda row: f"declare_{row['outcome']}"),
    "plan_broken": lambda row: iter([("dropped", f"{row['why']}. Not run: {'; '.join(row['dropped'])}", "yellow")]),
    "decision": _decision,
    "decision_shadow": _shadow,
    "run_end": _run_end,
}
