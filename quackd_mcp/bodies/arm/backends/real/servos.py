"""The servo seam on a real bus."""

import logging
from collections.abc import Iterator
from contextlib import suppress

from quackd_mcp.bodies.arm.backends.real import diagnosis
from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.bus import Bus, Replies
from quackd_mcp.bodies.arm.backends.real.calibration import DEG_PER_TICK, Calibration, load, locate
from quackd_mcp.bodies.arm.backends.real.chain import ServoChain
from quackd_mcp.bodies.arm.backends.real.inspection import survey
from quackd_mcp.bodies.arm.control.servos import ServoFault, Servos, Telemetry
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.catalogue import arm_model
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose
from quackd_mcp.bodies.arm.models.motor import GRIPPER_DUTY, ServoMotor
from quackd_mcp.bodies.seam import Outcome
from quackd_mcp.common.numbers import clamp
from quackd_mcp.common.options import RobotOptions

log = logging.getLogger(__name__)

# LeRobot's settings. Goals are already ramped.
_ACCELERATION = 254
_TORQUE_CAPS = (1000,) * GRIPPER + (round(GRIPPER_DUTY * 1000),)
# Readings outside these are not believed, since they would add too much to the goals.
_SUPPLY_VOLTS, _LEAST_GAIN = (4.5, 13.0), 8
NO_ADDRESS = "lerobot:real cannot move or be read without --address, its serial port; `quackd arm find` lists them"


class RealServos(Servos):
    def __init__(self, model: ArmModel, address: str, calibration: Calibration) -> None:
        super().__init__(model)
        self.limits = calibration.limits
        self.inverted = tuple(bool(motor.drive_mode) for motor in calibration.motors)
        self.jaw_span_deg = abs(calibration.scale(GRIPPER)[1]) * 100 * DEG_PER_TICK
        # The prefix is the same for every model, so that changing --arm-model loses no saved pose, box or halt.
        self.identity = f"so101-{calibration.digest}"
        self._bus, self._calibration, self._ids = Bus(address), calibration, calibration.ids
        self._chain = ServoChain(self._bus, self._ids)
        self._stored: list[bytes] = []
        self._trusted: dict[int, int] = {}
        self._volts_were_bad = True
        self._capped = False

    def open(self) -> None:
        try:
            replies = self._read(0, reg.TORQUE.address, linger=True)
            if fault := diagnosis.mismatch(self._calibration.differences(replies.memories)):
                raise ServoFault(fault)
        except ServoFault:
            # The cure may be to run LeRobot on this port. An arm that was ours stays ours.
            if not self._stored:
                self._bus.close()
            raise
        self._stored, self._trusted = [replies.memories[servo] for servo in self._ids], {}

    def read(self, now_s: float) -> Telemetry:
        replies = self._read(reg.TORQUE.address, reg.ALARMS.end)
        live = [replies.memories[servo] for servo in self._ids]
        value = self._calibration.value
        if not self._trusted:
            self.stiffness = tuple(map(_stiffness, self._stored, live))
        return Telemetry(
            position=tuple(value(joint, reg.POSITION.of(memory)) for joint, memory in enumerate(live)),
            goal=tuple(value(joint, reg.GOAL.of(memory)) for joint, memory in enumerate(live)),
            torque=tuple(reg.TORQUE.of(memory) == 1 for memory in live),
            heat_c=tuple(reg.HEAT.of(memory) for memory in live),
            load=tuple(reg.LOAD.of(memory) / 10 for memory in live),
            volts=tuple(reg.VOLTS.of(memory) / 10 for memory in live),
            alarms=tuple(reg.alarm_names(reg.ALARMS.of(replies.memories[i]) | replies.alarms[i]) for i in self._ids),
            unfit=". ".join(self._unfit(live)) or None,
        )

    def write(self, goal: Pose, speed: Pose) -> None:
        rows = zip(self._ids, self._goals(goal), self._caps(speed), strict=True)
        self._bus.write(reg.GOAL, {i: reg.GOAL.pack(g) + reg.PWM.pack(0) + reg.SPEED_CAP.pack(c) for i, g, c in rows})

    def enable(self, goal: Pose, speed: Pose) -> None:
        """Each step is read back before the next, since a lost one would let the arm jump to an old goal."""
        self._capped = True
        self._chain.set(reg.SPEED_CAP, self._caps(speed))
        # Not read back: it is no safeguard, and a servo may cut it to a ceiling of its own.
        self._bus.write(reg.ACCELERATION, dict.fromkeys(self._ids, reg.ACCELERATION.pack(_ACCELERATION)))
        own = [reg.MAX_TORQUE.of(stored) for stored in self._stored]
        self._chain.set(reg.TORQUE_CAP, [min(pair) for pair in zip(own, _TORQUE_CAPS, strict=True)])
        goals, motors = self._goals(goal), self._calibration.motors
        # A servo may store a goal cut to its limits.
        stored = [clamp(ticks, motor.range_min, motor.range_max) for ticks, motor in zip(goals, motors, strict=True)]
        self._chain.set(reg.GOAL, goals, stored)
        self._chain.set(reg.TORQUE, [1] * len(JOINTS))

    def release(self) -> None:
        self._chain.release()

    def reachable(self) -> bool:
        try:
            return bool(self._bus.read(reg.TORQUE.address, reg.TORQUE.end, self._ids).memories)
        except ServoFault:
            return False

    def inspect(self) -> Outcome:
        return survey(self._bus, self._calibration)

    def close(self) -> None:
        if self._capped:
            with suppress(ServoFault):
                self._chain.clear_caps()
        self._bus.close()

    def _read(self, start: int, end: int, *, linger: bool = False) -> Replies:
        replies = self._bus.read(start, end, self._ids, linger=linger)
        if fault := diagnosis.missing_servos(replies, self._ids, first_contact=not self._stored):
            raise ServoFault(fault)
        return replies

    def _goals(self, goal: Pose) -> list[int]:
        return [self._calibration.ticks(joint, value) for joint, value in enumerate(goal)]

    def _caps(self, speed: Pose) -> list[int]:
        steps = [1 if reg.PHASE.of(stored) & reg.FINE_SPEED else reg.COARSE_STEP for stored in self._stored]
        ticks = [abs(value * self._calibration.scale(joint)[1]) for joint, value in enumerate(speed)]
        return [int(max(value, reg.COARSE_STEP) / step) for value, step in zip(ticks, steps, strict=True)]

    def _unfit(self, live: list[bytes]) -> Iterator[str]:
        yield from diagnosis.bad_ranges(self._calibration)
        servos = list(zip(JOINTS, self._stored, live, strict=True))
        volts = next(filter(None, (diagnosis.bad_volts(*servo) for servo in servos)), None)
        # One low figure is a dip as the motors start.
        if volts and self._volts_were_bad:
            yield volts
        self._volts_were_bad = bool(volts)
        for joint, (name, stored, memory) in enumerate(servos):
            yield from diagnosis.bad_settings(name, stored)
            ticks = reg.POSITION.of(memory)
            if off := diagnosis.out_of_turn(name, stored, memory):
                yield off
            elif abs(ticks - self._trusted.get(joint, ticks)) > reg.TURN // 2:
                yield (
                    f"{name} jumped from {self._trusted[joint]} to {ticks} ticks, across its encoder's zero, and could "
                    "be driven a whole turn. Release the arm and turn the joint back by hand"
                )
            else:
                self._trusted[joint] = ticks


def _stiffness(stored: bytes, live: bytes) -> float:
    """The 12 V servo has not been identified. It is taken for the same motor, and the controller learns the rest."""
    volts, gain = clamp(reg.VOLTS.of(live) / 10, *_SUPPLY_VOLTS), max(reg.GAIN.of(stored), _LEAST_GAIN)
    return ServoMotor(volts, gain).stiffness


class NoPort(Servos):
    """Lets task files be checked, and verbs listed, with no arm at hand."""

    def read(self, now_s: float) -> Telemetry:
        raise ServoFault(NO_ADDRESS)

    def write(self, goal: Pose, speed: Pose) -> None:
        raise ServoFault(NO_ADDRESS)

    enable = write

    def release(self) -> None:
        raise ServoFault(NO_ADDRESS)

    def reachable(self) -> bool:
        return False


def make(options: RobotOptions) -> Servos:
    if not options.address:
        log.warning(NO_ADDRESS)
        return NoPort(arm_model(options.arm_model))
    path = locate(options.calibration)
    model = arm_model(options.arm_model or ("so100" if path.absolute().parent.name == "so100_follower" else None))
    return RealServos(model, options.address, load(path))
