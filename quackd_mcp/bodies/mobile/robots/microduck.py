"""Pollen Robotics' Microduck."""

from functools import partial

from quackd_mcp.bodies.mobile.base import Twist
from quackd_mcp.bodies.mobile.body import build
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.real.robotd import EXAMPLE, Microduck
from quackd_mcp.bodies.mobile.verbs.head import gaze_verb, voice_verbs
from quackd_mcp.bodies.mobile.verbs.legs import duck_verbs
from quackd_mcp.contract.datasheet import Datasheet, Figure

KIND = MobileRobotSpec(
    guide="A Microduck: a small biped with a beak and a head that turns. It must be standing to walk, kick or grab.",
    datasheet=Datasheet(
        mass_kg=Figure(value=0.8),
        height_m=Figure(value=0.25),
        dof=Figure(value=15, confidence="official", source="robotd's list of joints"),
        manipulator="beak",
        arms=0,
        mobility="legged",
        tethered=False,
        terrain="indoor_flat",
        cannot=["climb steps", "speak words", "carry more than fits in its beak"],
    ),
    limits=Twist(0.3, 0.2, 1.0),
    verbs=lambda base: [*duck_verbs(base), gaze_verb(base, 90), *voice_verbs(base)],
    real=Microduck,
    example_address=EXAMPLE,
    radius_m=0.08,
    height_m=0.25,
    colour=(1.0, 0.82, 0.2),
    head=True,
    battery=True,
)
make = partial(build, KIND)
