"""AlohaMini."""

from functools import partial

from quackd_mcp.bodies.mobile.base import LIFT, Twist
from quackd_mcp.bodies.mobile.body import build
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.real.hosts import EXAMPLE, AlohaMiniWire, ZmqHost
from quackd_mcp.bodies.mobile.verbs.arms import ARM, SIDES, gripper_verb, home_arms_verb, lift_verb, move_joints_verb
from quackd_mcp.contract.datasheet import Datasheet, Figure

KIND = MobileRobotSpec(
    guide=(
        "An AlohaMini: two arms on a lift, on a base that can drive in any direction. Grippers run from 0 (shut) to "
        "100 (open). Only the second model has wrist_yaw."
    ),
    datasheet=Datasheet(
        dof=Figure(value=14),
        payload_kg=Figure(value=1, note="for each arm"),
        reach_m=Figure(value=0.52),
        manipulator="gripper",
        arms=2,
        mobility="wheeled",
        tethered=False,
        terrain="indoor_flat",
        cannot=["climb steps", "sense obstacles", "speak"],
    ),
    limits=Twist(0.25, 0.2, 1.3),
    verbs=lambda base: [
        move_joints_verb(base, [*ARM, "wrist_yaw"], 1.5, "arm_{}_"),
        home_arms_verb(base),
        lift_verb(base),
        gripper_verb(base, "arm_{}_gripper"),
    ],
    real=partial(ZmqHost, AlohaMiniWire),
    example_address=EXAMPLE,
    radius_m=0.22,
    height_m=1.0,
    colour=(0.55, 0.4, 0.8),
    joints={f"arm_{side}_{joint}": 0 for side in SIDES for joint in (*ARM, "wrist_yaw")} | {LIFT: 100},
)
make = partial(build, KIND)
