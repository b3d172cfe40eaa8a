"""The planar world as solids: through the robot's camera, and from above."""

import math
from cmath import rect
from collections.abc import Iterator

from PIL.Image import Image

from quackd_mcp.bodies.mobile.base import LIFT
from quackd_mcp.bodies.mobile.sim.world import EYE_M, HALF_ROOM_M, HALF_VIEW, RADII_M, PlanarWorld
from quackd_mcp.common.geometry import Vector, upright
from quackd_mcp.rendering.camera_model import CameraModel
from quackd_mcp.rendering.drawing import Solid, ball, box, cylinder, draw

_ORANGE, _GREEN, _BLUE, _SKIN = (1.0, 0.45, 0.05), (0.3, 0.65, 0.4), (0.25, 0.45, 0.8), (0.9, 0.75, 0.62)
_WALL, _DARK = (0.75, 0.76, 0.8), (0.2, 0.21, 0.24)
_ABOVE = CameraModel.looking_at((0, -3.6, 4.3), (0, -0.05, 0), fov_deg=47)
_GRID_M = HALF_ROOM_M / 10
_SQUAT = {"sitting": 0.6, "kneeling": 0.7, "fallen": 0.25}


def camera(world: PlanarWorld) -> Image:
    ahead = world.at + rect(1, world.pose.heading + math.radians(world.head.yaw))
    pitch = -80 if world.posture == "fallen" else world.head.pitch
    eye = CameraModel.looking_at(
        _above(world.at, EYE_M), _above(ahead, EYE_M + math.tan(math.radians(pitch))), 2 * HALF_VIEW.pitch
    )
    return draw(list(_room(world)), eye, _GRID_M)


def overview(world: PlanarWorld) -> Image:
    return draw([*_room(world), *_robot(world)], _ABOVE, _GRID_M)


def _above(point: complex, height: float) -> Vector:
    return point.real, point.imag, height


def _room(world: PlanarWorld) -> Iterator[Solid]:
    for yaw in (quarter * math.pi / 2 for quarter in range(4)):
        yield box(upright(_above(rect(HALF_ROOM_M + 0.02, yaw), 0.08), yaw), (0.02, HALF_ROOM_M + 0.04, 0.08), _WALL)
    things, half = world.things, RADII_M["box"] / math.sqrt(2)
    yield ball(_above(things["ball"], RADII_M["ball"]), RADII_M["ball"], _ORANGE)
    yield box(upright(_above(things["box"], 0.12)), (half, half, 0.12), _GREEN)
    yield cylinder(upright(_above(things["person"], 0.45)), RADII_M["person"], 0.45, _BLUE)
    yield ball(_above(things["person"], 1.0), 0.11, _SKIN)


def _robot(world: PlanarWorld) -> Iterator[Solid]:
    kind, heading, radius = world.kind, world.pose.heading, world.kind.radius_m
    height = kind.height_m * _SQUAT.get(world.posture, 1)

    def part(offset: complex, z: float, half: Vector, colour: Vector, yaw: float = heading) -> Solid:
        return box(upright(_above(world.at + offset * rect(1, yaw), z), yaw), half, colour)

    if kind.legged:
        gaze, head = heading + math.radians(world.head.yaw), 0.65 * radius
        for side in (1j, -1j):
            yield part(side * radius / 2, 0.15 * height, (radius / 3, radius / 5, 0.15 * height), _DARK)
        yield cylinder(upright(_above(world.at, 0.5 * height)), radius, 0.2 * height, kind.colour)
        yield ball(_above(world.at, 0.7 * height + head), head, kind.colour)
        yield part(1.2 * head, 0.7 * height + head, (head / 2, head / 2, head / 6), _DARK, gaze)
        return
    yield cylinder(upright(_above(world.at, 0.08)), radius, 0.07, kind.colour)
    yield part(0, height / 2, (radius / 5, radius / 5, height / 2), kind.colour)
    yield part(0.7 * radius, 0.16, (radius / 5, radius / 3, 0.01), _DARK)
    shoulder = 0.25 + world.joints.get(LIFT, 450) / 1000
    for side in (1j, -1j)[: kind.datasheet.arms or 0]:
        yield part(0.12 + side * radius / 3, shoulder, (0.16, 0.025, 0.025), _DARK)
