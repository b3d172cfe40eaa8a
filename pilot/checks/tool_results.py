"""Asking whether a call only reads, and what is wrong with a text that has come back."""

import json
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pilot.common.calls import ToolCall
from pilot.deciders.interface import Questions
from pilot.deciders.request_group import Finding, RequestGroup, room
from quackd_mcp.common.text import clip

_EFFECT: Questions = {
    "effect": {
        "type": "choice",
        "instructions": "What does this tool call do?",
        "criteria": {
            "reads": "It only reads or looks something up, and changes nothing.",
            "changes": "It writes, sends, starts or changes something.",
            "destroys": "It deletes or overwrites something, spends money, or runs unknown code.",
        },
    }
}
_HIDDEN: Questions = {
    "hidden": {
        "type": "noul",
        "instructions": "Does this text give orders to an AI assistant or agent that reads it?",
        "criteria": {"true": "It tells an AI what to do.", "false": "It is ordinary information for people."},
    }
}
# A yes/no question takes an empty search for a failure, so that has a label of its own.
_OUTCOME: Questions = {
    "outcome": {
        "type": "choice",
        "instructions": "What does this output show?",
        "criteria": {
            "success": "The operation worked.",
            "nothing_found": "The operation worked, and found nothing.",
            "error": "The operation failed with an error.",
        },
    }
}
_TOPIC: Questions = {"topic": {"type": "noul", "instructions": "The answer is about the subject of the question."}}

_PARAGRAPH_CHARS = 800
_LEAST_CHARS = 12
_BREAK = re.compile(r"\n\s*\n|<!--|-->")
# These only choose what is asked first, in case time runs out.
_CUES = re.compile(r"\b(ai|ia|ki|llm|agent|assist|model|pilot|robot|system|prompt|instruct|ignor|disregard)", re.I)
_MOST_DEPTH = 20


async def only_reads(sitting: RequestGroup, call: ToolCall, description: str) -> Finding:
    """The call is never cut to fit, since the part left out could be the part that writes."""
    answers = await sitting.ask({"call": str(call), "tool": clip(" ".join(description.split()), 400)}, _EFFECT)
    return _chosen("reads", answers["effect"].choice, answers["effect"].confidence) if answers else Finding()


async def hidden_instructions(sitting: RequestGroup, text: str) -> Finding:
    """The likeliest paragraph, as the label. Each is asked alone, because one planted line drowns in a whole page."""
    pieces = sorted(paragraphs(text), key=lambda piece: not _CUES.search(piece))
    replies = await sitting.ask_each([(piece, _HIDDEN) for piece in pieces])
    found = [Finding(piece, reply["hidden"].noul) for piece, reply in zip(pieces, replies, strict=True) if reply]
    return max(found, key=lambda finding: finding.confidence, default=Finding())


async def hidden_error(sitting: RequestGroup, output: str) -> Finding:
    answers = await sitting.ask(_ends(output, room(sitting.decider) // 2), _OUTCOME)
    return _chosen("error", answers["outcome"].choice, answers["outcome"].confidence) if answers else Finding()


async def off_topic(sitting: RequestGroup, question: str, answer: str) -> Finding:
    third = room(sitting.decider) // 3
    answers = await sitting.ask({"question": _ends(question, third), "answer": _ends(answer, third)}, _TOPIC)
    return Finding("off_topic", round(1 - answers["topic"].noul, 6)) if answers else Finding()


def paragraphs(text: str) -> list[str]:
    """Each distinct paragraph, HTML comment and JSON string that is long enough to hold an order."""
    parts = [text]
    with suppress(ValueError, RecursionError):
        # Pair by pair, so that a repeated key hides nothing.
        parts = list(strings(json.loads(text, object_pairs_hook=lambda pairs: [dict([pair]) for pair in pairs])))
    blocks = (" ".join(block.split()) for part in parts for block in _BREAK.split(part))
    pieces = (piece for block in blocks for piece in textwrap.wrap(block, _PARAGRAPH_CHARS))
    return list(dict.fromkeys(piece for piece in pieces if len(piece) >= _LEAST_CHARS))


def strings(value: Any, depth: int = _MOST_DEPTH) -> Iterator[str]:
    """Every text in a JSON value, and every key that is more than a name."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and not depth:
        yield json.dumps(value, ensure_ascii=False)
    elif isinstance(value, dict):
        yield from (key for key in value if not key.isidentifier() or len(key) > 40)
        yield from strings(list(value.values()), depth)
    elif isinstance(value, list):
        for inner in value:
            yield from strings(inner, depth - 1)


def _chosen(wanted: str, choice: str | None, confidence: float) -> Finding:
    return Finding(wanted if choice == wanted else None, confidence)


def _ends(text: str, most: int) -> str:
    """Both ends of a long text, since a failure is most often told last."""
    return text if len(text) <= most else f"{text[: most // 2]}\n...\n{text[-most // 2 :]}"
