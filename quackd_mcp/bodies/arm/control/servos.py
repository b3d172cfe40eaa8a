"""The interface that each backend implements. Only the controller's thread calls its methods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import JOINTS, Pose
from quackd_mcp.bodies.arm.models.motor import STS3215_MOTOR
from quackd_mcp.bodies.seam import Outcome
from quackd_mcp.common.errors import QuackdError


class ServoFault(QuackdError):
    """The servos cannot be reached or trusted. The message names the cause and the cure."""


@dataclass(frozen=True)
class Telemetry:
    position: Pose
    goal: Pose
    """What each servo was last told to reach, perhaps by another program."""
    torque: tuple[bool, ...]
    heat_c: tuple[float, ...] = (30.0,) * len(JOINTS)
    load: tuple[float, ...] | None = None
    """Signed percent of full drive."""
    volts: tuple[float, ...] | None = None
    alarms: tuple[str, ...] = ("",) * len(JOINTS)
    """The alarms that each servo has set, such as "overload"."""
    unfit: str | None = None
    """Why these servos must not be driven now, although they can be read."""


class Servos(ABC):
    """One position servo for each joint. Building them opens nothing and imports nothing slow."""

    inverted: tuple[bool, ...] = (False,) * len(JOINTS)
    """Each joint's drive_mode in the calibration, which flips LeRobot's -100 to 100 but not its degrees."""
    identity: str | None = None
    """Tells one physical arm, as calibrated, from another. Safe as a file name."""
    virtual_time = False
    """If so the controller never sleeps, and its clock runs only during a motion."""

    def __init__(self, model: ArmModel) -> None:
        self.model = model
        self.limits = model.travel
        """The goals that each servo accepts."""
        self.jaw_span_deg = model.jaw_span_deg
        """How far the jaw turns between 0 and 100."""
        self.stiffness = (STS3215_MOTOR.stiffness,) * len(JOINTS)
        """What each servo is expected to have, in newton metres a radian. It may change at `open`."""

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
