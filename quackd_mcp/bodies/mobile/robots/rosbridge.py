"""Any ROS 2 base that takes a velocity and reports odometry."""

from functools import partial
from typing import Any

from quackd_mcp.bodies.mobile.base import Base, Twist
from quackd_mcp.bodies.mobile.body import build
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.real.rosbridge import EXAMPLE, IMAGE, ODOMETRY, TWIST, Rosbridge
from quackd_mcp.bodies.seam import Call, Outcome, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.common.text import clip
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.verbs import VerbClass

_SIMULATED = {"/cmd_vel": TWIST, "/odom": ODOMETRY, "/camera/compressed": IMAGE}
_MOST_TOPICS = 200


def _figures(urdf: str) -> dict[str, Any]:
    """What a URDF says of the robot's mass and joints. Nothing, if it cannot be read."""
    from xml.etree.ElementTree import ParseError, fromstring

    try:
        robot = fromstring(urdf)
        mass = sum(float(each.attrib["value"]) for each in robot.iterfind("link/inertial/mass"))
    except (ParseError, KeyError, ValueError):
        return {}
    dof = sum(joint.get("type") != "fixed" and joint.find("mimic") is None for joint in robot.iterfind("joint"))
    return {"dof": dof} | ({"mass_kg": round(mass, 3)} if 0 < mass < float("inf") else {})


def _introspect_verb(base: Base) -> Verb[Args]:
    async def introspect(args: Args, call: Call) -> Outcome:
        topics, urdf = await base.introspect() if isinstance(base, Rosbridge) else (_SIMULATED, "")
        figures = _figures(urdf)
        # The topics that a driver could use come first, so that a long list does not crowd them out.
        ranked = sorted(topics.items(), key=lambda topic: not topic[1].startswith((TWIST, ODOMETRY, IMAGE)))
        listed = clip(", ".join(f"{name} ({kind})" for name, kind in ranked), 1500)
        model = ", ".join(f"{name} {value:g}" for name, value in figures.items()) or "none could be read"
        data = {"topics": dict(ranked[:_MOST_TOPICS])} | figures
        return Outcome(True, f"URDF: {model}. {len(topics)} topics: {listed}", data)

    about = "List the robot's ROS topics, and read its mass and joints from its URDF."
    return Verb("introspect", about, Args, introspect, VerbClass.READ, timeout_s=30)


KIND = MobileRobotSpec(
    guide="A wheeled ROS 2 base. It drives forward and back, and turns, but cannot move sideways.",
    datasheet=Datasheet(
        manipulator="none",
        arms=0,
        mobility="wheeled",
        tethered=False,
        cannot=["pick anything up", "move sideways"],
        notes=["introspect reads its mass and joints from its URDF"],
    ),
    limits=Twist(0.3, 0, 1.0),
    verbs=lambda base: [_introspect_verb(base)],
    real=Rosbridge,
    example_address=EXAMPLE,
    radius_m=0.15,
    height_m=0.3,
    colour=(0.45, 0.5, 0.6),
)
make = partial(build, KIND)
