"""From `lerobot:BACKEND` to its servos."""

from collections.abc import Callable
from importlib import import_module

from quackd_mcp.bodies.arm.control.servos import Servos
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.common.errors import UsageError, near_miss

HARDWARE = "real"
_MODULES = {"mujoco": "sim.servos", "mock": "mock", HARDWARE: "real.servos"}


def make_servos(setup: Setup) -> Servos:
    backend = setup.backend or "mujoco"
    if backend not in _MODULES:
        raise UsageError(f"the arm has no backend '{backend}'; {near_miss(backend, _MODULES)}")
    if backend != HARDWARE and (setup.options.address or setup.options.calibration):
        raise UsageError(f"--address and --calibration are for --robot lerobot:real, and this is lerobot:{backend}")
    if backend != "mujoco" and setup.options.scene:
        raise UsageError(f"--scene is for --robot lerobot:mujoco, and this is lerobot:{backend}")
    make: Callable[[Setup], Servos] = import_module(f"{__package__}.{_MODULES[backend]}").make
    return make(setup)
