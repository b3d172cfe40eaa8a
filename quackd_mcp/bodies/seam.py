"""What a robot must provide. The executor runs every gate before any of this is reached.

The executor supplies `report_state` from `Body.read`, and `stop` from `Body.halt` and `Body.settle`.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.verbs import GRIP, VerbClass

A = TypeVar("A", bound=Args)

STEP_S = 12
"""A call that says how long it will take costs a step for each span of this many seconds that it begins."""


class Refused(QuackdError):
    """Raised by a verb before it has sent anything. The client sees the gate `precondition`."""


@dataclass
class Interlock:
    """Only the executor sets it. A driver checks it before it sends goals, so that no code can go round the gates."""

    motion_allowed: bool = False


@dataclass(frozen=True)
class Setup:
    """What a body is built from."""

    spec: str
    """`body:backend`."""
    name: str
    """What this robot's stored data is filed under: its saved name, else its spec. Safe as a file name."""
    options: RobotOptions = field(default_factory=RobotOptions)
    interlock: Interlock = field(default_factory=Interlock, compare=False)

    @property
    def backend(self) -> str:
        return self.spec.partition(":")[2]


@dataclass(frozen=True)
class Reading:
    summary: str
    """One short line of English, which models read after every call."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The body's own fields of `state`, as plain JSON values."""
    holding: bool | None = None
    battery_percent: float | None = None
    warnings: Sequence[str] = ()
    """Each keeps the same words while it lasts, so no live figures: a new one breaks a pilot's plan."""
    fault: str | None = None
    """Why the robot cannot be read. While it is set, every verb but `stop` and the reads is refused."""


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    age_s: float


@dataclass(frozen=True)
class Outcome:
    ok: bool
    """From read-back, never from having sent a command."""
    summary: str
    data: dict[str, Any] | None = None
    picture: Picture | None = None


class Call(Protocol):
    """What the executor offers a running verb."""

    def progress(self, fraction: float, message: str) -> None:
        """Say how far the verb has got, from 0 to 1. It never blocks, so call it as often as is handy."""

    async def nested(self, verb: str, arguments: Mapping[str, Any]) -> Outcome:
        """Run another verb, through the gates, as part of this one."""

    @property
    def policy_s(self) -> float:
        """How long a verb with `uses_policy` may run: what is left of the total, and for an `instruction` a segment."""

    @property
    def limit_s(self) -> float:
        """How long the call may run before the executor ends it. A chat host's calls get less than `timeout_s`."""

    @property
    def plan(self) -> Any:
        """What `Verb.plan` returned. Nothing has moved since."""


@dataclass(frozen=True)
class Verb(Generic[A]):
    name: str
    description: str
    args: type[A]
    """Published as the tool's JSON Schema, so it holds this robot's true names and ranges."""
    run: Callable[[A, Call], Awaitable[Outcome]]
    """A stop or a lost client calls `Body.halt`, then cancels it. It must never block the event loop."""
    kind: VerbClass = VerbClass.INTENT
    check: Callable[[A, Reading], str | None] | None = None
    """The precondition: why not, and what would work. Quick and free of effects, since dry runs call it too."""
    timeout_s: float = 20
    needs_verdict: bool = True
    """False for gaze and sounds. Reads never need one."""
    grips: bool = False
    """Whether it is meant to change what is held."""
    uses_policy: bool = False
    """Whether the task's `policy` binds it. Its time is then charged, and its `instruction` checked."""
    nests: Callable[[A], str] | None = None
    """The verb that it will run through `Call.nested`, so that a refusal or a confirmation comes before any motion."""
    plan: Callable[[A], Awaitable[Any]] | None = None
    """A precondition that is too slow for `check`. It moves nothing, and raises `Refused` or returns `Call.plan`."""
    effects: Collection[str] = ()
    """`ARM_MOTION` if it can move an arm's joints. `grips` implies `GRIP`."""
    effects_of: Callable[[A], Collection[str]] | None = None
    """The effects of one call, for a verb whose calls do not all have every one of `effects`."""
    seconds_of: Callable[[Any], float] | None = None
    """Given its plan, how long a call will take, if that could be many steps' worth. It must then fit the budget."""
    saves: Callable[[A], bool] | None = None
    """For a read: whether this call changes what later motions go by, as naming a thing does."""
    data_shape: str = ""
    """The keys of `Outcome.data`, such as `{position: {x, y, z}, seen}`, for a model that writes a program."""

    def does(self, args: A | None = None) -> set[str]:
        """The effects of a call or, with no arguments, of any call."""
        if args is not None and self.effects_of:
            return set(self.effects_of(args))
        return {*self.effects, *([GRIP] if self.grips and not self.nests else [])}


@dataclass(frozen=True)
class Command:
    """Something that only the operator may ask of a body, such as going limp."""

    run: Callable[[Mapping[str, Any]], Awaitable[Outcome]]
    moves: bool = False
    """If so it runs as the one motion: refused while busy, ended by any stop."""
    lets_go: bool = False
    """Whether all that it does is switch torque off. It may then send no goals, and works after any fault."""


class Body(ABC):
    """One robot. Building it opens no device and imports nothing slow, because the tool list waits on that."""

    hardware: bool
    datasheet: Datasheet
    guide: str
    """What a model must know of this body, in under 700 characters: its frame, its units, a first move."""
    verbs: Sequence[Verb[Any]]
    commands: Mapping[str, Command] = {}
    has_camera = False

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    async def read(self) -> Reading:
        """The newest state, connecting on first use. It moves nothing, and reports trouble as `fault`."""

    @abstractmethod
    def halt(self) -> None:
        """End all motion and hold. It never blocks, raises or connects."""

    @abstractmethod
    async def settle(self) -> Outcome:
        """After `halt`, read back that the robot is still. It never connects."""

    def guide_for(self, offered: Collection[str]) -> str:
        """The guide for a model that is offered only these verbs. Override it if `guide` names any."""
        return self.guide

    async def named_spots(self) -> Mapping[str, Sequence[float]]:
        """Places that were named earlier, each as x and y in metres. Trouble is a `QuackdError`."""
        return {}

    async def run(self) -> None:  # noqa: B027
        """Background work, such as loading a simulator. It starts once the tool list is out, and is cancelled last."""

    async def finish(self) -> str | None:
        """A task has ended, and the gates allow parking. Park if that is safe, and say what was done."""
        return None

    def at_rest(self) -> bool:
        """Whether `finish` would move nothing, going by the last reading. It never blocks or raises."""
        return False

    @property
    def overheated(self) -> bool:
        """Whether heat alone cut the last motion short. It is the one failure after which an ending may park."""
        return False

    @property
    def identity(self) -> str:
        """Tells one physical robot from another, under whatever name it is served."""
        return f"{self.setup.spec} {self.setup.options.address}"

    async def close(self) -> str | None:
        """The server is exiting, and `halt` has been called. Return what the operator should be told."""
        return None

    def now(self) -> float:
        """Seconds on the robot's clock, which budgets are measured on."""
        return time.monotonic()

    async def picture(self) -> Picture:
        """The newest camera frame. Trouble is a `QuackdError`."""
        raise UsageError(f"{self.setup.spec} has no camera")

    async def operator_picture(self) -> Picture:
        """The same for the console, with what the robot makes of it drawn on top."""
        return await self.picture()

    async def drawing(self) -> bytes | None:
        """A JPEG sketch of the robot as it stands, for the console and for recordings. It needs no GL."""
        return None
