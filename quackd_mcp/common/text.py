"""Other people's text, made safe to show."""

import re

# Control codes drive terminals, direction overrides reorder what a person approves, lone surrogates cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with everything that a terminal would obey spelled out. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def is_one_line(text: str) -> bool:
    """Whether `text` shows as it is, on one line. Unlike `str.isprintable`, it allows a joined emoji."""
    return not (_UNPRINTABLE.search(text) or re.search("[\t\n\u2028\u2029]", text))


def clip(text: str, most: int) -> str:
    """`text` in at most `most` characters, marked where it was cut."""
    return text if len(text) <= most else text[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
