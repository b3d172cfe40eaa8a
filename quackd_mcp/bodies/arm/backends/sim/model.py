"""The arm and its scene as MuJoCo XML, made of boxes, so that it needs no mesh, no download and no GL."""

from collections.abc import Iterable, Sequence

from quackd_mcp.bodies.arm.backends.sim.scene import COLOURS, Thing
from quackd_mcp.bodies.arm.control.servos import GRIPPER, JOINTS, MODEL_TRAVEL
from quackd_mcp.bodies.arm.models.geometry import BASE, LINKS, Box, Frame, turned

STEP_S = 0.002
CAMERA = "front"
TABLE_RGB, ARM_RGB = (0.62, 0.6, 0.57), (0.85, 0.85, 0.87)

# The maker's gain and stall torque for the arm. The jaw is as soft as a real servo at LeRobot's settings, so that the
# controller's small squeeze gives a grip of a few newtons.
_ARM_SERVO = 'kp="998" kv="2.7" forcerange="-2.94 2.94"'
_JAW_SERVO = 'kp="15" forcerange="-1.47 1.47"'
_STOPS_DEG = [(low - 2, high + 2) for low, high in (*MODEL_TRAVEL[:GRIPPER], (-10, 100))]


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.7g}" for value in values)


def placement(frame: Frame) -> str:
    return f'pos="{_numbers(frame.origin)}" xyaxes="{_numbers(frame.x + frame.y)}"'


def box_geom(box: Box, attributes: str) -> str:
    return f'<geom type="box" {placement(box.frame)} size="{_numbers(box.half)}" {attributes}/>'


def arm_bodies(contents: Sequence[str]) -> str:
    """The chain of links, each a body with its joint and its share of `contents`."""
    opened = (
        f'<body {placement(turned(link.origin, link.axis, link.skew))}><joint name="{joint}" '
        f'axis="{_numbers(link.axis)}" range="{_numbers(stops)}" damping="0.6" frictionloss="0.052" armature="0.028"/>'
        f'<inertial pos="{_numbers(link.mass_centre)}" mass="{link.mass_kg}" diaginertia="5e-5 5e-5 5e-5"/>{inside}'
        for link, joint, stops, inside in zip(LINKS, JOINTS, _STOPS_DEG, contents, strict=True)
    )
    return "".join(opened) + "</body>" * len(LINKS)


def _thing(thing: Thing) -> str:
    looks, (x, _, z) = f'rgba="{_numbers(COLOURS[thing.colour])} 1"', thing.box.half
    if thing.shape == "pad":
        return box_geom(thing.box, f'{looks} contype="0" conaffinity="0"')
    size = _numbers((x, z) if thing.shape == "cylinder" else thing.box.half)
    geom = f'<geom type="{thing.shape}" size="{size}" mass="{thing.mass_kg}" {looks}/>'
    return f"<body {placement(thing.box.frame)}><freejoint/>{geom}</body>"


def world_xml(things: Sequence[Thing]) -> str:
    """The arm's six angles come first in `qpos`, then seven numbers for each thing that is not a pad."""
    base, *links = (
        "".join(box_geom(box, 'class="arm"') for box in boxes) for boxes in (BASE, *(link.boxes for link in LINKS))
    )
    servos = (
        f'<position joint="{joint}" {_JAW_SERVO if index == GRIPPER else _ARM_SERVO}/>'
        for index, joint in enumerate(JOINTS)
    )
    # Elliptic cones with a high impratio keep a gripped object from sliding out, and the no-slip pass from creeping.
    # Links pass through each other here: their boxes are larger than the parts, and the path check keeps them apart.
    return f"""
    <mujoco model="so101">
      <option timestep="{STEP_S}" integrator="implicitfast" cone="elliptic" impratio="10" noslip_iterations="2"/>
      <size memory="16M"/>
      <default>
        <geom solref="0.01 1" condim="4" friction="0.6"/>
        <default class="arm"><geom conaffinity="0" friction="1" rgba="{_numbers(ARM_RGB)} 1"/></default>
      </default>
      <worldbody>
        <light directional="true" pos="0 0 2" dir="-0.3 0.2 -1" castshadow="false"/>
        <camera name="{CAMERA}" pos="0.6 0 0.5" xyaxes="0 1 0 -0.72 0 0.69" fovy="50"/>
        <geom name="table" type="plane" size="1 1 0.1" rgba="{_numbers(TABLE_RGB)} 1"/>
        {base}{arm_bodies(links)}{"".join(map(_thing, things))}
      </worldbody>
      <actuator>{"".join(servos)}</actuator>
    </mujoco>"""
