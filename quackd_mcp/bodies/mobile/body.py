"""A `MobileRobotSpec` on a simulated or real base, as a `Body`."""

import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from quackd_mcp.bodies.camera import Sketch, drawn, observe_verb
from quackd_mcp.bodies.mobile.base import Base, BaseState
from quackd_mcp.bodies.mobile.kind import MobileRobotSpec
from quackd_mcp.bodies.mobile.sim.base import Simulated
from quackd_mcp.bodies.mobile.verbs.driving import move_verb
from quackd_mcp.bodies.mobile.verbs.seeking import in_view, seeking_verbs
from quackd_mcp.bodies.seam import Body, Outcome, Picture, Reading, Setup
from quackd_mcp.bodies.webcam.capture import Webcam
from quackd_mcp.bodies.webcam.sources import sources
from quackd_mcp.common.errors import QuackdError, UsageError, near_miss
from quackd_mcp.common.numbers import rounded

_BACKENDS = ("mock", "sim2d", "real")
_FRAME = "Metres and seconds. vx is forward and vy is left; positive turns and bearings are to the left."


class MobileBody(Body):
    hardware = True

    def __init__(self, setup: Setup, kind: MobileRobotSpec, base: Base, webcam: Webcam | None = None) -> None:
        super().__init__(setup)
        base.limits = kind.limits
        self.base, self.datasheet, self.guide = base, kind.datasheet, f"{kind.guide} {_FRAME}"
        self._webcam, self.has_camera = webcam, base.has_camera or webcam is not None
        observe = [observe_verb(self, None if self.hardware else self._detect)] if self.has_camera else []
        # No driver reports where things are, so nothing on a real robot could steer towards one.
        seeking = [] if self.hardware else seeking_verbs(base)
        self.verbs = [*observe, move_verb(base), *seeking, *kind.verbs(base)]

    async def run(self) -> None:
        if self._webcam:
            await self._webcam.load()

    async def read(self) -> Reading:
        try:
            await self.base.connect()
            return _reading(self.base.sense())
        except QuackdError as fault:
            return Reading("the robot cannot be read", fault=str(fault))

    def halt(self) -> None:
        self.base.halt()

    async def settle(self) -> Outcome:
        if self.base.never_connected:
            return Outcome(True, "this server has sent the robot nothing so far")
        try:
            moving = await self.base.still_moving()
        except QuackdError as fault:
            return Outcome(False, f"the robot was not seen to be still: {fault}")
        if moving:
            return Outcome(False, f"zero velocity was sent, but {moving} is still in motion")
        return Outcome(True, "the robot is still")

    async def close(self) -> str | None:
        said = await self.base.close()
        if self._webcam:
            await self._webcam.close()
        return said

    def now(self) -> float:
        return self.base.now()

    async def picture(self) -> Picture:
        if self._webcam is None:
            return await self.base.picture()
        shot = await self._webcam.shot()
        return Picture(await drawn(lambda: shot.image), shot.age_s)

    async def _detect(self) -> tuple[str, dict[str, Any]]:
        sense = self.base.sense()
        return in_view(sense), {"detections": [each.fields() for each in sense.seen or ()]}


class SimulatedMobileBody(MobileBody):
    hardware = False
    base: Simulated

    def film(self, on_tick: Callable[[], None]) -> None:
        self.base.film(on_tick)

    def sketch(self) -> Sketch:
        return self.base.sketch("overview")

    async def drawing(self) -> bytes:
        return await drawn(self.sketch())


def build(kind: MobileRobotSpec, setup: Setup) -> Body:
    name, backend, options = setup.spec.partition(":")[0], setup.backend or "sim2d", setup.options
    if backend not in _BACKENDS:
        raise UsageError(f"{name} has no backend '{backend}'; {near_miss(backend, _BACKENDS)}")
    if backend == "real" and kind.real is None:
        raise UsageError(
            f"{name} is simulated only: its maker's software has no network protocol for driving it. "
            f"Use {name}:sim2d or {name}:mock"
        )
    used = ("address", "camera", "camera_url") if backend == "real" else ("seed",)
    for option in fields(options):
        if option.name not in used and getattr(options, option.name) != option.default:
            raise UsageError(f"--{option.name.replace('_', '-')} does not apply to {name}:{backend}")
    if backend != "real" or kind.real is None:
        return SimulatedMobileBody(setup, kind, Simulated(kind, options.seed, real_time=backend == "sim2d"))
    if not options.address:
        raise UsageError(f"{name}:real needs the robot's address, such as --address {kind.example_address}")
    if len(cameras := sources(options)) > 1:
        raise UsageError("this robot takes one camera")
    return MobileBody(setup, kind, kind.real(options.address), *map(Webcam, cameras))


def _reading(sense: BaseState) -> Reading:
    (x, y, heading), (vx, vy, wz) = sense.pose, sense.twist
    pose = {"x": rounded(x, 2), "y": rounded(y, 2), "heading_deg": rounded(math.degrees(heading), 0)}
    joints = {name: rounded(value, 1) for name, value in sense.joints.items()}
    head = sense.head and {"yaw_deg": rounded(sense.head.yaw, 0), "pitch_deg": rounded(sense.head.pitch, 0)}
    values = {
        "pose": pose,
        "velocity": {"vx": rounded(vx, 2), "vy": rounded(vy, 2), "wz": rounded(wz, 2)},
        "posture": sense.posture,
        "doing": sense.doing,
        "head": head,
        "joints": joints,
        "ball": sense.ball and {"x": rounded(sense.ball[0], 2), "y": rounded(sense.ball[1], 2)},
    }
    battery = None if sense.battery is None else rounded(sense.battery, 1)
    parts = [
        sense.posture,
        "at x {x:g}, y {y:g}, heading {heading_deg:g} deg".format_map(pose),
        head and "head yaw {yaw_deg:g}, pitch {pitch_deg:g}".format_map(head),
        ", ".join(f"{name} {round(value)}" for name, value in joints.items()),
        sense.holding and "holding the ball",
        sense.seen is not None and in_view(sense),
        battery is not None and f"battery {battery:.0f}%",
    ]
    warnings = [*sense.warnings, *["the robot has fallen"] * (sense.posture == "fallen")]
    summary = "; ".join(str(part) for part in parts if part)
    return Reading(summary, {key: value for key, value in values.items() if value}, sense.holding, battery, warnings)
