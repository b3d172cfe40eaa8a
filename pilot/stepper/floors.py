"""`--decision-floor CLASS=VALUE`, which can only make the stepper more careful."""

import math
from collections.abc import Iterable

from pilot.stepper.gates import FLOORS, Floors
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.text import clip
from quackd_mcp.contract.verbs import VerbClass


def parse_floors(given: Iterable[str], source: str = "--decision-floor") -> Floors:
    """The floors that are named. Each item may hold several, between commas. Of two for one class, the higher holds."""
    floors: dict[VerbClass, float] = {}
    classes = {kind.value: kind for kind in FLOORS}
    for item in filter(None, (part.strip() for text in given for part in text.split(","))):
        name, equals, value = (part.strip().lower() for part in item.partition("="))
        what = f"{source} '{clip(item, 40)}'"
        if not equals:
            raise UsageError(f"{what} must be CLASS=VALUE, such as intent=0.95")
        if (kind := classes.get(name)) is None:
            raise UsageError(f"{what} names no class of verb that the stepper takes; {near_miss(name, classes)}")
        try:
            floor = float(value)
        except ValueError:
            floor = math.nan
        if not FLOORS[kind] <= floor <= 1:
            raise UsageError(f"{what} can only raise the floor, so it takes a number from {FLOORS[kind]} to 1")
        floors[kind] = max(floor, floors.get(kind, 0))
    return floors
