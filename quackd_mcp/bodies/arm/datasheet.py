"""What a model is told about the SO-101."""

from quackd_mcp.contract.datasheet import Datasheet, Figure

GUIDE = (
    "An SO-101 arm fixed to a table. Joints are in degrees; at all zeros the upper arm is upright and the forearm "
    "points forward, level. Positive shoulder_pan turns right, positive shoulder_lift leans forward, and positive "
    "elbow_flex and wrist_flex bend down. The gripper runs from 0 (shut) to 100 (open) and stops at contact. "
    "It rests folded near shoulder_lift -90, elbow_flex 90. A first move that lifts it clear: "
    'move_joints(positions={"shoulder_lift": -30, "elbow_flex": 20}).'
)


def datasheet() -> Datasheet:
    return Datasheet(
        dof=Figure(value=6, confidence="official", source="LeRobot's SO-101 documentation"),
        payload_kg=Figure(value=0.5, source="a vendor's listing", note="much less at full reach"),
        reach_m=Figure(value=0.4, source="the links of the maker's model"),
        height_m=Figure(value=0.53, source="a vendor's listing"),
        manipulator="gripper",
        arms=1,
        mobility="none",
        tethered=True,
        cannot=["leave its base", "use two hands", "measure grip force, or feel a thing under 5 mm thick"],
        not_rated=["liquids, blades or hot things", "contact with people or animals"],
    )
