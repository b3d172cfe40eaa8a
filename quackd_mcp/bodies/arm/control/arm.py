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
from quackd_mcp.bodies.arm.control.drive import MOST_TRIM, TOP_SPEED
from quackd_mcp.bodies.arm.control.joint_mapping import JointMapping
from quackd_mcp.bodies.arm.control.motions import Target
from quackd_mcp.bodies.arm.control.operator_data import OperatorData, OperatorFiles
from quackd_mcp.bodies.arm.control.servos import GRIPPER, JOINTS, Pose, Ranges, ServoFault, Servos, clamp
from quackd_mcp.bodies.arm.control.trajectory import length, shortest_s
from quackd_mcp.bodies.seam import Refused, Setup
from quackd_mcp.common.errors import UsageError

T = TypeVar("T")
Progress = Callable[[float], None]

ALL = range(len(JOINTS))
FRESH_S = 0.1
LOWEST_SPEED = 1.0
_PATIENCE_S, _LOADING_S = 1, 30


@dataclass(frozen=True)
class Moved:
    trouble: str | None
    """Why the motion fell short, or None."""
    after: Snapshot
    planned_s: float = 0
    stretched: bool = False
    """Whether the top speed made it longer than was asked."""
    took_s: float = 0
    """Longer than planned by the time to settle, and by any wait for a trailing servo."""

    @property
    def ok(self) -> bool:
        return self.trouble is None


class Arm:
    """Poses are in the arm's own units; `frame` converts them to the model's."""

    def __init__(self, servos: Servos, setup: Setup) -> None:
        self.servos = servos
        self.speed = TOP_SPEED if setup.options.max_speed is None else setup.options.max_speed
        if not LOWEST_SPEED <= self.speed <= TOP_SPEED:
            raise UsageError(f"--max-speed is {self.speed:g}; give {LOWEST_SPEED:g} to {TOP_SPEED:g} degrees a second")
        self.files = OperatorFiles(setup.name, servos)
        self.key = self.files.key
        self.check_path: Callable[[Sequence[Pose]], Awaitable[None]] | None = None
        """Awaited before every motion with its whole poses, the start first. It raises `Refused` to forbid it."""
        self._controller = Controller(servos, self.speed)
        self._interlock = setup.interlock
        self.gripper = self._controller.gripper
        self._halts = 0
        self.overheated = False
        """Whether heat alone cut the last motion short."""
        self.motions = 0
        """How many times this process has set it moving."""

    @property
    def driven(self) -> bool:
        return self.motions > 0

    @property
    def saved(self) -> OperatorData:
        return self.files.current

    @property
    def frame(self) -> JointMapping:
        return self.saved.frame

    @property
    def snapshot(self) -> Snapshot | None:
        """The last good reading, however old. None until the arm has been reached."""
        return self._controller.snapshot

    @property
    def now_s(self) -> float:
        return self._controller.now_s

    async def look(self, *, afresh: bool = False) -> Snapshot:
        """A reading at most `FRESH_S` old, connecting if need be, or a `ServoFault`."""
        controller, last = self._controller, self.snapshot
        if last and not afresh and not controller.fault and last.age_s <= FRESH_S:
            return last
        patience_s = _PATIENCE_S if last else _LOADING_S
        with move_on_after(patience_s):
            fault, last = await self.on_thread(lambda: (controller.fault, controller.snapshot))
            if fault or not last:
                raise ServoFault(fault)
            return last
        raise ServoFault(f"the state is stale: the servos have not been read for over {patience_s} s")

    def objection(self, targets: Sequence[Target], now: Snapshot) -> str | None:
        """Why `follow` would refuse, short of `check_path`."""
        poses = motions.filled(now.aim, targets)
        return _out_of_range(poses, self.frame.travel) or now.health.objection(now.seen, _strained(targets, now))

    def allowed(self, path: list[Pose], now: Snapshot) -> list[Pose]:
        """`path`, unless there is an objection to it, which is raised."""
        if refusal := self.objection(path, now):
            raise Refused(refusal)
        return path

    def planned_s(self, poses: Sequence[Pose], duration_s: float | None) -> float:
        """How long `follow` allows for going through these poses, without the time to settle."""
        if duration_s is None:
            return shortest_s(length(poses), self.speed / 2)
        return max(duration_s, shortest_s(length(poses), self.speed))

    async def follow(
        self,
        targets: Sequence[Target],
        duration_s: float | None = None,
        progress: Progress | None = None,
        *,
        parking: bool = False,
    ) -> Moved:
        """Go through `targets` in straight legs without stopping, and read back the arrival.

        No duration means half the top speed, and 0 the top speed. `parking` ignores heat and the model's limits.
        """
        halts, now = self._halts, await self.look()
        poses = motions.filled(now.aim, targets)
        if parking:
            refusal = _out_of_range(poses, self.frame.limits) or now.health.objection(now.seen, ALL, parking=True)
        else:
            refusal = self.objection(targets, now)
        if refusal:
            raise Refused(refusal)
        if targets:
            await self._check(poses)
        planned_s = self.planned_s(poses, duration_s)
        # A rest pose lies at the servos' limits, where there is no room to trim out sag.
        strained, within = (ALL, MOST_TRIM) if parking else (_strained(targets, now), motions.ARRIVED)
        job = ControlJob(
            partial(motions.follow, targets=targets, duration_s=planned_s, within=within), strained=strained
        )
        job.stop, job.parking = halts != self._halts, parking
        started_s, stretched = self.now_s, bool(duration_s and planned_s > duration_s)
        trouble = await self._run(job, progress)
        return Moved(trouble, self.snapshot or now, planned_s, stretched, self.now_s - started_s)

    async def grip(self, to: float, progress: Progress | None = None) -> Moved:
        """Move the gripper, 0 being shut. Stopping at contact is a success: see `after.holding`."""
        return await self.follow([(None,) * GRIPPER + (to,)], 0, progress)

    async def step(self, target: Pose, seconds: float) -> Moved:
        """One of a stream of targets: head for it, cut to the travel, for `seconds`. Nothing waits for arrival."""
        if not all(map(isfinite, target)):
            raise Refused(f"a target must be finite numbers, not {target}")
        halts, now = self._halts, await self.look()
        target = tuple(clamp(value, *ends) for value, ends in zip(target, self.frame.travel, strict=False))
        self.allowed([target], now)
        await self._check(motions.filled(now.aim, [target]))
        strained = _strained([target], now)
        job = ControlJob(
            lambda drive: motions.chase(drive, target, seconds), strained=strained, stop=halts != self._halts
        )
        return Moved(await self._run(job), self.snapshot or now, seconds)

    async def dwell(self, seconds: float) -> Moved:
        """Let the arm's clock run, sending nothing."""
        now = await self.look()
        trouble = await self._run(ControlJob(lambda drive: motions.dwell(drive, seconds), powered=False))
        return Moved(trouble, self.snapshot or now, seconds)

    def halt(self) -> None:
        self._halts += 1
        self._controller.halt()

    async def settle(self) -> str | None:
        """Why the arm cannot be seen to be still, or None. It never connects."""
        controller, last = self._controller, self.snapshot
        if last is None or (last.still and last.age_s <= FRESH_S and not controller.busy and not controller.fault):
            return None
        while (trouble := await self._run(ControlJob(motions.come_to_rest, powered=False))) == STOPPED:
            pass
        return trouble

    async def on_thread(self, work: Callable[[], T]) -> T:
        """Run something quick on the controller's thread, just after a read. Only there may `servos` be used."""
        return await _awaited(self._controller.errand(work))

    def on_tick(self, watcher: Callable[[], None]) -> None:
        """Call `watcher` on the controller's thread after each good reading, as a recording must to miss no frame."""
        self._controller.watchers.append(watcher)

    async def close(self) -> None:
        with CancelScope(shield=True):
            await to_thread.run_sync(self._controller.close)

    async def _check(self, poses: Sequence[Pose]) -> None:
        async with self.files.pinned():
            self.files.require_fit_to_move()
            if self.check_path:
                await self.check_path(poses)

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


def _strained(targets: Sequence[Target], now: Snapshot) -> set[int]:
    """Moving any arm joint loads them all. Opening the gripper loads nothing, so nothing held is ever stranded."""
    strained = set(range(GRIPPER)) if motions.named(targets) - {GRIPPER} else set()
    if min(pose[GRIPPER] for pose in motions.filled(now.aim, targets)) < now.aim[GRIPPER]:
        strained.add(GRIPPER)
    return strained


def _out_of_range(poses: Sequence[Pose], ranges: Ranges) -> str | None:
    """A joint that starts outside its range may stay there or come in, but go no further out."""
    for name, (low, high), (start, *later) in zip(JOINTS, ranges, zip(*poses, strict=True), strict=True):
        for value in later:
            if not min(low, start) - 1e-6 <= value <= max(high, start) + 1e-6:
                return f"{name} {value:.1f} is outside this arm's range, {low:g} to {high:g}"
    return None
