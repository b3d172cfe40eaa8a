"""A robot, as data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from quackd_mcp.bodies.mobile.base import Base, Twist
from quackd_mcp.bodies.seam import Verb
from quackd_mcp.contract.datasheet import Datasheet


@dataclass(frozen=True, kw_only=True)
class MobileRobotSpec:
    guide: str
    datasheet: Datasheet
    limits: Twist
    verbs: Callable[[Any], Sequence[Verb[Any]]]
    """Its own verbs for a base, beside the driving ones and `observe`."""
    real: Callable[[str], Base] | None = None
    """Its driver, for an address. None where the maker has no network protocol."""
    example_address: str = ""

    # The rest is for the simulator.
    radius_m: float
    height_m: float
    colour: tuple[float, float, float]
    joints: Mapping[str, float] = field(default_factory=dict)
    """Where each starts."""
    head: bool = False
    battery: bool = False

    @property
    def legged(self) -> bool:
        return self.datasheet.mobility == "legged"
