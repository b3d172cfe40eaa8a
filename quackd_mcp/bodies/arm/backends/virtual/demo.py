"""`quackd arm virtual`: a virtual bus that runs until Ctrl-C."""

import shlex
import signal
from collections.abc import Callable
from math import inf
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.sim.scene import SimScene
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.backends.virtual.physical import PhysicalBus
from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import GRIPPER
from quackd_mcp.common import folders
from quackd_mcp.common.errors import UsageError


def serve(model: ArmModel, scene: SimScene, folder: Path | None, fault: str | None, say: Callable[[str], None]) -> None:
    if scene.gripping:
        raise UsageError("the virtual arm starts limp, so it can hold nothing; take `holding` out of the scene's start")
    folder = (folder or folders.folder("virtual-arm")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    bus = PhysicalBus(folder / "virtual-port", example_calibration(), model, scene.things, scene.start)
    file = folder / "virtual-calibration.json"
    bus.wire_time = True
    _inject(bus, fault)
    # A link that outlived its pty would come to point at someone's terminal.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with FileLock(folder / ".virtual.lock", timeout=0), bus:
            file.write_text(bus.calibration.model_dump_json(indent=4), encoding="utf-8")
            flags = shlex.join(["--robot", "lerobot:real", "--address", str(bus.path), "--calibration", str(file)])
            flags += "" if model is SO101 else f" --arm-model {model.name}"
            say(f"A virtual arm is running until Ctrl-C. In another terminal:\n\n  quackd arm check {flags}\n")
            Event().wait()
    except Timeout:
        raise UsageError(f"a virtual arm is already running in {folder}; give this one another --folder") from None


def _inject(bus: VirtualBus, fault: str | None) -> None:
    pan, lift, elbow, *_, gripper = bus.servos
    match fault:
        case "silent":
            elbow.silent = True
        case "hot":
            lift[reg.HEAT] = 63
        case "overvolt":
            for servo in bus.servos:
                servo[reg.MAX_VOLTS], servo[reg.VOLTS] = 80, 121
        case "blocked":
            pan.obstacles = (-inf, bus.calibration.ticks(0, 20))
        case "object":
            gripper.obstacles = (bus.calibration.ticks(GRIPPER, 30), inf)
