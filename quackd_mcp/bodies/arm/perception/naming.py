"""The names that a model gives to things and to spots of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from anyio import to_thread
from pydantic import BaseModel, ConfigDict, Field

from quackd_mcp.bodies.arm.control.operator_data import OperatorFiles
from quackd_mcp.bodies.arm.planning.targets import ObjectLocator, Target, words_of
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.geometry import Box, Vector, upright
from quackd_mcp.common.store import Store

MOST_SPOTS = 100
TABLE = "table"
SPOT_SOURCE = "a spot that was named"
_SPOT_HALF_M = 0.02
_Coordinate = Annotated[float, Field(ge=-10, le=10)]


@dataclass(frozen=True)
class Thing(Target):
    number: int = 0
    """What it is shown as in the picture. It stays the same when the thing moves or is named."""
    colour: str = ""
    doubt: str = ""
    """Why it is unclear."""
    remembered: bool = False
    """It is out of sight, and taken to be where it was."""


class SavedSpots(BaseModel):
    model_config = ConfigDict(defer_build=True)

    spots: dict[str, tuple[_Coordinate, _Coordinate, _Coordinate]] = {}


def _plain(name: str) -> tuple[str, ...]:
    words = words_of(name)
    return words[1:] if words[:1] == ("the",) else words


class NamingLocator(ObjectLocator):
    """A thing's name lasts as long as the server does, and a spot's is stored. What reads spots blocks."""

    def __init__(self, files: OperatorFiles) -> None:
        self._files = files
        self._names: dict[int, str] = {}
        self._hollow: dict[int, bool] = {}

    def named(self, thing: Thing) -> Thing:
        """With what has been said about it. What it was called before still finds it."""
        hollow = self._hollow.get(thing.number, thing.hollow) and not thing.flat
        words = dict.fromkeys((*thing.words, *words_of(thing.name), "thing", str(thing.number)))
        return replace(thing, name=self._names.get(thing.number, thing.name), words=tuple(words), hollow=hollow)

    async def survey(self) -> Sequence[Target]:
        return [*self.known(), *await self.stored_spots()]

    async def stored_spots(self) -> list[Target]:
        return (await to_thread.run_sync(self.readable_spots, abandon_on_cancel=True))[0]

    def choose(self, name: str, seen: Sequence[Target]) -> Target:
        own = any(words_of(thing.name) == words_of(name) for thing in seen)
        return (None if own else self.spot_called(name)) or self.choose_thing(name, seen)

    def spot_called(self, name: str) -> Target | None:
        return next((spot for spot in self.readable_spots()[0] if _plain(spot.name) == _plain(name)), None)

    def choose_thing(self, name: str, seen: Sequence[Target]) -> Target:
        return super().choose(name, seen)

    def spots(self) -> list[Target]:
        return [_spot(name, point) for name, point in self._store.read().spots.items()]

    def readable_spots(self) -> tuple[list[Target], str]:
        """A damaged file must not stop things being found, so it gives no spots, and the reason."""
        try:
            return self.spots(), ""
        except QuackdError as error:
            return [], f"named spots cannot be read: {error}"

    def name_thing(self, thing: Thing, name: str | None, hollow: bool | None) -> None:
        """A name that another thing was given moves to this one. An empty name takes this one's away."""
        if hollow and (thing.flat or thing.shape in ("sphere", "lying cylinder")):
            raise Refused(f"{thing.name} is seen as a {thing.shape}, which cannot be open at the top")
        if name:
            others = [it for it in self.last_seen() if isinstance(it, Thing) and it.number != thing.number]
            self._require_free(name, [*self.spots(), *(it for it in others if it.number not in self._names)])
        if name is not None:
            kept = {n: old for n, old in self._names.items() if n != thing.number and _plain(old) != _plain(name)}
            self._names = kept | ({thing.number: name} if name else {})
        if hollow is not None:
            self._hollow = self._hollow | {thing.number: hollow}

    def name_spot(self, point: Vector, name: str, replacing: str = "") -> Target:
        """A name that another spot has moves to this one. An empty name only forgets `replacing`."""
        if name:
            self._require_free(name, self.last_seen())
        with self._store.update() as saved:
            gone = _plain(name), _plain(replacing)
            saved.spots = {old: at for old, at in saved.spots.items() if _plain(old) not in gone}
            if name and len(saved.spots) >= MOST_SPOTS:
                raise Refused(f"{MOST_SPOTS} spots have names, which is the most; forget one with forget=true")
            if name:
                saved.spots[name] = point
        self._names = {number: old for number, old in self._names.items() if _plain(old) != _plain(name)}
        return _spot(name, point)

    @property
    def _store(self) -> Store[SavedSpots]:
        return Store(f"spots-{self._files.key}", SavedSpots)

    @staticmethod
    def _require_free(name: str, others: Sequence[Target]) -> None:
        words = _plain(name)
        numbered = len(words) == 2 and words[0] in ("thing", "marker") and words[1].isdigit()
        if numbered or "".join(words).isdigit() or words in ((), (TABLE,), ("object",), ("thing",)):
            raise Refused(f"'{name}' has a meaning already; choose another name")
        if taken := next((other for other in others if _plain(other.name) == words), None):
            raise Refused(f"'{taken.name}' already names a {'spot' if taken.source == SPOT_SOURCE else 'thing'}")


def _spot(name: str, point: Vector) -> Target:
    return Target(name, Box(upright(point), (_SPOT_HALF_M, _SPOT_HALF_M, 0)), SPOT_SOURCE, "pad")
