"""From `lerobot:BACKEND` to its servos."""

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.backends.sim.scene import read_scene
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.control.servos import Servos
from quackd_mcp.bodies.arm.models.catalogue import arm_model
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.common.errors import UsageError, near_miss

HARDWARE = "real"
_BACKENDS = ("mujoco", "mock", HARDWARE)


def make_servos(setup: Setup) -> Servos:
    backend = setup.backend or "mujoco"
    if backend not in _BACKENDS:
        raise UsageError(f"the arm has no backend '{backend}'; {near_miss(backend, _BACKENDS)}")
    if backend != HARDWARE and (setup.options.address or setup.options.calibration):
        raise UsageError(f"--address and --calibration are for --robot lerobot:real, and this is lerobot:{backend}")
    if backend != "mujoco" and (setup.options.scene or setup.options.camera_only):
        flag = "--scene" if setup.options.scene else "--camera-only"
        raise UsageError(f"{flag} is for --robot lerobot:mujoco, and this is lerobot:{backend}")
    if backend == HARDWARE:
        # Imported here because the servo SDK is slow to load.
        from quackd_mcp.bodies.arm.backends.real.servos import make

        return make(setup.options)
    model = arm_model(setup.options.arm_model)
    if backend == "mock":
        return MockServos(model)
    return SimServos(model, *read_scene(model, setup.options.scene, setup.options.seed))
