"""One kind of arm, read from its MJCF file without MuJoCo, so that reading the state imports nothing slow.

The base frame has x forward, y left and z up, in metres, with the table at z = 0. With every joint at zero the upper
arm points up, the forearm is level, and each link's axes are the base's, apart from a joint's `ref`.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from quackd_mcp.bodies.arm.models.joints import GRIPPER, HAND, LIFT, PAN, ROLL, Angles, Pose, Ranges
from quackd_mcp.bodies.arm.models.tuning import STS3215_TUNING, Tuning
from quackd_mcp.common.geometry import Box, Frame, Vector, dot, shifted, turned
from quackd_mcp.contract.datasheet import Datasheet

_GRAVITY = 9.81


@dataclass(frozen=True)
class Link:
    name: str
    origin: Vector
    """Where its joint is, in the link before it."""
    axis: Vector
    skew: float
    """Radians that are added to the joint's angle."""
    boxes: list[Box]
    axles: list[Box]
    """The bounds of cylinders along y, which are only drawn."""
    mass_kg: float
    centre_of_mass: Vector


@dataclass(eq=False)
class ArmModel:
    name: str
    """What `--arm-model` calls it, and the name of its file."""
    title: str
    datasheet: Datasheet
    folded: Pose
    """Where a simulated arm starts."""
    tuning: Tuning = STS3215_TUNING
    home_deg: Pose = (0.0, -30.0, 20.0, 60.0, 0.0)
    """The hand is well above the table here, looking down at its middle."""
    grasp_widths_m: tuple[float, float] = (0.01, 0.06)
    finger_overhang_m: float = 0.0085
    """How far the fingers can stick out beyond the tool point."""
    top_down_reach_m: tuple[float, float] = (0.14, 0.25)
    """The distances from the pan axis at which the gripper can come straight down."""
    calibration_spots_cm: tuple[tuple[int, int], ...] = (
        (23, 0), (27, 7), (20, 17), (14, 10), (18, 0), (14, -10), (20, -17), (27, -7)
    )  # fmt: skip
    """Where a cube is shown to the camera. Whole centimetres, so that a ruler can find them too."""

    def __post_init__(self) -> None:
        self.mjcf = Path(__file__).with_name(f"{self.name}.xml").read_text(encoding="utf-8")
        root = ElementTree.fromstring(self.mjcf)
        base, *bodies = root.iter("body")
        joints = root.findall(".//body/joint")
        self.base = _boxes(base, None)
        self.links = [_link(body, joint) for body, joint in zip(bodies, joints, strict=True)]
        *travel, (self.jaw_shut_deg, open_deg) = ((low, high) for low, high in (_numbers(j, "range") for j in joints))
        self.travel: Ranges = (*travel, (0, 100))
        self.jaw_span_deg = open_deg - self.jaw_shut_deg
        sites = {site.get("name"): site for site in root.iter("site")}
        # The tool point is on the fixed finger's inner face, 6 mm from its end. The fingertip is that end, as a ball.
        self.tool, self.fingertip, self._jaw_pad = (_vector(sites[s], "pos") for s in ("tool", "fingertip", "jaw_pad"))
        (self.fingertip_radius_m,) = _numbers(sites["fingertip"], "size")
        # For inverse kinematics. Points in the plane that the arm bends in are complex numbers: outwards, and up.
        pan, lift, elbow, wrist = (complex(*link.origin[::2]) for link in self.links[:ROLL])
        self.pan_axis_x, self.shoulder, self.upper_arm, self.forearm = pan.real, lift + 1j * pan.imag, elbow, wrist

    def link_frames(self, angles: Angles) -> list[Frame]:
        frames, frame = [], Frame()
        for link, angle in zip(self.links, angles, strict=True):
            frame = frame.then(turned(link.origin, link.axis, angle + link.skew))
            frames.append(frame)
        return frames

    def hand_frame(self, angles: Angles) -> Frame:
        return self.link_frames(angles)[HAND]

    def tool_position(self, angles: Angles) -> Vector:
        return self.hand_frame(angles).point(self.tool)

    def holding_torques(self, angles: Angles) -> tuple[list[float], list[float]]:
        """The newton metres with which each joint holds up the arm, and those for each kilogram at the tool point."""
        frames, own, per_kg = self.link_frames(angles), [], []
        tool, mass_kg, moment = frames[HAND].point(self.tool), 0.0, (0.0, 0.0, 0.0)
        for link, frame in zip(self.links[::-1], frames[::-1], strict=True):
            mass_kg, moment = mass_kg + link.mass_kg, shifted(moment, frame.point(link.centre_of_mass), link.mass_kg)
            x, y, _ = frame.direction(link.axis)
            lever = (-y * _GRAVITY, x * _GRAVITY, 0.0)
            own.append(dot(shifted(moment, frame.origin, -mass_kg), lever))
            per_kg.append(dot(shifted(tool, frame.origin, -1), lever))
        return own[::-1], per_kg[::-1]

    def boxes(self, angles: Angles) -> list[Box]:
        """The whole arm, in the base frame."""
        placed = zip(self.links, self.link_frames(angles), strict=True)
        return [*self.base, *(box.seen_from(frame) for link, frame in placed for box in link.boxes)]

    def jaw_gap(self, angle: float) -> float:
        """How wide a thing fits between the fingertips."""
        jaw = self.links[GRIPPER]
        return turned(jaw.origin, jaw.axis, angle).point(self._jaw_pad)[2] - self.tool[2]

    def jaw_angle(self, gap: float) -> float:
        (along, _, across), hinge = self._jaw_pad, self.links[GRIPPER].origin
        return math.asin((gap + self.tool[2] - hinge[2]) / math.hypot(along, across)) - math.atan2(across, along)

    def from_pan_axis(self, place: Vector) -> complex:
        return complex(place[0] - self.pan_axis_x, place[1])

    def bearing_of(self, place: Vector) -> float:
        """The direction of a place from the pan axis, in radians anticlockwise from straight ahead."""
        return math.atan2(place[1], place[0] - self.pan_axis_x)

    def raised(self, angles: Angles) -> Angles:
        """The same pan, roll and jaw, with the hand as high as at home."""
        return (angles[PAN], *map(math.radians, self.home_deg[LIFT:ROLL]), *angles[ROLL:])


def _numbers(element: ElementTree.Element, attribute: str) -> list[float]:
    return [float(word) for word in element.attrib[attribute].split()]


def _vector(element: ElementTree.Element, attribute: str) -> Vector:
    numbers = _numbers(element, attribute)
    # A cylinder's size is only its radius and half its length.
    return numbers[0], numbers[1], numbers[2 % len(numbers)]


def _boxes(body: ElementTree.Element, kind: str | None) -> list[Box]:
    geoms = (geom for geom in body.findall("geom") if geom.get("class") == kind)
    return [Box(Frame(_vector(geom, "pos")), _vector(geom, "size")) for geom in geoms]


def _link(body: ElementTree.Element, joint: ElementTree.Element) -> Link:
    name, skew = body.attrib["name"], -math.radians(float(joint.get("ref", 0)))
    (inertial,) = body.findall("inertial")
    mass = float(inertial.attrib["mass"]), _vector(inertial, "pos")
    parts = _boxes(body, None), _boxes(body, "axle")
    return Link(name, _vector(body, "pos"), _vector(joint, "axis"), skew, *parts, *mass)
