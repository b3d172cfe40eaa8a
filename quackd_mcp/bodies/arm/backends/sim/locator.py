"""Finding things by asking the simulator."""

import math
from collections.abc import Sequence

from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.control.operator_data import OperatorFiles
from quackd_mcp.bodies.arm.perception.naming import NamingLocator, Thing
from quackd_mcp.bodies.arm.planning.targets import SHAPE_WORDS, Target
from quackd_mcp.common.geometry import Box, Frame, Y, Z, turned, upright
from quackd_mcp.common.text import clip

SOURCE = "the simulator's scene"
_UPRIGHT = math.cos(math.pi / 4)


class SimLocator(NamingLocator):
    def __init__(self, servos: SimServos, files: OperatorFiles) -> None:
        super().__init__(files)
        self._servos = servos
        names = (
            thing.name if thing.colour in thing.name else f"{thing.name} ({thing.colour})" for thing in servos.things
        )
        self.guide = f"On the table: {clip(', '.join(names), 600) or 'nothing'}."

    def known(self) -> Sequence[Target]:
        things = enumerate(self._servos.physics.world.things, 1)
        return [self.named(Thing(**vars(_target(thing)), number=number)) for number, thing in things]


def _target(thing: SimObject) -> Target:
    (frame, half), words = thing.box, (thing.colour, *SHAPE_WORDS[thing.shape])
    if thing.shape == "sphere":
        return Target(thing.name, Box(Frame(frame.origin), half), SOURCE, "sphere", words)
    if thing.shape in ("cylinder", "cup"):
        along, radius, half_length = thing.cylinder
        if abs(along.z[2]) < _UPRIGHT:
            # How far it has rolled does not matter, so its own y is kept level.
            level = upright(frame.origin, math.atan2(along.z[1], along.z[0]))
            lying = level.then(turned((0, 0, 0), Y, -math.asin(along.z[2])))
            return Target(thing.name, Box(lying, (half_length, radius, radius)), SOURCE, "lying cylinder", words)
        box = Box(along, (radius, radius, half_length)).z_along(Z)
        return Target(thing.name, box, SOURCE, "cylinder", words, thing.hollow and along.z[2] > 0)
    hollow = thing.hollow and frame.z[2] > _UPRIGHT
    return Target(thing.name, thing.box.z_along(Z), SOURCE, "pad" if thing.shape == "pad" else "box", words, hollow)
