"""The arm's cameras, verbs and sketch, put together."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from anyio import to_thread

from quackd_mcp.bodies.arm.backends.sim.camera import SimCamera
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.commands.camera_calibration import CameraCalibrationCommands
from quackd_mcp.bodies.arm.perception.finder import CameraFinder
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.verbs.locate import locate_verb
from quackd_mcp.bodies.arm.verbs.pick_place import PickAndPlace
from quackd_mcp.bodies.camera import Camera, Sketch, drawn, observe_verb
from quackd_mcp.bodies.seam import Body, Verb
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.bodies.webcam.sources import sources
from quackd_mcp.common.options import RobotOptions

if TYPE_CHECKING:
    from PIL.Image import Image

    from quackd_mcp.bodies.arm.perception.camera_model import CameraModel

# Degrees. A real arm's readings flicker by less than this, which is not worth drawing again.
_FLICKER = 0.2


class Vision:
    def __init__(self, space: PlanningScene, hands: PickAndPlace, options: RobotOptions) -> None:
        """Outside the simulator, a camera becomes the finder that `pick` and `place` use."""
        self._space, self._arm = space, space.arm
        self._sim = servos if isinstance(servos := space.arm.servos, SimServos) else None
        self.cameras: Sequence[Camera] = [Webcam(source) for source in sources(options)]
        if self._sim:
            self.cameras = self.cameras or [SimCamera(self._arm, self._sim)]
        elif self.cameras:
            space.finder = CameraFinder(space, self.cameras[0])
        self.commands = CameraCalibrationCommands(space, hands, self.cameras[0]).commands if self.cameras else {}
        self._drawn: tuple[object, bytes] | None = None

    def verbs(self, body: Body) -> list[Verb[Any]]:
        return [observe_verb(body), locate_verb(self._space, self._optics)] if self.cameras else []

    async def load(self) -> None:
        """Loading a library holds the interpreter, so it is done now and not in the middle of a motion."""
        for camera in self.cameras:
            await camera.load()
        if isinstance(self._space.finder, CameraFinder):
            await to_thread.run_sync(import_module, f"{__package__}.perception.tabletop", abandon_on_cancel=True)

    def sketch(self) -> Sketch:
        """The arm must have been read."""
        assert self._arm.snapshot
        angles, world = self._space.angles(self._arm.snapshot.position), self._sim and self._sim.physics.world

        def draw() -> "Image":
            from quackd_mcp.bodies.arm.drawing import sketch

            return sketch(angles, world.things if world else ())

        return draw

    async def drawing(self) -> bytes | None:
        """It never connects, and draws again only when something has moved."""
        if self._arm.snapshot is None:
            return None
        state = self._sim.physics.world if self._sim else [round(at / _FLICKER) for at in self._arm.snapshot.position]
        if self._drawn is None or self._drawn[0] != state:
            self._drawn = state, await drawn(self.sketch())
        return self._drawn[1]

    async def close(self) -> None:
        for camera in self.cameras:
            await camera.close()

    async def _optics(self) -> tuple["CameraModel", str]:
        camera = self.cameras[0]
        await to_thread.run_sync(import_module, f"{__package__}.perception.camera_model")
        if isinstance(camera, SimCamera):
            from quackd_mcp.bodies.arm.perception.camera_model import CameraModel

            return CameraModel(camera.view.matrix, camera.view.eye, camera.view.size), "the simulator's camera"
        saved = self._arm.saved.camera()
        return saved.for_frames_of(camera.name, (await camera.fresh()).size), "the camera's calibration"
