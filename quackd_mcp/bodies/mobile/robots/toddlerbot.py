"""ToddlerBot, as built with grippers."""

from functools import partial

from quackd_mcp.bodies.mobile.base import Twist
from quackd_mcp.bodies.mobile.body import build
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.verbs.arms import gripper_verb
from quackd_mcp.bodies.mobile.verbs.head import look_verb
from quackd_mcp.bodies.mobile.verbs.legs import humanoid_verbs
from quackd_mcp.contract.datasheet import Datasheet, Figure

KIND = MobileRobotSpec(
    guide="A ToddlerBot: a small humanoid with a head that turns. Its arms move only in a few set motions.",
    datasheet=Datasheet(
        mass_kg=Figure(value=3.4),
        height_m=Figure(value=0.56),
        dof=Figure(value=30),
        payload_kg=Figure(value=1.484, note="with both arms"),
        endurance_min=Figure(value=19),
        manipulator="arms",
        arms=2,
        mobility="legged",
        tethered=False,
        terrain="indoor_flat",
        cannot=["get up from a fall", "climb steps", "speak"],
    ),
    limits=Twist(0.2, 0.1, 1.0),
    verbs=lambda base: [*humanoid_verbs(base), look_verb(base), gripper_verb(base, "{}_gripper", "grip")],
    radius_m=0.12,
    height_m=0.56,
    colour=(0.85, 0.3, 0.35),
    joints={"left_gripper": 100, "right_gripper": 100},
    head=True,
)
make = partial(build, KIND)
