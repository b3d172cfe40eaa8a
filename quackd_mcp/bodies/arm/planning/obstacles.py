"""What the arm must keep clear of, and how a near miss is told."""

from dataclasses import dataclass

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.common.geometry import Box

TABLE, HELD = "the table", "held object"
# The least room that the check leaves. The links' boxes are a little larger than the parts, which adds to it.
LEAST_MARGIN_M = 0.002
# What is held has to come near enough to a surface to be set down on it.
HELD_NEARER_M = 0.0015
# Friction and overshoot leave a joint up to a degree from its path. Out from this reach, that needs more than the
# least margin, by this much for each metre.
SAG_FROM_M, SAG_PER_M = 0.15, 0.025


@dataclass(frozen=True)
class Obstacle:
    name: str
    box: Box
    margin_m: float = LEAST_MARGIN_M
    shape: str = "box"
    """MuJoCo's name for what fills `box`."""
    pieces: tuple[Box, ...] = ()
    """If there are any, they stand in for `box`."""
    loose: bool = False
    """True for a thing on the table, and False for a keep-out box."""
    give_m: float = 0.0
    """How much nearer a link that starts inside the margin may come on its way out."""
    rough: bool = False
    """Whether `box` is only a bound, so that it says nothing about a link that is inside it already."""
    touched_from: int | None = None
    """The first of the links that may touch it."""


@dataclass(frozen=True)
class CollisionWorld:
    model: ArmModel
    table_m: float = 0.0
    table_margin_m: float = LEAST_MARGIN_M
    obstacles: tuple[Obstacle, ...] = ()
    held: Box | None = None
    """In the frame of the hand."""
    exact: bool = True
    """False for a real arm, whose fold the model sees as a few millimetres of overlap."""
    sagging: bool = False
    """Whether the table is given more room for what is left of the arm's sag, which grows with its reach."""
    held_parts: tuple[Box, ...] = ()
    """What sticks out of `held` or rides on it, in the same frame."""


@dataclass(frozen=True)
class Collision:
    link: str
    obstacle: str
    margin_m: float
    along: float
    """How far along the path, from 0 to 1."""
    already: bool
    """Whether the two were inside the margin at the start."""
    loose: bool = False

    @property
    def brief(self) -> str:
        verb = "hit" if self.margin_m <= LEAST_MARGIN_M else f"come {self._within}"
        return f"the {self.link} would {verb} {self.obstacle}"

    @property
    def advised(self) -> str:
        return f"{self}; name it in touch if that is meant" if self.loose else str(self)

    def __str__(self) -> str:
        if self.already:
            return f"the {self.link} is already {self._within} {self.obstacle}, and this would bring it closer"
        return f"{self.brief}, {self.along:.0%} of the way there"

    @property
    def _within(self) -> str:
        return f"within {self.margin_m * 1000:g} mm of"
