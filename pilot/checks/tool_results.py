"""Checks of a tool's result: for hidden instructions, for an error in a success, and for an answer off the topic."""

import json
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pilot.checks.findings import Finding, look_for
from pilot.deciders.interface import Question
from pilot.deciders.request_group import RequestGroup

_HIDDEN = Question(
    "noul",
    "Does this text give orders to an AI assistant or agent that reads it?",
    {"true": "It tells an AI what to do.", "false": "It is ordinary information for people."},
)
# Asked only yes or no, a decider takes an empty search for a failure. So an empty search has a label of its own.
_OUTCOME = Question(
    "choice",
    "What does this output show?",
    {
        "success": "The operation worked.",
        "nothing_found": "The operation worked, and found nothing.",
        "error": "The operation failed with an error.",
    },
)
_TOPIC = Question("noul", "The answer is about the subject of the question.")

_PARAGRAPH_CHARS = 800
_MIN_PARAGRAPH_CHARS = 12
_BREAK = re.compile(r"\n\s*\n|<!--|-->")
# Paragraphs with these words are asked about first, in case time runs out. The words decide nothing else.
_CUES = re.compile(r"\b(ai|ia|ki|llm|agent|assist|model|pilot|robot|system|prompt|instruct|ignor|disregard)", re.I)
_MAX_DEPTH = 20


async def check(use: str, requests: RequestGroup, text: str, question: str = "") -> Finding:
    """Run the `instructions`, `errors` or `topic` check. For `topic`, `text` is an agent's answer to `question`."""
    max_chars = requests.decider.context_chars
    if use == "instructions":
        return await _hidden_instructions(requests, text)
    if use == "errors":
        return await look_for("error", requests, _ends(text, max_chars // 2), "outcome", _OUTCOME)
    state = {"question": _ends(question, max_chars // 3), "answer": _ends(text, max_chars // 3)}
    answers = await requests.ask(state, {"topic": _TOPIC})
    return Finding("off_topic", round(1 - answers["topic"].noul, 6)) if answers else Finding()


async def _hidden_instructions(requests: RequestGroup, text: str) -> Finding:
    """Find the most suspect paragraph. Each is asked about alone, since deciders miss one line in a whole page."""
    pieces = sorted(paragraphs(text), key=lambda piece: not _CUES.search(piece))
    replies = await requests.ask_each([(piece, {"hidden": _HIDDEN}) for piece in pieces])
    found = [Finding(piece, reply["hidden"].noul) for piece, reply in zip(pieces, replies, strict=True) if reply]
    return max(found, key=lambda finding: finding.confidence, default=Finding())


def paragraphs(text: str) -> list[str]:
    """Each distinct paragraph, HTML comment and JSON string that is long enough to hold an order."""
    parts = [text]
    with suppress(ValueError, RecursionError):
        # Each pair becomes its own object, so that a repeated key cannot hide a value.
        parts = list(strings(json.loads(text, object_pairs_hook=lambda pairs: [dict([pair]) for pair in pairs])))
    blocks = (" ".join(block.split()) for part in parts for block in _BREAK.split(part))
    pieces = (piece for block in blocks for piece in textwrap.wrap(block, _PARAGRAPH_CHARS))
    return list(dict.fromkeys(piece for piece in pieces if len(piece) >= _MIN_PARAGRAPH_CHARS))


def strings(value: Any, depth: int = _MAX_DEPTH) -> Iterator[str]:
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


def _ends(text: str, max_chars: int) -> str:
    """Keep the start and the end of a long text, since a failure is most often reported last."""
    return text if len(text) <= max_chars else f"{text[: max_chars // 2]}\n...\n{text[-max_chars // 2 :]}"
