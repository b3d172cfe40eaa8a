"""The flags that choose and set up a robot, shared by every command that starts a server."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_ROBOT = "lerobot:mujoco"


@dataclass(frozen=True, kw_only=True)
class RobotOptions:
    address: str | None = None
    """The robot's serial port, socket or network address."""
    calibration: str | None = None
    """A LeRobot calibration: its id, or the path of its file."""
    arm_model: str | None = None
    """Which arm it is: so101 or so100. By default so101, unless the calibration is under so100_follower/."""
    max_speed: float | None = None
    """Lower an arm's top joint speed from 90 degrees a second."""
    camera: int | None = None
    """The index of an OpenCV camera."""
    camera_url: tuple[str, ...] = ()
    """A camera's stream URL, or opencv://INDEX. Repeat it for more cameras."""
    scene: Path | None = None
    """A YAML file of the objects in the simulator."""
    camera_only: bool | None = None
    """The simulator finds things only through its camera, as a real arm must."""
    policy: str | None = None
    """A LeRobot policy for pick and manipulate: a folder or a hub id, then ?units=degrees or ?units=normalized."""
    seed: int | None = None
    """Seed for what a simulator places at random."""

    def argv(self) -> list[str]:
        """The flags that give `serve-mcp` these options."""
        return [
            f"--{name.replace('_', '-')}={value}"
            for name, given in vars(self).items()
            for value in (given if isinstance(given, tuple) else [given])
            if value is not None
        ]


def split_policy(given: str) -> tuple[str, str]:
    """The checkpoint, and the setting after its ?. Units are not a flag, so they never pass to another checkpoint."""
    where, mark, setting = given.rpartition("?")
    return (where, setting) if mark and "=" in setting else (given, "")
