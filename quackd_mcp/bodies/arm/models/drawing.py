"""A picture of the arm, without GL. Slow to import."""

from collections.abc import Iterable

from PIL.Image import Image

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import ELBOW, HAND, LIFT, Angles
from quackd_mcp.common.geometry import Frame, X, Y, Z
from quackd_mcp.rendering.camera_model import CameraModel
from quackd_mcp.rendering.drawing import Solid, box, cylinder, draw

ONLOOKER = CameraModel.looking_at(eye=(0.47, -0.7, 0.42), towards=(0.14, -0.01, 0.125), fov_deg=32)

# Greys, so that no colour word in a task can mean the arm.
_PALE, _DARK = (0.66, 0.73, 0.82), (0.26, 0.3, 0.37)


def sketch(model: ArmModel, angles: Angles, others: Iterable[Solid], camera: CameraModel = ONLOOKER) -> Image:
    solids = [box(*part, _DARK) for part in model.base]
    for joint, (link, frame) in enumerate(zip(model.links, model.link_frames(angles), strict=True)):
        solids += [box(*part.seen_from(frame), _PALE if joint in (LIFT, ELBOW, HAND) else _DARK) for part in link.boxes]
        solids += [cylinder(frame.then(Frame(axle.centre, Z, X, Y)), *axle.half[:2], _DARK) for axle in link.axles]
    return draw([*solids, *others], camera)
