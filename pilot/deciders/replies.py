"""Reading a System One reply, from JSON text, a mapping or an object. Nothing in it is trusted."""

import json
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from pilot.common.price import Usage
from pilot.deciders.interface import DeciderAnswer, DeciderError, DeciderReply, Questions
from quackd_mcp.common.text import clip

# Servers round each probability, so a distribution may add up to a little over 1.
_MOST_MASS = 1.05
_MOST_TOKENS = 10**8
_MOST_USD = 1000


def parse_reply(raw: Any, questions: Questions) -> DeciderReply:
    """A value of the wrong type is a `DeciderError`. A missing or impossible figure is NaN."""
    try:
        body = json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        raise DeciderError(f"the reply is not JSON: {_shown(raw)}") from None
    answers, usage = _member(body, "answers"), _member(body, "usage")
    if answers is None or isinstance(answers, str | list | Real):
        raise DeciderError(f"the reply has no answers: {_shown(body)}")
    given = {name: _member(answers, name) for name in questions}
    doubt = None
    if _member(body, "truncation") or _member(usage, "truncated"):
        doubt = "the decider cut the state short"
    elif any(_member(part, "x_source") == "elicited" for part in (body, *given.values())):
        doubt = "a chat model stated these probabilities, and nothing measured them"
    tokens_in, tokens_out = (_amount(_member(usage, name), _MOST_TOKENS) for name in ("input_tokens", "output_tokens"))
    return DeciderReply(
        answers={name: _answer(name, given[name], question) for name, question in questions.items()},
        raw=raw,
        usage=Usage(int(tokens_in), int(tokens_out or 0)) if tokens_in else None,
        billed_usd=_amount(_member(usage, "cost"), _MOST_USD),
        doubt=doubt,
    )


def above_chance(probability: float, options: int) -> float:
    """0 for a guess among `options`, and 1 for certainty."""
    return round(max(0.0, (options * probability - 1) / (options - 1)), 6) if options > 1 else probability


def _answer(name: str, given: Any, question: Mapping[str, Any]) -> DeciderAnswer:
    if question["type"] == "noul":
        # Von pushes `noul` away from a half, and keeps the true figure beside it.
        raw = _member(given, "noul_raw")
        return DeciderAnswer(noul=_probability(_member(given, "noul") if raw is None else raw, f"{name}.noul"))
    choice, stated = _member(given, "choice"), _member(given, "confidence")
    if choice is not None and not isinstance(choice, str):
        raise DeciderError(f"{name}.choice is not a label: {_shown(choice)}")
    spread = _spread(_member(given, "probabilities"), f"{name}.probabilities")
    own = confidence = _probability(stated, f"{name}.confidence")
    if spread and (stated is None or not math.isnan(own)):
        chosen = max(spread.values()) if question["type"] == "score" else spread.get(choice or "", 0.0)
        sound = sum(spread.values()) <= _MOST_MASS
        confidence = above_chance(chosen, len(question.get("criteria") or spread)) if sound else math.nan
    score = _number(_member(given, "score"), f"{name}.score")
    return DeciderAnswer(
        choice=choice,
        confidence=confidence,
        server_confidence=None if stated is None else own,
        probabilities=spread,
        score=score if math.isfinite(score) else math.nan,
    )


def _spread(given: Any, where: str) -> dict[str, float]:
    if given is not None and not isinstance(given, Mapping):
        raise DeciderError(f"{where} is not a mapping: {_shown(given)}")
    return {str(label): _probability(figure, where) for label, figure in (given or {}).items()}


def _member(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _number(given: Any, where: str) -> float:
    if given is None:
        return math.nan
    if isinstance(given, bool) or not isinstance(given, Real):
        raise DeciderError(f"{where} is not a number: {_shown(given)}")
    try:
        return float(given)
    except OverflowError:
        return math.nan


def _probability(given: Any, where: str) -> float:
    figure = _number(given, where)
    return figure if 0 <= figure <= 1 else math.nan


def _amount(given: Any, most: float) -> float | None:
    """A count or a cost. A senseless one is estimated instead, and does not cost the answer."""
    return given if isinstance(given, int | float) and not isinstance(given, bool) and 0 <= given <= most else None


def _shown(value: Any) -> str:
    return clip(repr(value), 120)
