"""The words for what a camera can find."""

import re
from collections.abc import Sequence
from typing import TypeVar

from quackd_mcp.bodies.arm.planning.targets import SHAPE_WORDS, Target, words_of

T = TypeVar("T", bound=Target)

# Degrees of hue.
HUES = {
    "red": (-20, 15),
    "orange": (15, 42),
    "yellow": (42, 72),
    "green": (72, 170),
    "blue": (170, 250),
    "purple": (250, 340),
}
COLOURS = (*HUES, "black", "grey", "white")
_SYNONYMS = {"gray": "grey", "silver": "grey", "violet": "purple", "pink": "red", "brown": "orange"}
MARKERS = 50
FIRST_FLAT_MARKER = 25
"""Markers with lower ids are on top of a cube. From this one up they lie on the table."""
EXAMPLES = f"name a colour ({', '.join(HUES)}) or an ArUco marker (marker 0 to marker {MARKERS - 1})"


def label_in(name: str) -> str | None:
    """The colour, or `marker N`, that a name such as "the Red cube" or "aruco:7" speaks of."""
    said = re.findall(r"[a-z]+|[0-9]+", name.lower())
    numbers = [word for word in said if word.isdigit()]
    if {"marker", "aruco", "tag"} & set(said) and len(numbers) == 1:
        return f"marker {int(numbers[0])}" if int(numbers[0]) < MARKERS else None
    colours = {word for word in said if word in HUES}
    return colours.pop() if len(colours) == 1 else None


def called(name: str, things: Sequence[T]) -> list[T]:
    """The things that a name may mean. A colour says more than the noun, which may be any: "the red pill box"."""
    asked = [_SYNONYMS.get(word, word) for word in words_of(name) if word not in ("the", "a", "an")]
    label = label_in(name) or ""
    if own := [it for it in things if words_of(it.name) in (words_of(name), tuple(asked)) or it.name == label]:
        return own
    colours, last = [word for word in asked if word in COLOURS], asked[-1] if asked else ""
    if not colours or (last.isdigit() and "thing" in asked):
        return [it for it in things if asked and set(asked) <= {*words_of(it.name), *it.words}]
    fitting = [it for it in things if set(colours) <= {*words_of(it.name), *it.words}]
    nouns = {word for word in asked if word not in COLOURS and not word.isdigit()}
    flat = bool(nouns & set(SHAPE_WORDS["pad"]))
    for preferred in (
        lambda it: nouns and nouns <= set(words_of(it.name)),
        lambda it: not nouns or it.flat == flat,
        # A thing's best colour word comes first, and one on the border of two has both.
        lambda it: set(it.words[:1]) <= set(colours),
        lambda it: last.isdigit() or it.unclear or nouns & set(it.words),
    ):
        fitting = [it for it in fitting if preferred(it)] or fitting
    if last.isdecimal():
        # Things that look alike can be counted from the arm's left: "red block 2".
        return [it for n, it in enumerate(sorted(fitting, key=lambda it: -it.box.centre[1]), 1) if str(n) == last]
    return fitting
