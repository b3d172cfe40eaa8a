"""The arm's controller on any servos, and the virtual bus, both in the arm's own time so that load changes nothing."""

from contextlib import asynccontextmanager, contextmanager
from itertools import pairwise

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.virtual.bus import SYNC_READ, VirtualBus, example_calibration
from quackd_mcp.bodies.arm.backends.virtual.physical import PhysicalBus
from quackd_mcp.bodies.arm.control import state
from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.operator_data import OperatorFiles
from quackd_mcp.bodies.arm.control.parking import Parking
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import JOINTS
from quackd_mcp.bodies.seam import Interlock, Setup
from quackd_mcp.common.options import RobotOptions


async def _anything_goes(poses):
    pass


async def _directly(pose):
    return [pose]


class Rig:
    """An `Arm` with no path check, and a record of every goal that it sent."""

    def __init__(self, servos, **options):
        servos.virtual_time = True
        self.check_path = _anything_goes
        setup = Setup("lerobot:test", "test", RobotOptions(**options), Interlock(True))
        self.arm = Arm(servos, setup, OperatorFiles("test", servos), lambda poses, now: self.check_path(poses))
        self.parking = Parking(self.arm, isinstance(servos, RealServos), _directly)
        self.goals = []
        self._waiting = []
        write = servos.write

        def recorded(goal, speed):
            write(goal, speed)
            self.goals.append((self.arm.now_s, goal))
            for entry in [entry for entry in self._waiting if entry[0](goal)]:
                self._waiting.remove(entry)
                entry[1]()

        servos.write = recorded

    def when(self, condition, action):
        """Run `action` once, in mid-motion, just after a goal that meets `condition`."""
        self._waiting.append((condition, action))

    async def move(self, duration_s=0, **positions):
        return await self.arm.follow([[positions.get(name) for name in JOINTS]], duration_s)

    async def read(self):
        """What a client would be told, once the servos have been read a few more times."""
        for _ in range(2):
            await self.arm.on_thread(lambda: None)
        return await state.read(self.arm)

    def peak_speed(self, joint):
        pairs = pairwise(self.goals)
        return max(abs(after[joint] - before[joint]) / (end - start) for (start, before), (end, after) in pairs)


@asynccontextmanager
async def rigged(servos, **options):
    rig = Rig(servos, **options)
    try:
        yield rig
    finally:
        await rig.arm.close()


class PacedBus(VirtualBus):
    """Its clock is the arm's, taken at each read, when the controller is waiting for the answer."""

    arm = None
    _now_s = 0.0

    def now(self):
        return self._now_s

    def _obey(self, target, code, params):
        if code == SYNC_READ and self.arm:
            self._now_s = self.arm.now_s
            self.advance()
        return super()._obey(target, code, params)


@asynccontextmanager
async def on_the_bus(folder, pose=SO101.folded, calibration=None, model=SO101, **options):
    """A rig on the real backend, through the SDK and a pty. The bus is `rig.bus`."""
    with PacedBus(folder / "port", calibration or example_calibration(), pose) as bus:
        async with rigged(RealServos(model, str(bus.path), bus.calibration), **options) as rig:
            rig.bus, bus.arm = bus, rig.arm
            yield rig
        assert all(reg.TORQUE.address <= write.address < reg.TORQUE_CAP.end for write in bus.writes), "EEPROM written"


@contextmanager
def physical_servos(folder, things=(), pose=None, model=SO101, **plant):
    """The real backend on a `PhysicalBus`, which is `servos.bus` and runs on the controller's clock."""
    now = [0.0]
    with PhysicalBus(folder / "port", example_calibration(), model, things, pose, clock=lambda: now[0], **plant) as bus:
        servos = RealServos(model, str(bus.path), bus.calibration)
        read = servos.read

        def paced(now_s):
            # The bus takes a write in its own time, and must not be moved on before it has.
            servos._bus.read(reg.TORQUE.address, reg.TORQUE.end, [1])
            now[0] = now_s
            return read(now_s)

        servos.bus, servos.physics, servos.read = bus, bus.physics, paced
        yield servos


def written(bus, register, servo):
    """Each value that was sent to one servo's register, with its time."""
    values = ((write.at, write.value(register)) for write in list(bus.writes) if write.servo == servo)
    return [(at, value) for at, value in values if value is not None]


def limp(bus):
    return not any(servo[reg.TORQUE] for servo in bus.servos)


def flags(bus):
    """What goes with `--robot lerobot:real` to reach this bus."""
    file = bus.path.with_name("calibration.json")
    file.write_text(bus.calibration.model_dump_json(), encoding="utf-8")
    return ["--address", str(bus.path), "--calibration", str(file)]
