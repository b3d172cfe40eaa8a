"""Parsing a System One reply, given as JSON text, a mapping or an object, and checking it against its questions."""

import json
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from pilot.common.price import Usage
from pilot.deciders.interface import DeciderAnswer, DeciderError, DeciderReply, Question, Questions
from quackd_mcp.common.text import clip

# Servers round each probability, so a distribution may add up to a little over 1.
_MAX_PROBABILITY_SUM = 1.05
_MAX_TOKENS = 10**8
_MAX_USD = 1000


def parse_reply(raw: Any, questions: Questions) -> DeciderReply:
    """A value of the wrong type raises `DeciderError`. A missing or impossible number becomes NaN."""
    try:
        body = json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        raise DeciderError(f"the reply is not JSON: {_quoted(raw)}") from None
    answers, usage = _member(body, "answers"), _member(body, "usage")
    if answers is None or isinstance(answers, str | list | Real):
        raise DeciderError(f"the reply has no answers: {_quoted(body)}")
    given = {name: _member(answers, name) for name in questions}
    doubt = None
    if _member(body, "truncation") or _member(usage, "truncated"):
        doubt = "the decider cut the state short"
    elif any(_member(part, "x_source") == "elicited" for part in (body, *given.values())):
        doubt = "a chat model stated these probabilities, and nothing measured them"
    tokens_in, tokens_out = (_amount(_member(usage, name), _MAX_TOKENS) for name in ("input_tokens", "output_tokens"))
    return DeciderReply(
        answers={name: _answer(name, given[name], question) for name, question in questions.items()},
        raw=raw,
        usage=Usage(int(tokens_in), int(tokens_out or 0)) if tokens_in else None,
        billed_usd=_amount(_member(usage, "cost"), _MAX_USD),
        doubt=doubt,
    )


def above_chance(probability: float, options: int) -> float:
    """Rescale a probability so that a guess among `options` is 0 and certainty is 1."""
    return round(max(0.0, (options * probability - 1) / (options - 1)), 6)


def _answer(name: str, given: Any, question: Question) -> DeciderAnswer:
    if question.type == "noul":
        # Von pushes `noul` away from 0.5, and keeps the true probability in `noul_raw`.
        raw = _member(given, "noul_raw")
        yes = _probability(_member(given, "noul") if raw is None else raw, f"{name}.noul")
        return DeciderAnswer(noul=yes, confidence=abs(2 * yes - 1), valid=not math.isnan(yes))
    choice, stated, labels = _member(given, "choice"), _member(given, "confidence"), question.labels
    if choice is not None and not isinstance(choice, str):
        raise DeciderError(f"{name}.choice is not a label: {_quoted(choice)}")
    probabilities = _probabilities(_member(given, "probabilities"), f"{name}.probabilities")
    server_confidence = confidence = _probability(stated, f"{name}.confidence")
    if probabilities and (stated is None or not math.isnan(server_confidence)):
        chosen = max(probabilities.values()) if question.type == "score" else probabilities.get(choice or "", 0.0)
        possible = sum(probabilities.values()) <= _MAX_PROBABILITY_SUM
        confidence = above_chance(chosen, len(labels)) if possible else math.nan
    score = _number(_member(given, "score"), f"{name}.score")
    return DeciderAnswer(
        choice=choice,
        confidence=confidence,
        server_confidence=None if stated is None else server_confidence,
        probabilities=probabilities,
        score=score if math.isfinite(score) else math.nan,
        valid=choice in labels if question.type == "choice" else 0 <= score <= len(labels) - 1 + 1e-6,
    )


def _probabilities(given: Any, where: str) -> dict[str, float]:
    if given is not None and not isinstance(given, Mapping):
        raise DeciderError(f"{where} is not a mapping: {_quoted(given)}")
    return {str(label): _probability(number, where) for label, number in (given or {}).items()}


def _member(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _number(given: Any, where: str) -> float:
    if given is None:
        return math.nan
    if isinstance(given, bool) or not isinstance(given, Real):
        raise DeciderError(f"{where} is not a number: {_quoted(given)}")
    try:
        return float(given)
    except OverflowError:
        return math.nan


def _probability(given: Any, where: str) -> float:
    number = _number(given, where)
    return number if 0 <= number <= 1 else math.nan


def _amount(given: Any, limit: float) -> float | None:
    """A token count or a cost. An impossible one gives None, so that it is estimated and the answer is kept."""
    return given if isinstance(given, int | float) and not isinstance(given, bool) and 0 <= given <= limit else None


def _quoted(value: Any) -> str:
    return clip(repr(value), 120)
