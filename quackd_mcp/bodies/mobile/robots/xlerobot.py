"""XLeRobot."""

from functools import partial

from quackd_mcp.bodies.mobile.base import Twist
from quackd_mcp.bodies.mobile.body import build
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.real.hosts import EXAMPLE, XLeRobotWire, ZmqHost
from quackd_mcp.bodies.mobile.verbs.arms import ARM, SIDES, gripper_verb, move_joints_verb
from quackd_mcp.contract.datasheet import Band, Datasheet, Figure

_JOINTS = [f"{side}_arm_{joint}" for side in SIDES for joint in ARM]

KIND = MobileRobotSpec(
    guide="An XLeRobot: two arms on a cart that can drive in any direction. Grippers run from 0 (shut) to 100 (open).",
    datasheet=Datasheet(
        mass_kg=Figure(value=12),
        dof=Figure(value=17, confidence="official", source="the motors in the maker's driver"),
        payload_kg=Figure(value=1, note="for each arm"),
        reach_m=Figure(value=0.4),
        endurance_min=Figure(value=600),
        workspace_height_m=Band(low=0.5, high=1.25),
        manipulator="gripper",
        arms=2,
        mobility="wheeled",
        tethered=False,
        terrain="indoor_flat",
        cannot=["reach the floor", "climb steps", "sense obstacles", "speak"],
    ),
    limits=Twist(0.3, 0.2, 1.5),
    verbs=lambda base: [move_joints_verb(base, _JOINTS, 1), gripper_verb(base, "{}_arm_gripper")],
    real=partial(ZmqHost, XLeRobotWire),
    example_address=EXAMPLE,
    radius_m=0.25,
    height_m=1.0,
    colour=(0.2, 0.65, 0.7),
    joints=dict.fromkeys(_JOINTS, 0),
)
make = partial(build, KIND)
