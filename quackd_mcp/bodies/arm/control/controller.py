"""The one thread that touches the servos. Each tick it reads them, advances the motion, if any, and writes goals."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from quackd_mcp.bodies.arm.control.arrival import Steps
from quackd_mcp.bodies.arm.control.drive import Drive, MotionAborted
from quackd_mcp.bodies.arm.control.grip import GraspDetector
from quackd_mcp.bodies.arm.control.gripper_memory import GripperMemory
from quackd_mcp.bodies.arm.control.health import Health
from quackd_mcp.bodies.arm.control.sag import SagModel
from quackd_mcp.bodies.arm.control.servos import ServoFault, Servos, Telemetry
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose

T = TypeVar("T")
log = logging.getLogger(__name__)

PERIOD_S = 0.016
# A job that only reads does so more often, because `stop` is not answered until the arm is seen to be still.
WATCH_S = 0.008
IDLE_S = 0.04
RETRY_S = 0.5
STOPPED = "stopped"


@dataclass(frozen=True)
class Snapshot:
    telemetry: Telemetry
    setpoint: Pose
    """Where the next motion starts."""
    holding: bool
    still: bool
    health: Health
    warnings: tuple[str, ...]
    at: float
    shut: bool = False
    """The jaws have met, as far as can be felt."""
    grip_doubt: str | None = None
    """Why a gripper that is `holding` may be empty."""

    @property
    def position(self) -> Pose:
        return self.telemetry.position

    @property
    def age_s(self) -> float:
        return perf_counter() - self.at


@dataclass
class ControlJob:
    plan: Callable[[Drive], Steps]
    powered: bool = True
    """False for a job that only reads the servos."""
    loaded: Collection[int] = ()
    """The joints that it puts under load. Heat or an alarm in one of them ends it."""
    parking: bool = False
    overheated: bool = False
    """Set if heat, and nothing else, ended it."""
    stop: bool = False
    progress: float = 0
    took_s: float = 0
    steps: Steps | None = None
    ended: Future[str | None] = field(default_factory=Future)
    """Why it fell short, or None."""


class Controller:
    def __init__(self, servos: Servos, speed: float, sag: SagModel) -> None:
        self.snapshot: Snapshot | None = None
        """The newest good reading. It is old while `fault` is set."""
        self.fault: str | None = None
        self.now_s = 0.0
        self.watchers: list[Callable[[], None]] = []
        self.gripper = GripperMemory(servos.identity)
        self._servos, self._speed, self._sag = servos, speed, sag
        self._drive: Drive | None = None
        self._enabled = self._closing = False
        self._jobs: deque[ControlJob] = deque()
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="arm", daemon=True)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def submit(self, job: ControlJob) -> None:
        self._enqueue(self._jobs, job)

    def call_soon(self, work: Callable[[], T]) -> Future[T]:
        """Run `work` on the thread, straight after its next attempt to read."""
        future: Future[T] = Future()
        self._enqueue(self._calls, (work, future))
        return future

    def halt(self, only: ControlJob | None = None) -> None:
        for job in [only] if only else self._jobs.copy():
            job.stop = True
        self._wake.set()

    def close(self) -> None:
        """Stop any motion, disconnect and end the thread. It blocks for a tick or so."""
        self._closing = True
        self.halt()
        if self._thread.ident:
            self._thread.join(timeout=5)

    def _enqueue(self, queue: deque[T], item: T) -> None:
        if self._closing:
            raise ServoFault("the arm has been closed")
        queue.append(item)
        if not self._thread.ident:
            self._thread.start()
        self._wake.set()

    def _run(self) -> None:
        due = last = perf_counter()
        while not self._closing or self._jobs or self._calls:
            self._wake.clear()
            calls = [self._calls.popleft() for _ in range(len(self._calls))]
            job = self._jobs[0] if self._jobs else None
            now = perf_counter()
            self._tick(job, PERIOD_S * bool(job) if self._servos.virtual_time else now - last)
            last = now
            for work, future in calls:
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
            if self._jobs:
                period_s = PERIOD_S if self._jobs[0].powered else WATCH_S
                due = min(max(due + period_s, now), now + period_s)
                if not self._servos.virtual_time and self._jobs[0] is job and not job.stop:
                    self._wake.wait(due - perf_counter())
            elif not self._closing:
                # A port that was never ours is left alone until someone asks again: another server may want it.
                self._wake.wait(IDLE_S if not self.fault else RETRY_S if self.snapshot else None)
        self._servos.close()
        self.gripper.close()

    def _tick(self, job: ControlJob | None, elapsed_s: float) -> None:
        self.now_s += elapsed_s
        asked_at = perf_counter()
        if job and job.steps:
            job.took_s += elapsed_s
        try:
            # After a late tick the goals fall behind the clock rather than jump.
            drive = self._read(min(elapsed_s, 2 * PERIOD_S if job else IDLE_S))
            before = self.snapshot
            health = (before.health if before else Health()).after(drive.telemetry)
            ended, failure = self._advance(job, drive, health) if job else (False, None)
            self._publish(drive, health, asked_at)
            for watcher in self.watchers:
                watcher()
        except Exception as error:
            # The goals already sent are a step from the arm, so it holds by itself.
            ended, failure = True, self._fail(error)
        if job and ended:
            self._jobs.popleft()
            job.ended.set_result(failure)

    def _read(self, dt_s: float) -> Drive:
        if self._drive is None:
            self._servos.open()
            self.gripper.load()
            tuning, limits, first = self._servos.model.tuning, self._servos.limits, self._servos.read(self.now_s)
            self._drive = Drive(tuning, limits, self._speed, first, GraspDetector(self.gripper), self._sag)
            self._enabled = False
        else:
            self._drive.observe(self._servos.read(self.now_s), dt_s, self.now_s)
        return self._drive

    def _advance(self, job: ControlJob, drive: Drive, health: Health) -> tuple[bool, str | None]:
        ended, failure = False, None
        try:
            if job.stop:
                raise MotionAborted(STOPPED)
            if job.powered and self._powering_up(job, drive, health):
                return False, None
            job.steps = job.steps or job.plan(drive)
            job.progress = max(job.progress, next(job.steps))
            if job.powered:
                drive.support()
            if job.powered and not health.refusal(drive.telemetry, [GRIPPER]):
                drive.tighten()
        except StopIteration:
            ended = True
        except MotionAborted as raised:
            drive.brake(raised.blocked)
            ended, failure = True, str(raised)
        # To some servos a goal also means torque on, so a limp arm gets none.
        if job.powered and self._enabled and any(drive.telemetry.torque):
            self._servos.write(drive.goal, drive.caps)
        return ended, failure

    def _powering_up(self, job: ControlJob, drive: Drive, health: Health) -> bool:
        if refusal := health.refusal(drive.telemetry, job.loaded, parking=job.parking):
            job.overheated = not health.refusal(drive.telemetry, job.loaded, parking=True)
            raise MotionAborted(refusal)
        limp = [name for name, on in zip(JOINTS, drive.telemetry.torque, strict=True) if not on]
        if limp and job.steps:
            raise MotionAborted(f"{', '.join(limp)} has no torque; check the power supply and its cables")
        if self._enabled and not limp:
            return False
        self._servos.enable(drive.goal, drive.caps)
        self._enabled, job.steps = True, job.plan(drive)
        return True

    def _publish(self, drive: Drive, health: Health, at: float) -> None:
        warnings = health.warnings(drive.telemetry)
        for warning in warnings:
            if not self.snapshot or warning not in self.snapshot.warnings:
                log.warning("arm: %s", warning)
        grip = drive.grip
        self.snapshot = Snapshot(
            drive.telemetry, drive.start, grip.held, drive.still(), health, warnings, at, grip.shut, grip.doubt
        )
        self.fault = None

    def _fail(self, error: Exception) -> str:
        expected = isinstance(error, ServoFault)
        fault = str(error) if expected else f"the arm's controller failed: {error!r}"
        if not self.fault and (self.snapshot or not expected):
            log.warning("arm: %s", fault, exc_info=not expected)
        self.fault, self._drive = fault, None
        return fault
