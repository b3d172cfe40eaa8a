"""What passes between the sandbox and the code that drives it, and the limits on a program."""

from dataclasses import dataclass
from typing import Any

MAX_COMPUTE_S = 2.0
"""For a whole program. Time spent in a call does not count."""
MAX_MEMORY_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
MAX_CALLS = 2000
"""Of tools and of the program's own functions together."""
MAX_ARGUMENT_CHARS = 16_000
MAX_PRINTED_CHARS = 4000


@dataclass(frozen=True)
class FunctionCall:
    """A program waits for the result of this call. The arguments are plain JSON values."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    line: int
    text: str
    """The call as it is written in the code."""


@dataclass(frozen=True)
class ProgramExit:
    error: str | None = None
    line: int | None = None
    started: bool = True
    """False if the code was refused before any of it ran."""
    value: bool | None = None
    """The last expression's value, if that is true or false."""
