"""What tokens cost."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.text import clip

_RATES = {"in": "input", "out": "output", "cache_read": "cache_read", "cache_write": "cache_write"}


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """All of the input, cached or not."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    def row(self) -> dict[str, int]:
        return dict(vars(self))


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens. A cache rate that is None is the input rate."""

    input: float
    output: float
    source: str
    cache_read: float | None = None
    cache_write: float | None = None

    def cost(self, usage: Usage) -> float:
        cached = ((usage.cache_read_tokens, self.cache_read), (usage.cache_write_tokens, self.cache_write))
        discount = sum(tokens * (self.input - rate) for tokens, rate in cached if rate is not None)
        return (usage.input_tokens * self.input - discount + usage.output_tokens * self.output) / 1e6

    def row(self) -> dict[str, Any]:
        return asdict(self) | {"unit": "USD per million tokens"}


SELF_HOSTED = Price(0, 0, "self-hosted")


def dollars(amount: float, places: int = 6) -> str:
    return f"${amount:.{places}f}".rstrip("0").rstrip(".")


def parse_price(text: str, source: str) -> Price:
    """Read `in=0.042,out=0`. `source` is the flag or variable that gave it."""

    def wrong(why: str) -> UsageError:
        return UsageError(f"{source} '{clip(text, 80)}': {why}. Write USD per million tokens, as in=0.042,out=0")

    rates: dict[str, float] = {}
    for part in filter(str.strip, text.split(",")):
        key, _, figure = (word.strip() for word in part.lower().partition("="))
        if key not in _RATES:
            raise wrong(f"unknown rate '{clip(key, 40)}'; {near_miss(key, _RATES)}")
        try:
            rate = float(figure.removeprefix("$"))
        except ValueError:
            raise wrong(f"{key} is not a number") from None
        if not math.isfinite(rate) or rate < 0:
            raise wrong(f"{key} must be zero or more")
        if rates.setdefault(_RATES[key], rate) != rate:
            raise wrong(f"{key} is given twice")
    if not {"input", "output"} <= rates.keys():
        raise wrong("both in and out are needed")
    return Price(source=source, **rates)
