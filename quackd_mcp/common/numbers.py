"""Small arithmetic that every kind of body needs."""

import math


def clamp(value: float, low: float, high: float) -> float:
    return max(low, min(high, value))


def wrapped(angle: float) -> float:
    """The same direction, from -pi to pi."""
    return math.remainder(angle, math.tau)


def rounded(value: float, digits: int) -> float:
    # Adding zero turns -0.0 into 0.0.
    return round(value, digits) + 0.0
