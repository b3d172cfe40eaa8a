"""The simulator's camera: MuJoCo's own rendering if MUJOCO_GL asks for it and it works, else the drawing.

GL is not the default because a software GL more than doubles the server's memory, to show the same boxes.
"""

import logging
import os
from contextlib import suppress
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

from quackd_mcp.bodies.arm.backends.sim.mjcf import CAMERA, CAMERA_AHEAD, CAMERA_EYE, CAMERA_FOV_DEG
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.saved_camera import ExactCalibration
from quackd_mcp.bodies.arm.control.servos import ServoFault
from quackd_mcp.bodies.camera import Camera, Shot, painted
from quackd_mcp.common.geometry import shifted

if TYPE_CHECKING:
    from PIL.Image import Image

    from quackd_mcp.bodies.arm.backends.sim.physics import SimState
    from quackd_mcp.rendering.camera_model import CameraModel

log = logging.getLogger(__name__)

SIZE = (640, 480)
_GL = ("egl", "osmesa", "glfw", "glx", "cgl", "wgl")


def exact_calibration() -> ExactCalibration:
    from quackd_mcp.rendering.camera_model import CameraModel

    view = CameraModel.looking_at(CAMERA_EYE, shifted(CAMERA_EYE, CAMERA_AHEAD), CAMERA_FOV_DEG, SIZE)
    return ExactCalibration(camera=CAMERA, size=SIZE, matrix=view.matrix.tolist(), eye=view.eye, cube_m=0.03, miss_m=0)


class SimCamera(Camera):
    name = CAMERA

    def __init__(self, arm: Arm, servos: SimServos) -> None:
        self._arm, self._servos = arm, servos
        self.gl = os.environ.get("MUJOCO_GL", "").strip().lower() in _GL
        self._renderer: Any = None
        self._last: tuple[SimState, Image] | None = None

    @cached_property
    def view(self) -> "CameraModel":
        return exact_calibration().for_frames_of(CAMERA, SIZE)

    async def shot(self) -> Shot:
        await self._arm.read()
        return await painted(self._shot)

    async def load(self) -> None:
        with suppress(ServoFault):
            await self.shot()

    async def close(self) -> None:
        if self._renderer:
            await painted(self._renderer.close)

    def _shot(self) -> Shot:
        world, at = self._servos.physics.world, monotonic()
        if self._last is None or self._last[0] is not world:
            self._last = world, self._render(world)
        return Shot(self._last[1], monotonic() - at if world is not self._servos.physics.world else 0.0)

    def _render(self, world: "SimState") -> "Image":
        from quackd_mcp.bodies.arm.models.drawing import sketch

        if self.gl:
            try:
                return self._with_gl(world)
            except Exception as error:
                # What is raised depends on which part of GL is missing.
                log.warning("MUJOCO_GL does not work here (%s), so the camera is drawn without GL", error)
                self.gl = False
        return sketch(self._arm.model, world.angles, (thing.solid() for thing in world.things), self.view)

    def _with_gl(self, world: "SimState") -> "Image":
        import mujoco
        from PIL import Image

        model = self._servos.physics.model
        if self._renderer is None:
            self._renderer, self._data = mujoco.Renderer(model, SIZE[1], SIZE[0], max_geom=200), mujoco.MjData(model)
        self._data.qpos[:] = world.qpos
        mujoco.mj_kinematics(model, self._data)
        mujoco.mj_comPos(model, self._data)
        mujoco.mj_camlight(model, self._data)
        self._renderer.update_scene(self._data, CAMERA)
        return Image.fromarray(self._renderer.render())
