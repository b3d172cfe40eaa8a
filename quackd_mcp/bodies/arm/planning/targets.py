"""How `pick` and `place` find a thing by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.geometry import Box
from quackd_mcp.common.text import clip

SHAPE_WORDS = {"box": ("box", "cube", "block"), "cylinder": ("cylinder", "can"), "pad": ("pad", "mat", "mark")}
_ANY_THING = {"object", "thing", "item"}
_FILLER = {"the", "a", "an"}


@dataclass(frozen=True)
class Target:
    name: str
    box: Box
    """In the base frame. Its own z is the axis that points most nearly up."""
    source: str
    """Where the position came from, in words that follow "from", such as "the simulator's scene"."""
    round: bool = False
    flat: bool = False
    """A mark on the table: something to put things on, but not to pick up or steer round."""
    words: tuple[str, ...] = ()
    """What else it may be called, such as its colour."""


def words_of(name: str) -> tuple[str, ...]:
    """Names with the same words are the same name, however they are spaced, cased or encoded."""
    return tuple(re.findall(r"[^\s_-]+", normalize("NFKC", name).casefold()))


def _ways_to_call(target: Target) -> set[str]:
    return {*words_of(target.name), *target.words, *(() if target.flat else _ANY_THING)}


class ObjectLocator:
    """Finds things by name. This base class finds none, as on an arm with no camera."""

    guide = "Nothing can be found by name on this robot, so give x and y."
    """One sentence for the tools' descriptions."""

    def known(self) -> Sequence[Target]:
        """What is known exactly and without looking, as only a simulator can."""
        return ()

    async def survey(self) -> Sequence[Target]:
        """Everything that can be seen now. A pick or a place steers round all of it."""
        return self.known()

    async def recheck(self, expected: Target) -> Target | None:
        """Where a thing really is that should now be in the hand, or just set down, as `expected`. None if unseen.

        It may move an empty hand out of its view.
        """
        return next((target for target in self.known() if target.name == expected.name), None)

    def choose(self, name: str, seen: Sequence[Target]) -> Target:
        """The one thing that `name` means: its own name, or words that fit nothing else, such as "red block"."""
        asked = words_of(name)
        plain = tuple(word for word in asked if word not in _FILLER)
        fitting = (
            [target for target in seen if words_of(target.name) == asked]
            or [target for target in seen if words_of(target.name) == plain]
            or [target for target in seen if set(plain) <= _ways_to_call(target)]
        )
        if len(fitting) == 1:
            return fitting[0]
        said = f"'{clip(name, 60)}'"
        if fitting:
            raise Refused(f"{said} could be any of {', '.join(target.name for target in fitting)}; name one")
        others = near_miss(name, [target.name for target in seen]) if seen else "give x and y instead"
        raise Refused(f"this robot sees nothing called {said}; {others}")
