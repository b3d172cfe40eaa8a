"""The servo seam. Backends differ only below it, and only the controller's thread calls its methods.

Units are LeRobot's: degrees from mid-range for the five arm joints, and 0 (shut) to 100 (open) for the gripper.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from quackd_mcp.bodies.seam import Outcome
from quackd_mcp.common.errors import QuackdError

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
GRIPPER = 5

Pose = tuple[float, ...]
"""One value for each joint, in the order of `JOINTS`."""
Ranges = tuple[tuple[float, float], ...]

# The maker's joint limits, rounded inwards.
MODEL_TRAVEL: Ranges = ((-110, 110), (-100, 100), (-96.8, 96.8), (-95, 95), (-157.2, 162.7), (0, 100))
JAW_SHUT_DEG = -10.0
"""The model's jaw angle when the gripper reads 0."""


def clamp(value: float, low: float, high: float) -> float:
    return max(low, min(high, value))


class ServoFault(QuackdError):
    """The servos cannot be reached or trusted. The message names the cause and the cure."""


@dataclass(frozen=True)
class Telemetry:
    position: Pose
    goal: Pose
    """What each servo was last told to reach, perhaps by another program."""
    torque: tuple[bool, ...]
    heat_c: tuple[float, ...] = (30.0,) * 6
    load: tuple[float, ...] | None = None
    """Signed percent of full drive."""
    volts: tuple[float, ...] | None = None
    alarms: tuple[str, ...] = ("",) * 6
    """The alarms that each servo has set, such as "overload"."""
    unfit: str | None = None
    """Why these servos must not be driven now, although they can be read."""


class Servos(ABC):
    """Six position servos. Building them opens nothing and imports nothing slow."""

    limits: Ranges = MODEL_TRAVEL
    """The goals that each servo accepts."""
    inverted: tuple[bool, ...] = (False,) * 6
    """Each joint's drive_mode in the calibration, which flips LeRobot's -100 to 100 but not its degrees."""
    jaw_span_deg = 110.0
    """How far the jaw turns between 0 and 100."""
    identity: str | None = None
    """Tells one physical arm, as calibrated, from another. Safe as a file name."""
    virtual_time = False
    """If so the controller never sleeps, and its clock runs only during a motion."""

    def open(self) -> None:  # noqa: B027
        """Connect or load, leaving torque as it is. It is called again after each `ServoFault`."""

    @abstractmethod
    def read(self, now_s: float) -> Telemetry:
        """Fresh values or a `ServoFault`, never old ones. A simulator first advances to the controller's `now_s`."""

    @abstractmethod
    def write(self, goal: Pose, speed: Pose) -> None:
        """Send each servo towards `goal`, at no more than its `speed` in units a second."""

    @abstractmethod
    def enable(self, goal: Pose, speed: Pose) -> None:
        """Set the speed caps, then the goals, and only then switch torque on."""

    @abstractmethod
    def release(self) -> None:
        """Switch torque off, and then take back the caps that `enable` set."""

    def reachable(self) -> bool:
        """Whether `release` could get through, even while reads fail."""
        return True

    def inspect(self) -> Outcome:
        """What `quackd arm check` shows. It only reads."""
        return Outcome(True, "these servos are simulated, so there is nothing to check")

    def close(self) -> None:  # noqa: B027
        """Disconnect, leaving torque as it is."""
