"""The arm's MJCF file with a table, a camera and the scene's objects added. It needs no mesh and no GL."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from quackd_mcp.bodies.arm.backends.sim.scene import COLOURS, SimObject
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import JOINTS
from quackd_mcp.bodies.arm.planning.targets import shell
from quackd_mcp.common.geometry import Box, Frame, Z

STEP_S = 0.002
CAMERA, CAMERA_EYE, CAMERA_AHEAD, CAMERA_FOV_DEG = "front", (0.6, 0.0, 0.5), (-0.69, 0.0, -0.72), 50
# MuJoCo's contacts are as soft as the things are light: by default the jaws would sink 5 mm into a pen.
_HARD = f'solimp="0.99 0.998 0.001" solref="{2 * STEP_S} 1" solmix="100"'
# Without rolling friction a ball or a pen would never stop.
_ROLLING = 'condim="6" friction="0.6 0.005 0.0003"'


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.7g}" for value in values)


def _placement(frame: Frame) -> str:
    return f'pos="{_numbers(frame.origin)}" xyaxes="{_numbers(frame.x + frame.y)}"'


def _thing(thing: SimObject) -> str:
    (frame, half), looks = thing.box, f'class="object" rgba="{_numbers(COLOURS[thing.colour])} 1"'
    if thing.shape == "pad":
        return f'<geom type="box" {_placement(frame)} size="{_numbers(half)}" {looks} contype="0" conaffinity="0"/>'
    own = Box(Frame(), half)
    if thing.shape == "sphere":
        shapes = [f'type="sphere" size="{half[0]}" {_ROLLING}']
    elif thing.shape == "cylinder":
        along, radius, length = replace(thing, box=own).cylinder
        # MuJoCo grips a thin cylinder badly, and a capsule, whose contacts are exact, well.
        thin = along.z != Z and length > 3 * radius
        size = (
            f'type="capsule" size="{radius} {length - radius}"' if thin else f'type="cylinder" size="{radius} {length}"'
        )
        shapes = [f"{size} {_placement(along)} {'' if along.z == Z else _ROLLING}"]
    else:
        pieces = shell(own, thing.shape == "cup") if thing.hollow else [own]
        shapes = [f'type="box" {_placement(piece.frame)} size="{_numbers(piece.half)}"' for piece in pieces]
        if thing.shape == "cup":
            shapes[0] = f'type="cylinder" {_placement(pieces[0].frame)} size="{_numbers(pieces[0].half[1:])}"'
    geoms = "".join(f'<geom {shape} mass="{thing.mass_kg / len(shapes)}" {_HARD} {looks}/>' for shape in shapes)
    return f"<body {_placement(frame)}><freejoint/>{geoms}</body>"


def world_xml(model: ArmModel, things: Sequence[SimObject]) -> str:
    """The arm's angles come first in `qpos`, then seven numbers for each thing that is not a pad."""
    # Elliptic cones with a high impratio keep a gripped object from sliding out, and the no-slip pass from creeping.
    return f"""{model.mjcf.rpartition("</mujoco>")[0]}
      <option timestep="{STEP_S}" integrator="implicitfast" cone="elliptic" impratio="10" noslip_iterations="2"/>
      <size memory="16M"/>
      <default><default class="object"><geom solref="0.01 1" condim="4" friction="0.6"/></default></default>
      <actuator>{"".join(f'<position joint="{name}" forcerange="-1 1"/>' for name in JOINTS)}</actuator>
      <worldbody>
        <light directional="true" pos="0 0 2" dir="-0.3 0.2 -1" castshadow="false"/>
        <camera name="{CAMERA}" pos="{_numbers(CAMERA_EYE)}" fovy="{CAMERA_FOV_DEG}"
          xyaxes="0 1 0 {CAMERA_AHEAD[2]} 0 {-CAMERA_AHEAD[0]}"/>
        <geom name="table" class="object" type="plane" size="1 1 0.1" rgba="0.62 0.6 0.57 1"/>
        {"".join(map(_thing, things))}
      </worldbody>
    </mujoco>"""
