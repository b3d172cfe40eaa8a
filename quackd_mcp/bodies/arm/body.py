"""The arm as a `Body`. This file only puts the parts together."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from anyio import to_thread

from quackd_mcp.bodies.arm.backends.factory import HARDWARE, make_servos
from quackd_mcp.bodies.arm.backends.sim.camera import SimCamera, exact_calibration
from quackd_mcp.bodies.arm.backends.sim.locator import SimLocator
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.commands.camera_calibration import CameraCalibrationCommands
from quackd_mcp.bodies.arm.commands.servos import servo_commands
from quackd_mcp.bodies.arm.commands.teaching import Teaching
from quackd_mcp.bodies.arm.control import state
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.operator_data import OperatorFiles
from quackd_mcp.bodies.arm.control.parking import Parking
from quackd_mcp.bodies.arm.control.servos import ServoFault, Servos
from quackd_mcp.bodies.arm.perception.locator import CameraLocator, NumberedCamera
from quackd_mcp.bodies.arm.perception.naming import NamingLocator
from quackd_mcp.bodies.arm.planning.contact import ContactRules
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import ObjectLocator
from quackd_mcp.bodies.arm.policy.verbs import PolicyVerbs
from quackd_mcp.bodies.arm.verbs.disturbance import naming_disturbed
from quackd_mcp.bodies.arm.verbs.guide import guide
from quackd_mcp.bodies.arm.verbs.joints import joint_verbs
from quackd_mcp.bodies.arm.verbs.locate import Locating
from quackd_mcp.bodies.arm.verbs.pick_place import PickAndPlace
from quackd_mcp.bodies.arm.verbs.playback import Playback
from quackd_mcp.bodies.arm.verbs.pushing import Pushing
from quackd_mcp.bodies.arm.verbs.reaching import Reaching
from quackd_mcp.bodies.camera import Camera, Sketch, drawn, observe_verb
from quackd_mcp.bodies.seam import Body, Call, Command, Outcome, Picture, Reading, Setup, Verb
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.bodies.webcam.mosaic import picture
from quackd_mcp.bodies.webcam.sources import sources
from quackd_mcp.contract.verbs import VerbClass

if TYPE_CHECKING:
    from PIL.Image import Image

# A real arm's readings flicker by less than this many degrees, which is not worth drawing again.
_FLICKER_DEG = 0.2


class ArmBody(Body):
    def __init__(
        self,
        setup: Setup,
        servos: Servos,
        make_locator: Callable[[Arm, PlanningScene, Camera], ObjectLocator] | None = None,
    ) -> None:
        """Things are found by asking the simulator, or else with the first camera. `make_locator` overrides both."""
        super().__init__(setup)
        self.hardware = setup.backend == HARDWARE
        self.datasheet = servos.model.datasheet
        self._sim = servos if isinstance(servos, SimServos) else None
        self._drawn: tuple[object, bytes] | None = None

        webcams: list[Camera] = [Webcam(source) for source in sources(setup.options)]
        make_locator = make_locator or (CameraLocator if setup.options.camera_only else None)
        exact = exact_calibration() if setup.options.camera_only and not webcams else None
        files = OperatorFiles(setup.name, servos, exact)
        locator = SimLocator(self._sim, files) if self._sim and not make_locator else ObjectLocator()
        self.scene = scene = PlanningScene(servos.model, files, self.hardware)
        self.arm = arm = Arm(servos, setup, files, scene.check_path)
        self.parking = Parking(arm, self.hardware, partial(scene.plan_route, arm))
        self.cameras = webcams or ([SimCamera(arm, self._sim)] if self._sim else [])
        self.has_camera = bool(self.cameras)
        if self.cameras and (make_locator or not self._sim):
            locator = (make_locator or CameraLocator)(arm, scene, self.cameras[0])
        self.locator = scene.locator = locator
        given = setup.options.policy
        self.policy = None if given is None else PolicyVerbs(arm, given, self.cameras, self.now)

        verbs = [*joint_verbs(arm, scene), *Reaching(arm, scene).verbs(), *Playback(arm, scene).verbs()]
        verbs += PickAndPlace(arm, scene, locator).verbs()
        # A push takes a thing by name, and the base locator finds none.
        if type(locator) is not ObjectLocator:
            verbs += Pushing(arm, scene, locator).verbs()
        commands = servo_commands(arm, self.parking, self.hardware) | Teaching(arm, scene).commands
        if self.cameras:
            verbs.append(observe_verb(self))
            if isinstance(locator, NamingLocator):
                verbs.append(Locating(arm, scene, locator, self.cameras[0]).verb())
            commands |= CameraCalibrationCommands(arm, scene, locator, self.cameras[0]).commands
        # A policy's pick takes the place of the scripted one.
        verbs += self.policy.verbs if self.policy else ()
        self.verbs = list({verb.name: self._bound_verb(verb) for verb in verbs}.values())
        self.guide = self.guide_for([verb.name for verb in self.verbs])
        self.commands = {name: self._bound_command(command) for name, command in commands.items()}

    def guide_for(self, offered: Collection[str]) -> str:
        return guide(self.arm.model, offered)

    async def run(self) -> None:
        # A port opens only on first use, because a chat host may start two copies of the server.
        if not self.hardware:
            with suppress(ServoFault):
                await self.arm.read()
        await self.scene.load()
        # Importing a library holds the interpreter, so it is done now and not in the middle of a motion.
        for camera in self.cameras:
            await camera.load()
        if isinstance(self.locator, CameraLocator):
            await self.locator.load()
        if self.policy:
            await self.policy.load()

    async def read(self) -> Reading:
        await self.arm.files.try_refresh()
        read, now = await state.read(self.arm), self.arm.snapshot
        return self.scene.described(read, now) if now and not read.fault else read

    def halt(self) -> None:
        self.arm.halt()

    async def settle(self) -> Outcome:
        return await state.stillness(self.arm)

    async def finish(self) -> str | None:
        async def park() -> Outcome:
            return Outcome(True, await self.parking.finish() or "")

        async with self.arm.files.pinned():
            return (await naming_disturbed(self.arm, self.scene, park)).summary.removeprefix("; ") or None

    def at_rest(self) -> bool:
        return self.parking.at_rest()

    @property
    def overheated(self) -> bool:
        return self.arm.overheated

    @property
    def identity(self) -> str:
        return self.arm.files.key

    async def close(self) -> str | None:
        if self.policy:
            self.policy.process.close()
        said = await self.parking.close()
        for camera in self.cameras:
            await camera.close()
        return said

    def now(self) -> float:
        return self.arm.now_s if self.arm.servos.virtual_time else monotonic()

    async def picture(self) -> Picture:
        return await (picture(self.cameras) if self.has_camera else super().picture())

    async def operator_picture(self) -> Picture:
        """An arm that has not been reached yet is left alone, since another server may be about to use it."""
        if not (isinstance(self.locator, CameraLocator) and self.arm.snapshot):
            return await self.picture()
        return await picture([NumberedCamera(self.locator, self.cameras[0]), *self.cameras[1:]])

    async def named_spots(self) -> Mapping[str, Sequence[float]]:
        spots = await to_thread.run_sync(self.locator.spots) if isinstance(self.locator, NamingLocator) else ()
        return {spot.name: spot.box.centre[:2] for spot in spots}

    async def drawing(self) -> bytes | None:
        """It never connects, and draws again only when something has moved."""
        if (now := self.arm.snapshot) is None:
            return None
        shown = self._sim.physics.world if self._sim else [round(angle / _FLICKER_DEG) for angle in now.position]
        if self._drawn is None or self._drawn[0] != shown:
            self._drawn = shown, await drawn(self.sketch())
        return self._drawn[1]

    def sketch(self) -> Sketch:
        assert self.arm.snapshot, "the arm has not been read"
        angles, world = self.scene.angles(self.arm.snapshot.position), self._sim and self._sim.physics.world

        def draw() -> "Image":
            from quackd_mcp.bodies.arm.models.drawing import sketch

            return sketch(self.arm.model, angles, (thing.solid() for thing in world.things) if world else ())

        return draw

    def film(self, on_tick: Callable[[], None]) -> None:
        self.arm.servos.virtual_time = True
        self.arm.on_tick(on_tick)

    def _bound_verb(self, verb: Verb[Any]) -> Verb[Any]:
        """The verb, running from start to end under one version of what the operator has saved."""

        async def run(args: Any, call: Call) -> Outcome:
            async with self.arm.files.pinned():
                if verb.kind is VerbClass.READ:
                    return await verb.run(args, call)
                self.arm.files.require_fit_to_move()
                # Nothing tells which thing a policy is going for, so its hand may touch any.
                with self.scene.under(ContactRules(close=verb.uses_policy, by_hand=verb.uses_policy)):
                    return await naming_disturbed(self.arm, self.scene, partial(verb.run, args, call))

        return replace(verb, run=run)

    def _bound_command(self, command: Command) -> Command:
        """The same for a command that drives the arm. Any other must work whatever state the files are in."""

        async def run(arguments: Mapping[str, Any]) -> Outcome:
            if command.moves and not command.lets_go:
                async with self.arm.files.pinned():
                    return await command.run(arguments)
            await self.arm.files.try_refresh()
            return await command.run(arguments)

        return replace(command, run=run)


def make(setup: Setup) -> Body:
    return ArmBody(setup, make_servos(setup))
