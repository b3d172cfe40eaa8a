"""The arm as verbs see it. Every motion, whoever asks for it, passes through here and under the same limits."""

from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import TypeVar

from anyio import CancelScope, move_on_after, to_thread

from quackd_mcp.bodies.arm.control import motions
from quackd_mcp.bodies.arm.control.controller import STOPPED, ControlJob, Controller, Snapshot
from quackd_mcp.bodies.arm.control.joint_mapping import JointMapping
from quackd_mcp.bodies.arm.control.motions import JointTarget
from quackd_mcp.bodies.arm.control.operator_data import OperatorData, OperatorFiles
from quackd_mcp.bodies.arm.control.servos import ServoFault, Servos
from quackd_mcp.bodies.arm.control.trajectory import length, shortest_s
from quackd_mcp.bodies.arm.models.joints import ALL_JOINTS, GRIPPER, JOINTS, Pose, Ranges, clamp_pose
from quackd_mcp.bodies.seam import Refused, Setup
from quackd_mcp.common.errors import UsageError

T = TypeVar("T")
Progress = Callable[[float], None]
PathCheck = Callable[[Sequence[Pose], Snapshot], Awaitable[None]]
"""Given a motion's poses, the start first, it raises `Refused` to forbid the motion."""

FRESH_S = 0.1
LOWEST_SPEED = 1.0
# How long to wait for a reading. The first may have to load the simulator.
_READ_TIMEOUT_S, _FIRST_READ_TIMEOUT_S = 1, 30


@dataclass(frozen=True)
class MotionResult:
    failure: str | None
    """Why the motion fell short, or None."""
    after: Snapshot
    planned_s: float = 0
    stretched: bool = False
    """Whether the top speed made it longer than was asked."""
    took_s: float = 0
    """Longer than planned by the time to settle, and by any wait for a trailing servo."""

    @property
    def ok(self) -> bool:
        return self.failure is None


class Arm:
    """Poses are in the arm's own units; `mapping` converts them to the model's."""

    def __init__(self, servos: Servos, setup: Setup, files: OperatorFiles, check_path: PathCheck) -> None:
        self.servos, self.model, self.files, self._check_path = servos, servos.model, files, check_path
        top = self.model.tuning.top_speed
        self.speed = top if setup.options.max_speed is None else setup.options.max_speed
        if not LOWEST_SPEED <= self.speed <= top:
            raise UsageError(f"--max-speed is {self.speed:g}; give {LOWEST_SPEED:g} to {top:g} degrees a second")
        self._controller = Controller(servos, self.speed)
        self._interlock = setup.interlock
        self.gripper = self._controller.gripper
        self._halts = 0
        self.overheated = False
        """Whether heat alone cut the last motion short."""
        self.motions = 0
        """How many times this process has set it moving."""

    @property
    def saved(self) -> OperatorData:
        return self.files.current

    @property
    def mapping(self) -> JointMapping:
        return self.saved.mapping

    @property
    def snapshot(self) -> Snapshot | None:
        """The last good reading, however old. None until the arm has been reached."""
        return self._controller.snapshot

    @property
    def now_s(self) -> float:
        return self._controller.now_s

    async def read(self, *, afresh: bool = False) -> Snapshot:
        """A reading at most `FRESH_S` old, connecting if need be, or a `ServoFault`."""
        controller, last = self._controller, self.snapshot
        if last and not afresh and not controller.fault and last.age_s <= FRESH_S:
            return last
        timeout_s = _READ_TIMEOUT_S if last else _FIRST_READ_TIMEOUT_S
        with move_on_after(timeout_s):
            fault, last = await self.on_thread(lambda: (controller.fault, controller.snapshot))
            if fault or not last:
                raise ServoFault(fault)
            return last
        raise ServoFault(f"the state is stale: the servos have not been read for over {timeout_s} s")

    def allowed(self, path: list[Pose], now: Snapshot) -> list[Pose]:
        require_safe_for_servos(path, now, self.mapping.travel)
        return path

    def planned_s(self, poses: Sequence[Pose], duration_s: float | None) -> float:
        """How long `follow` allows for going through these poses, without the time to settle."""
        if duration_s is None:
            return shortest_s(length(poses), self.speed / 2)
        return max(duration_s, shortest_s(length(poses), self.speed))

    async def follow(
        self,
        targets: Sequence[JointTarget],
        duration_s: float | None = None,
        progress: Progress | None = None,
        *,
        parking: bool = False,
    ) -> MotionResult:
        """Go through `targets` in straight legs without stopping, and read back the arrival.

        No duration means half the top speed, and 0 the top speed. `parking` ignores heat and the model's limits.
        """
        halts, now = self._halts, await self.read()
        poses = motions.filled(now.setpoint, targets)
        if not parking:
            require_safe_for_servos(targets, now, self.mapping.travel)
        elif refusal := _out_of_range(poses, self.mapping.limits) or now.health.refusal(
            now.telemetry, ALL_JOINTS, parking=True
        ):
            raise Refused(refusal)
        if targets:
            await self._check(poses)
        planned_s = self.planned_s(poses, duration_s)
        # A rest pose lies at the servos' limits, where there is no room to trim out sag.
        loaded, within = (
            (ALL_JOINTS, self.model.tuning.max_trim)
            if parking
            else (_loaded_joints(targets, now), self.model.tuning.arrival_tolerance)
        )
        job = ControlJob(partial(motions.follow, targets=targets, duration_s=planned_s, within=within), loaded=loaded)
        job.stop, job.parking = halts != self._halts, parking
        started_s, stretched = self.now_s, bool(duration_s and planned_s > duration_s)
        failure = await self._run(job, progress)
        return MotionResult(failure, self.snapshot or now, planned_s, stretched, self.now_s - started_s)

    async def grip(self, to: float, progress: Progress | None = None) -> MotionResult:
        """Move the gripper, 0 being shut. Stopping at contact is a success: see `after.holding`."""
        return await self.follow([(None,) * GRIPPER + (to,)], 0, progress)

    async def step(self, target: Pose, seconds: float) -> MotionResult:
        """One of a stream of targets: head for it, cut to the travel, for `seconds`. Nothing waits for arrival."""
        if not all(map(isfinite, target)):
            raise Refused(f"a target must be finite numbers, not {target}")
        halts, now = self._halts, await self.read()
        target = clamp_pose(target, self.mapping.travel)
        self.allowed([target], now)
        await self._check(motions.filled(now.setpoint, [target]))
        loaded = _loaded_joints([target], now)
        job = ControlJob(lambda drive: motions.chase(drive, target, seconds), loaded=loaded, stop=halts != self._halts)
        return MotionResult(await self._run(job), self.snapshot or now, seconds)

    async def dwell(self, seconds: float) -> MotionResult:
        """Let the arm's clock run, sending nothing."""
        now = await self.read()
        failure = await self._run(ControlJob(lambda drive: motions.dwell(drive, seconds), powered=False))
        return MotionResult(failure, self.snapshot or now, seconds)

    def halt(self) -> None:
        self._halts += 1
        self._controller.halt()

    async def settle(self) -> str | None:
        """Why the arm cannot be seen to be still, or None. It never connects."""
        controller, last = self._controller, self.snapshot
        if last is None or (last.still and last.age_s <= FRESH_S and not controller.busy and not controller.fault):
            return None
        while (failure := await self._run(ControlJob(motions.come_to_rest, powered=False))) == STOPPED:
            pass
        return failure

    async def on_thread(self, work: Callable[[], T]) -> T:
        """Run something quick on the controller's thread, just after a read. Only there may `servos` be used."""
        return await _awaited(self._controller.call_soon(work))

    def on_tick(self, watcher: Callable[[], None]) -> None:
        """Call `watcher` on the controller's thread after each good reading, as a recording must to miss no frame."""
        self._controller.watchers.append(watcher)

    async def close(self) -> None:
        with CancelScope(shield=True):
            await to_thread.run_sync(self._controller.close)

    async def _check(self, poses: Sequence[Pose]) -> None:
        async with self.files.pinned():
            self.files.require_fit_to_move()
            await self._check_path(poses, await self.read())

    async def _run(self, job: ControlJob, progress: Progress | None = None) -> str | None:
        if job.powered and not self._interlock.motion_allowed:
            return STOPPED
        self.motions += job.powered
        self._controller.submit(job)
        try:
            return await _awaited(job.ended, progress and (lambda: progress(job.progress)))
        finally:
            self.overheated = job.overheated if job.powered else self.overheated
            if not job.ended.done():
                self._controller.halt(job)


async def _awaited(future: Future[T], meanwhile: Callable[[], None] | None = None) -> T:
    while not future.done():
        await to_thread.run_sync(wait, [future], 0.1, abandon_on_cancel=True)
        if meanwhile:
            meanwhile()
    return future.result()


def require_safe_for_servos(targets: Sequence[JointTarget], now: Snapshot, travel: Ranges) -> None:
    """Refuse a motion that leaves the joints' travel, or loads a servo that is hot or has an alarm set."""
    poses = motions.filled(now.setpoint, targets)
    if refusal := _out_of_range(poses, travel) or now.health.refusal(now.telemetry, _loaded_joints(targets, now)):
        raise Refused(refusal)


def _loaded_joints(targets: Sequence[JointTarget], now: Snapshot) -> set[int]:
    """Moving any arm joint loads them all. Opening the gripper loads nothing, so nothing held is ever stranded."""
    loaded = set(range(GRIPPER)) if motions.named(targets) - {GRIPPER} else set()
    if min(pose[GRIPPER] for pose in motions.filled(now.setpoint, targets)) < now.setpoint[GRIPPER]:
        loaded.add(GRIPPER)
    return loaded


def _out_of_range(poses: Sequence[Pose], ranges: Ranges) -> str | None:
    """A joint that starts outside its range may stay there or come in, but go no further out."""
    for name, (low, high), (start, *later) in zip(JOINTS, ranges, zip(*poses, strict=True), strict=True):
        for value in later:
            if not min(low, start) - 1e-6 <= value <= max(high, start) + 1e-6:
                return f"{name} {value:.1f} is outside this arm's range, {low:g} to {high:g}"
    return None
