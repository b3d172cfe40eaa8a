"""Whether a decider may be switched on, judged by the answers that the stepper would act on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from pilot.evaluation.thresholds import THRESHOLDS, Case, needed, reaches, table
from pilot.report.runs import RecordedDecision, RecordedRun
from pilot.stepper.gates import FLOORS, Floors, Streak

Figures = dict[str, Any]

AGREEMENT = 0.95
"""What a floor must be shown to give."""
# No floor is lower than the one for `stop`.
_FLOORS_TRIED = [threshold for threshold in THRESHOLDS if threshold >= min(FLOORS.values())]
_FEWEST = needed(AGREEMENT, len(_FLOORS_TRIED))
_CALIBRATION_EDGES = (0.0, 0.25, 0.5, 0.6, 0.7, 0.85, 0.9, 0.95, 1.0)
_WOULD_ACT = ("taken", "shadow_only")
# An answer that any other gate handed back is not acted on at any floor.
_UP_TO_THE_FLOOR = (*_WOULD_ACT, "below_floor")


def as_if_on(run: RecordedRun, floors: Floors) -> Iterator[RecordedDecision]:
    """A run's decisions, each in shadow mode with the gate that it would have met had the stepper been taking turns.

    A shadow takes no turn, so its rows never show `repeat` or `handover`.
    """
    floor_of = {kind.value: floor for kind, floor in floors.items()}
    streak, step = Streak(), 0.0
    for decision in sorted(run.decisions, key=lambda each: each.turn):
        # More than one step since the last turn means that a plan ran between them, which ends a streak.
        before = Streak() if decision.for_program or decision.step > step + 1 else streak
        gate = decision.gate
        if decision.shadow and gate in _UP_TO_THE_FLOOR and decision.choice and decision.confidence is not None:
            sure = decision.confidence >= floor_of.get(decision.verb_class or "", 1)
            gate = before.gate(decision.choice) or ("taken" if sure else "below_floor")
        streak = (
            Streak(before.length + 1, decision.choice) if gate == "taken" and not decision.for_program else Streak()
        )
        step = decision.step
        yield replace(decision, gate=gate)


def decision_figures(decisions: Sequence[RecordedDecision]) -> Figures:
    gates = Counter(each.gate for each in decisions)
    return {
        "gates": dict(gates.most_common()),
        "coverage": _share(gates["taken"], gates.total()),
        "agreement": _agreement([each.case for each in decisions if each.case]),
        "agreement_when_acting": _agreement([each.case for each in decisions if each.case and each.gate in _WOULD_ACT]),
    }


def decider_figures(runs: Sequence[RecordedRun], named_floors: Floors) -> Figures:
    """The floors in force are those of the newest run, but for any that the user names."""
    floors = {**max(reversed(runs), key=lambda run: run.started_at).floors, **named_floors}
    decisions = [each for run in runs for each in as_if_on(run, floors)]
    waits = sorted(span.seconds for run in runs for span in run.spans if span.source in ("stepper", "shadow"))
    classes = [_class(kind.value, floor, decisions) for kind, floor in floors.items()]
    return {
        "decider": runs[0].setup["decider"] or "unknown",
        "model": runs[0].setup["model"] or "unknown",
        "runs": len(runs),
        **_advice(classes),
        "latency_s": {"median": waits[len(waits) // 2], "max": waits[-1]} if waits else None,
        **decision_figures(decisions),
        "calibration": _bands([each.case for each in decisions if each.case and each.case.answer], _CALIBRATION_EDGES),
        "classes": classes,
    }


def _class(kind: str, floor: float, decisions: Sequence[RecordedDecision]) -> Figures:
    own = [each.case for each in decisions if each.case and each.verb_class == kind and each.gate in _UP_TO_THE_FLOOR]
    candidates = table(own, [floor, *(threshold for threshold in _FLOORS_TRIED if threshold > floor)])
    bands = _bands(own, [*(each.threshold for each in candidates), 1.0])
    # Right answers in one band must not make up for wrong ones in another, so a floor has to lie above every bad band.
    wrong = [band for band in bands if band["rate"] < AGREEMENT]
    clear = [each for each in candidates if all(band["low"] < each.threshold for band in wrong)]
    found = next((each.threshold for each in clear if reaches(each, AGREEMENT, len(_FLOORS_TRIED))), None)
    now = candidates[0]
    if found is not None:
        verdict, finding = ("supported", "supported") if found == floor else ("raise", f"raise it to {found:g}")
    elif wrong:
        band = wrong[-1]
        verdict = "wrong"
        finding = f"only {band['count']} of {band['of']} agreed at a confidence of {band['low']:g} to {band['high']:g}"
    elif now.acted:
        counted = f"{now.acted} of {_FEWEST} answers" if now.acted < _FEWEST else f"{now.acted} answers, not all right"
        verdict, finding = "too_few", f"too little data ({counted})"
    else:
        verdict, finding = "untried", "no answer to judge"
    return {
        "class": kind,
        "floor": floor,
        "at_floor": _share(now.agreed, now.acted),
        "supported_floor": found,
        "verdict": verdict,
        "finding": finding,
        "bands": bands,
        "thresholds": [line.row() for line in table(own, _FLOORS_TRIED)],
    }


def _advice(classes: Sequence[Figures]) -> Figures:
    def having(*verdicts: str) -> list[Figures]:
        return [each for each in classes if each["verdict"] in verdicts]

    def findings(verdict: str) -> str:
        return " ".join(f"For {each['class']}, {each['finding']}." for each in having(verdict))

    shown = having("supported", "raise")
    if having("wrong"):
        words = f"Do not switch it on. {findings('wrong')}"
    elif having("too_few"):
        words = f"Do not switch it on yet: collect more runs in shadow mode. {findings('too_few')}"
    elif not shown:
        words = "Do not switch it on yet. No answer that it would act on was compared; shadow mode compares them all."
    else:
        usual = {kind.value: floor for kind, floor in FLOORS.items()}
        raised = [each for each in shown if each["supported_floor"] > usual[each["class"]]]
        floors = {each["class"]: each["supported_floor"] for each in raised}
        floors |= {each["class"]: each["floor"] for each in having("untried") if each["floor"] > usual[each["class"]]}
        flags = " ".join(f"--decision-floor {kind}={floor:g}" for kind, floor in floors.items())
        words = f"Switch it on only with {flags}, for" if flags else "You can switch it on, for"
        words += " tasks like these."
        if untried := ", ".join(each["class"] for each in having("untried")):
            words += f" These runs say nothing of its answers for {untried}."
    return {"switch_on": bool(shown) and not having("wrong", "too_few"), "advice": words}


def _bands(cases: Sequence[Case], edges: Sequence[float]) -> list[Figures]:
    """The agreement between each edge and the next, where there are answers. The last band includes its top."""
    bands = []
    for low, high in pairwise(edges):
        if inside := [case for case in cases if low <= case.confidence < high or case.confidence == high == 1]:
            confidence = sum(case.confidence for case in inside) / len(inside)
            bands.append({"low": low, "high": high, "confidence": confidence, **_agreement(inside)})
    return bands


def _agreement(cases: Sequence[Case]) -> Figures:
    """Handing the turn back counts as agreeing where the model then did something that was not on offer."""
    return _share(sum(case.answer == case.expected for case in cases), len(cases))


def _share(count: int, of: int) -> Figures:
    return {"count": count, "of": of, "rate": count / of if of else None}
