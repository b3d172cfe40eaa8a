"""The words for what a camera can find."""

import re

# Degrees of hue.
HUES = {
    "red": (-20, 15),
    "orange": (15, 42),
    "yellow": (42, 72),
    "green": (72, 170),
    "blue": (170, 255),
    "purple": (255, 340),
}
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
