"""How many answers a decider gets right at each threshold of confidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pilot.deciders.agreement import RISK, lower_bound

THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)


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
    """Acted as expected."""
    passed: int
    """Did nothing, as expected."""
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
    return [_score(cases, threshold) for threshold in thresholds]


def _score(cases: Sequence[Case], threshold: float) -> ThresholdScore:
    counts = dict.fromkeys(("agreed", "passed", "wrong", "miss", "extra"), 0)
    for case in cases:
        if case.answer is None or not case.confidence >= threshold:
            counts["passed" if case.expected is None else "miss"] += 1
        elif case.expected is None:
            counts["extra"] += 1
        else:
            counts["agreed" if case.answer == case.expected else "wrong"] += 1
    return ThresholdScore(threshold, **counts)


def reaches(score: ThresholdScore, agreement: float, thresholds: int) -> bool:
    """Whether it is shown to reach `agreement`. Any threshold could pass by luck, so `RISK` is split among them."""
    return lower_bound(score.agreed, score.acted, RISK / thresholds) >= agreement


def needed(agreement: float, thresholds: int) -> int:
    """The fewest answers, all of them right, with which a threshold `reaches` the agreement."""
    return math.ceil(math.log(RISK / thresholds) / math.log(agreement))
