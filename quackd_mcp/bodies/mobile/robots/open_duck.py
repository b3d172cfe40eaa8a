"""The Open Duck Mini v2."""

from functools import partial

from quackd_mcp.bodies.mobile.base import Twist
from quackd_mcp.bodies.mobile.body import build
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.verbs.head import express_verb, gaze_verb, voice_verbs
from quackd_mcp.contract.datasheet import Datasheet, Figure

KIND = MobileRobotSpec(
    guide="An Open Duck Mini: a biped with two antennas and a neck that turns only a little. It cannot get up again.",
    datasheet=Datasheet(
        height_m=Figure(value=0.42),
        dof=Figure(value=14),
        manipulator="none",
        arms=0,
        mobility="legged",
        tethered=False,
        terrain="indoor_flat",
        cannot=["pick anything up", "get up from a fall", "climb steps", "speak words"],
    ),
    limits=Twist(0.15, 0.2, 1.0),
    verbs=lambda base: [gaze_verb(base, 22.918, 35.753), express_verb(base), *voice_verbs(base)],
    radius_m=0.1,
    height_m=0.42,
    colour=(0.98, 0.98, 0.95),
    head=True,
)
make = partial(build, KIND)
