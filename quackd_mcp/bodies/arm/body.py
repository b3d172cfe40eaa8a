"""The SO-101 as a `Body`. This file only puts the parts together."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from quackd_mcp.bodies.arm import datasheet
from quackd_mcp.bodies.arm.backends.factory import HARDWARE, make_servos
from quackd_mcp.bodies.arm.backends.sim.finder import SceneFinder
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.commands.gripper_calibration import gripper_commands
from quackd_mcp.bodies.arm.commands.teaching import Teaching
from quackd_mcp.bodies.arm.control import state
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.parking import Parking
from quackd_mcp.bodies.arm.control.servos import ServoFault, Servos
from quackd_mcp.bodies.arm.perception.mosaic import picture
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Finder
from quackd_mcp.bodies.arm.policy.verbs import PolicyVerbs
from quackd_mcp.bodies.arm.verbs import reaching
from quackd_mcp.bodies.arm.verbs.joints import joint_verbs
from quackd_mcp.bodies.arm.verbs.pick_place import PickAndPlace
from quackd_mcp.bodies.arm.verbs.playback import Playback
from quackd_mcp.bodies.arm.vision import Vision
from quackd_mcp.bodies.camera import Sketch
from quackd_mcp.bodies.seam import Body, Call, Command, Outcome, Picture, Reading, Setup, Verb
from quackd_mcp.contract.verbs import VerbClass


class ArmBody(Body):
    guide = f"{datasheet.GUIDE} {reaching.GUIDE}"

    def __init__(self, setup: Setup, servos: Servos, finder: Finder | None = None) -> None:
        super().__init__(setup)
        self.hardware = setup.backend == HARDWARE
        self.datasheet = datasheet.datasheet()
        self.arm = Arm(servos, setup)
        self.care = Parking(self.arm, self.hardware)
        finder = finder or (SceneFinder(servos) if isinstance(servos, SimServos) else Finder())
        self.space = PlanningScene(self.arm, self.care, self.hardware, finder)
        self.hands = PickAndPlace(self.space)
        self.sight = Vision(self.space, self.hands, setup.options)
        self.has_camera = bool(self.sight.cameras)
        given = setup.options.policy
        self.policy = None if given is None else PolicyVerbs(self.arm, given, self.sight.cameras, self.now)
        verbs = [*joint_verbs(self.space), *reaching.Reaching(self.space).verbs(), *Playback(self.space).verbs()]
        verbs += self.hands.verbs()
        # A policy's pick takes the place of the scripted one.
        verbs += [*self.sight.verbs(self), *(self.policy.verbs if self.policy else ())]
        self.verbs = list({verb.name: self._bound_verb(verb) for verb in verbs}.values())
        commands = self.care.commands | self.sight.commands | Teaching(self.space).commands | gripper_commands(self.arm)
        self.commands = {name: self._bound_command(command) for name, command in commands.items()}

    async def run(self) -> None:
        # A port opens only on first use, because a chat host may start two copies of the server.
        if not self.hardware:
            with suppress(ServoFault):
                await self.arm.look()
        await self.space.load()
        await self.sight.load()
        if self.policy:
            await self.policy.load()

    async def read(self) -> Reading:
        await self.arm.files.try_refresh()
        read, now = await state.read(self.arm), self.arm.snapshot
        return self.space.described(read, now) if now and not read.fault else read

    def halt(self) -> None:
        self.arm.halt()

    async def settle(self) -> Outcome:
        return await state.stillness(self.arm)

    async def finish(self) -> str | None:
        async with self.arm.files.pinned():
            return await self.care.finish()

    def at_rest(self) -> bool:
        return self.care.at_rest()

    @property
    def overheated(self) -> bool:
        return self.arm.overheated

    @property
    def identity(self) -> str:
        return self.arm.key

    async def close(self) -> str | None:
        if self.policy:
            self.policy.process.close()
        said = await self.care.close()
        await self.sight.close()
        return said

    def now(self) -> float:
        return self.arm.now_s if self.arm.servos.virtual_time else monotonic()

    async def picture(self) -> Picture:
        return await (picture(self.sight.cameras) if self.has_camera else super().picture())

    async def drawing(self) -> bytes | None:
        return await self.sight.drawing()

    def sketch(self) -> Sketch:
        return self.sight.sketch()

    def film(self, on_tick: Callable[[], None]) -> None:
        self.arm.servos.virtual_time = True
        self.arm.on_tick(on_tick)

    def _bound_verb(self, verb: Verb[Any]) -> Verb[Any]:
        """The verb, running from start to end under one version of what the operator has saved."""

        async def run(args: Any, call: Call) -> Outcome:
            async with self.arm.files.pinned():
                if verb.kind is not VerbClass.READ:
                    self.arm.files.require_fit_to_move()
                return await verb.run(args, call)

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
