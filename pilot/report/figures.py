"""A report's figures, as plain JSON. The terminal and the page show these and work out nothing of their own."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import TypeVar

from pilot.report.runs import RecordedRun
from pilot.report.trust import Figures, as_if_on, decider_figures, decision_figures
from pilot.stepper.gates import Floors
from quackd_mcp.common.text import printable

T = TypeVar("T")

FORMAT = 1
CHOOSERS = ("model", "plan", "program", "stepper")
SOURCES = ("model", "stepper", "advice", "robot", "person")


def figures(runs: Sequence[RecordedRun], named_floors: Floors | None = None, left_out: Sequence[str] = ()) -> Figures:
    """A failure and a set-up list their runs by position in `runs`."""
    numbered = range(len(runs))
    setups = _grouped(numbered, lambda at: (runs[at].digest, _named(runs[at])))
    labels = Counter(_named(runs[alike[0]]) for alike in setups)
    # A task file that was edited between runs has one name and two meanings.
    names = [f"{_named(run)}, version {run.digest[:6]}" if labels[_named(run)] > 1 else _named(run) for run in runs]
    failed = [at for at in reversed(numbered) if runs[at].outcome != "success"]
    failures = sorted(_grouped(failed, lambda at: (runs[at].outcome, runs[at].reason)), key=len, reverse=True)
    # Confidence is only comparable within one decider, and agreement against one model.
    pairs = _grouped((run for run in runs if run.decisions), lambda run: (run.setup["decider"], run.setup["model"]))
    return {
        "format": FORMAT,
        "totals": _outcomes(runs),
        "failures": [{"outcome": runs[at[0]].outcome, "reason": runs[at[0]].reason, "members": at} for at in failures],
        "runs": [_run(run, name) for run, name in zip(runs, names, strict=True)],
        "setups": [_setup([runs[at] for at in alike], names[alike[0]]) | {"members": alike} for alike in setups],
        "deciders": [decider_figures(alike, named_floors or {}) for alike in pairs],
        "left_out": list(map(printable, left_out)),
    }


def _grouped(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _named(run: RecordedRun) -> str:
    return ", ".join(filter(None, run.setup.values())) or "unknown"


def _run(run: RecordedRun, setup: str) -> Figures:
    return {
        "run": printable(run.path.absolute().name),
        "path": printable(str(run.path)),
        "setup": setup,
        "goal": run.goal,
        "outcome": run.outcome,
        "reason": run.reason,
        "checked_by": run.checked_by,
        "checks": [asdict(check) for check in run.checks],
        "damaged_lines": run.damaged,
        **_mean([run]),
        **decision_figures(list(as_if_on(run, run.floors))),
    }


def _setup(runs: Sequence[RecordedRun], name: str) -> Figures:
    finished = [run for run in runs if run.finished]
    return {"setup": name, **_outcomes(runs), **(_mean(finished) if finished else dict.fromkeys(_mean(runs)))}


def _outcomes(runs: Sequence[RecordedRun]) -> Figures:
    return {
        "runs": len(runs),
        "successes": sum(run.outcome == "success" for run in runs),
        "checked_successes": sum(run.checked for run in runs),
        "unfinished": sum(not run.finished for run in runs),
    }


def _mean(runs: Sequence[RecordedRun]) -> Figures:
    def mean(amounts: Iterable[float]) -> float:
        total = sum(amounts)
        return round(total / len(runs), 9) if len(runs) > 1 else round(total, 9)  # One run keeps whole counts.

    turns = [turn.who for run in runs for turn in run.turns]
    spans = [span for run in runs for span in run.spans]
    seconds = {source: mean(span.seconds for span in spans if span.source == source) for source in SOURCES}
    wall_s = mean(run.wall_s for run in runs)
    priced = all(run.model_usd is not None for run in runs)
    return {
        "turns": {who: mean(each == who for each in turns) for who in CHOOSERS},
        "llm_calls": mean(run.llm_calls for run in runs),
        "wall_s": wall_s,
        "seconds": seconds | {"other": round(max(0.0, wall_s - sum(seconds.values())), 9)},
        "cost_usd": {
            "model": mean(run.model_usd or 0 for run in runs) if priced else None,
            "stepper": mean(run.stepper_usd for run in runs),
            "advice": mean(run.advice_usd for run in runs),
        },
        "cost_estimated": any(run.estimated for run in runs),
    }
