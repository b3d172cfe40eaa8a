"""Finding things by asking the simulator."""

from collections.abc import Sequence

from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.planning.targets import SHAPE_WORDS, ObjectLocator, Target
from quackd_mcp.common.geometry import Box, Frame, shifted
from quackd_mcp.common.text import clip

SOURCE = "the simulator's scene"


class SimLocator(ObjectLocator):
    def __init__(self, servos: SimServos) -> None:
        self._servos = servos
        names = (
            thing.name if thing.colour in thing.name else f"{thing.name} ({thing.colour})" for thing in servos.things
        )
        self.guide = f"On the table: {clip(', '.join(names), 600) or 'nothing'}."

    def known(self) -> Sequence[Target]:
        return [_target(thing) for thing in self._servos.physics.world.things]


def _target(thing: SimObject) -> Target:
    # A toppled thing's axes are named afresh, by a turn that keeps them right-handed.
    axes, half = thing.box.frame[1:], thing.box.half
    up = max(range(3), key=lambda axis: abs(axes[axis][2]))
    x, y = (up + 1) % 3, (up + 2) % 3
    sign = 1 if axes[up][2] > 0 else -1
    frame = Frame(thing.box.centre, axes[x], shifted((0, 0, 0), axes[y], sign), shifted((0, 0, 0), axes[up], sign))
    box, standing = Box(frame, (half[x], half[y], half[up])), thing.shape == "cylinder" and up == 2
    return Target(thing.name, box, SOURCE, standing, thing.shape == "pad", (thing.colour, *SHAPE_WORDS[thing.shape]))
