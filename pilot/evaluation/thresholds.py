"""How a decider fares at each threshold of confidence, and how far a count of agreements can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
RISK = 0.05


@dataclass(frozen=True)
class Case:
    """One question. None stands for doing nothing: no skill, no warning, or the model's turn."""

    expected: str | None
    answer: str | None
    confidence: float


@dataclass(frozen=True)
class ThresholdScore:
    """What acting on every answer at or above `threshold` would have done."""

    threshold: float
    agreed: int
    """Acted, and rightly."""
    passed: int
    """Did nothing, and rightly."""
    wrong: int
    """Did one thing where another was expected."""
    miss: int
    """Did nothing where something was expected."""
    extra: int
    """Acted where nothing was expected."""

    @property
    def hit(self) -> int:
        return self.agreed + self.passed

    @property
    def acted(self) -> int:
        return self.agreed + self.wrong + self.extra

    def row(self) -> dict[str, Any]:
        names = ("threshold", "hit", "wrong", "miss", "extra", "acted", "agreed")
        return {name: getattr(self, name) for name in names} | {"bound": lower_bound(self.agreed, self.acted)}


def table(cases: Sequence[Case], thresholds: Sequence[float] = THRESHOLDS) -> list[ThresholdScore]:
    return [_line(cases, threshold) for threshold in thresholds]


def _line(cases: Sequence[Case], threshold: float) -> ThresholdScore:
    counts = dict.fromkeys(("agreed", "passed", "wrong", "miss", "extra"), 0)
    for case in cases:
        if case.answer is None or not case.confidence >= threshold:
            counts["passed" if case.expected is None else "miss"] += 1
        elif case.expected is None:
            counts["extra"] += 1
        else:
            counts["agreed" if case.answer == case.expected else "wrong"] += 1
    return ThresholdScore(threshold, **counts)


def supported(lines: Sequence[ThresholdScore], agreement: float) -> float | None:
    """The lowest threshold that is shown to reach `agreement`. Any line could be a fluke, so they share the risk."""
    shown = (line for line in lines if lower_bound(line.agreed, line.acted, RISK / len(lines)) >= agreement)
    return min((line.threshold for line in shown), default=None)


def needed(agreement: float, lines: int) -> int:
    """The fewest answers, all of them right, with which `supported` can find a threshold."""
    return math.ceil(math.log(RISK / lines) / math.log(agreement))


@lru_cache(maxsize=4096)
def lower_bound(agreed: int, tried: int, risk: float = RISK) -> float:
    """The exact (Clopper-Pearson) one-sided lower bound on the rate of agreement, rounded down."""
    if agreed == 0:
        return 0.0
    low, high = 0.0, agreed / tried
    while high - low > 1e-7:
        middle = (low + high) / 2
        low, high = (middle, high) if _chance_of_at_least(agreed, tried, middle) < risk else (low, middle)
    return math.floor(low * 1e4) / 1e4


def _chance_of_at_least(agreed: int, tried: int, rate: float) -> float:
    ways = math.lgamma(tried + 1) - math.lgamma(agreed + 1) - math.lgamma(tried - agreed + 1)
    total = term = math.exp(ways + agreed * math.log(rate) + (tried - agreed) * math.log1p(-rate))
    # The rate is below agreed / tried, so the terms only shrink.
    for count in range(agreed, tried):
        term *= (tried - count) / (count + 1) * rate / (1 - rate)
        total += term
        if term < 1e-10:
            break
    return total
