"""How far a count of agreements between a decider and the model can be trusted."""

import math
from functools import lru_cache

RISK = 0.05
"""The chance that the true rate of agreement is below the bound."""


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
