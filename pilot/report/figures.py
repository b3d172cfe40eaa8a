"""A report's figures, as plain JSON. The terminal and the page show these and work out nothing of their own."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from pilot.evaluation.thresholds import THRESHOLDS, needed, supported, table
from pilot.report.runs import Comparison, RecordedRun
from pilot.stepper.gates import FLOORS
from quackd_mcp.common.text import printable

Figures = dict[str, Any]

FORMAT = 1
AGREEMENT = 0.95
"""What a floor must be shown to give."""
CHOOSERS = ("model", "plan", "stepper")
SOURCES = ("model", "stepper", "robot")
# No confidence floor is lower than the one for `stop`.
_FLOORS_TRIED = [threshold for threshold in THRESHOLDS if threshold >= min(FLOORS.values())]
_EDGES = (0.0, 0.25, 0.5, 0.6, 0.7, 0.85, 0.9, 0.95, 1.0)
_WOULD_ACT = ("taken", "shadow_only")


def figures(runs: Sequence[RecordedRun]) -> Figures:
    setups = _grouped(runs, lambda run: tuple(run.setup.items()))
    # Confidence is only comparable within one decider, and agreement against one model.
    pairs = _grouped([run for run in runs if run.gates], lambda run: (run.setup["decider"], run.setup["model"]))
    return {
        "format": FORMAT,
        "runs": [_run(run) for run in runs],
        "setups": [_setup(alike) for alike in setups],
        "deciders": [_decider(alike) for alike in pairs],
    }


def _grouped(runs: Sequence[RecordedRun], key: Callable[[RecordedRun], object]) -> list[list[RecordedRun]]:
    groups: dict[object, list[RecordedRun]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return list(groups.values())


def _run(run: RecordedRun) -> Figures:
    return {
        "run": printable(run.path.absolute().name),
        "path": printable(str(run.path)),
        "setup": _named(run),
        "outcome": run.outcome,
        "damaged_lines": run.damaged,
        **_mean([run]),
        **_decider_figures([run]),
    }


def _setup(runs: Sequence[RecordedRun]) -> Figures:
    successes = sum(run.outcome == "success" for run in runs)
    return {"setup": _named(runs[0]), "runs": len(runs), "successes": successes, **_mean(runs)}


def _named(run: RecordedRun) -> str:
    return ", ".join(filter(None, run.setup.values())) or "unknown"


def _mean(runs: Sequence[RecordedRun]) -> Figures:
    def mean(total: float) -> float:
        return round(total / len(runs), 9) if len(runs) > 1 else round(total, 9)  # One run keeps whole counts.

    turns = Counter(turn.who for run in runs for turn in run.turns)
    spans = [span for run in runs for span in run.spans]
    seconds = {source: mean(sum(span.seconds for span in spans if span.source == source)) for source in SOURCES}
    wall_s = mean(sum(run.wall_s for run in runs))
    priced = all(run.model_usd is not None for run in runs)
    return {
        "turns": {who: mean(turns[who]) for who in CHOOSERS},
        "llm_calls": mean(sum(span.source == "model" for span in spans)),
        "wall_s": wall_s,
        "seconds": seconds | {"other": round(max(0.0, wall_s - sum(seconds.values())), 9)},
        "cost_usd": {
            "model": mean(sum(run.model_usd or 0 for run in runs)) if priced else None,
            "stepper": mean(sum(run.stepper_usd for run in runs)),
        },
        "cost_estimated": any(run.estimated for run in runs),
    }


def _decider_figures(runs: Sequence[RecordedRun]) -> Figures:
    gates = sum((run.gates for run in runs), Counter[str]())
    compared = [comparison for run in runs for comparison in run.comparisons]
    return {
        "gates": dict(gates.most_common()),
        "coverage": _share(gates["taken"], gates.total()),
        "agreement": _agreement(compared),
        "agreement_when_acting": _agreement([each for each in compared if each.gate in _WOULD_ACT]),
    }


def _decider(runs: Sequence[RecordedRun]) -> Figures:
    compared = [each for run in runs for each in run.comparisons if each.case.answer]
    waits = sorted(s.seconds for run in runs for s in run.spans if s.source in ("stepper", "shadow") and s.seconds)
    return {
        "decider": runs[0].setup["decider"] or "unknown",
        "model": runs[0].setup["model"] or "unknown",
        "runs": len(runs),
        "latency_s": {"median": waits[len(waits) // 2], "max": waits[-1]} if waits else None,
        **_decider_figures(runs),
        "calibration": _calibration(compared),
        "classes": [_class(kind, floor, compared) for kind, floor in FLOORS.items()],
    }


def _calibration(compared: Sequence[Comparison]) -> list[Figures]:
    buckets = []
    for low, high in pairwise(_EDGES):
        inside = [each for each in compared if low <= each.case.confidence < high or each.case.confidence == high == 1]
        if inside:
            confidence = sum(each.case.confidence for each in inside) / len(inside)
            buckets.append({"low": low, "high": high, "confidence": confidence, **_agreement(inside)})
    return buckets


def _class(kind: str, floor: float, compared: Sequence[Comparison]) -> Figures:
    # An answer that an earlier gate handed back is not acted on at any floor.
    cases = [each.case for each in compared if each.verb_class == kind and each.gate in (*_WOULD_ACT, "below_floor")]
    lines = table(cases, _FLOORS_TRIED)
    found, fewest = supported(lines, AGREEMENT), needed(AGREEMENT, len(lines))
    if found is not None:
        finding = f"{found:.2f}"
    elif lines[0].acted < fewest:
        finding = f"too little data ({lines[0].acted} of {fewest} answers)"
    elif any(line.acted and line.agreed >= AGREEMENT * line.acted for line in lines):
        finding = f"too little data at the floors where {AGREEMENT:.0%} agree"
    else:
        finding = f"none: under {AGREEMENT:.0%} agree at every floor"
    (now,) = table(cases, [floor])
    return {
        "class": str(kind),
        "floor": floor,
        "at_floor": _share(now.agreed, now.acted),
        "supported_floor": found,
        "finding": finding,
        "thresholds": [line.row() for line in lines],
    }


def _agreement(compared: Sequence[Comparison]) -> Figures:
    """Handing the turn back counts as agreeing where the model then did something that was not on offer."""
    return _share(sum(each.case.answer == each.case.expected for each in compared), len(compared))


def _share(count: int, of: int) -> Figures:
    return {"count": count, "of": of, "rate": count / of if of else None}
