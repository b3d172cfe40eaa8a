"""The arm as verbs see it. Every motion, whoever asks for it, passes through here and under the same limits."""

from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite
from typing import TypeVar

from anyio import CancelScope, move_on_after, to_thread

from quackd_mcp.bodies.arm.control import motions
from quackd_mcp.bodies.arm.control.arrival import Steps
from quackd_mcp.bodies.arm.control.beat import Beat
from quackd_mcp.bodies.arm.control.blending import BLEND_DEG
from quackd_mcp.bodies.arm.control.controller import STOPPED, ControlJob, Controller, Snapshot
from quackd_mcp.bodies.arm.control.drive import Drive
from quackd_mcp.bodies.arm.control.joint_mapping import JointMapping
from quackd_mcp.bodies.arm.control.motions import JointTarget, Stage
from quackd_mcp.bodies.arm.control.operator_data import OperatorData, OperatorFiles
from quackd_mcp.bodies.arm.control.sag import SagModel
from quackd_mcp.bodies.arm.control.servos import ServoFault, Servos
from quackd_mcp.bodies.arm.control.table_watch import CLEAR_M, TableWatch
from quackd_mcp.bodies.arm.control.trajectory import PathSection, Trajectory, length
from quackd_mcp.bodies.arm.models.joints import ALL_JOINTS, GRIPPER, JOINTS, Pose, Ranges, clamp_pose
from quackd_mcp.bodies.seam import STEP_S, Refused, Setup
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.geometry import Box

T = TypeVar("T")
Progress = Callable[[float], None]
PathCheck = Callable[[Sequence[Pose], Snapshot], Awaitable[None]]
"""Given a motion's poses, the start first, it raises `Refused` to forbid the motion."""

FRESH_S = 0.1
LOWEST_SPEED = 1.0
# How long to wait for a reading. The first may have to load the simulator.
_READ_TIMEOUT_S, _FIRST_READ_TIMEOUT_S = 1, 30
_ON_TIME_S = 0.005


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
    left: Stage | None = None
    """The rest of a motion that ended because the gripper shut on something."""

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
        self._sag = SagModel(servos, self.mapping)
        self._controller = Controller(servos, self.speed, self._sag)
        self._interlock = setup.interlock
        self.gripper = self._controller.gripper
        self._physical = servos.identity is not None
        self._halts = 0
        self._beat = Beat()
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

    def trajectory(self, start: Pose, stages: Sequence[Stage], blend_deg: float = BLEND_DEG) -> Trajectory:
        """The goals for going through `stages`. For a long path this is too slow for the event loop."""
        sections = []
        for stage in stages:
            poses = motions.filled(start, stage.targets)
            speed = self.speed * (stage.share if stage.duration_s is None else 1)
            early_s = _early_s(stage) if stage is stages[-1] else 0
            sections.append(PathSection(poses, speed, (stage.duration_s or 0) - early_s, stage.cruise))
            start = poses[-1]
        return Trajectory(sections, blend_deg)

    def expected_s(self, start: Pose, stage: Stage) -> float:
        """How long a stage should take by itself, allowing for servos that cannot sustain the top speed."""
        trajectory = self.trajectory(start, [stage])
        return max(
            stage.duration_s or 0, trajectory.duration_s, length(trajectory.poses) / self.model.tuning.sustained_speed
        )

    async def follow(
        self,
        targets: Sequence[JointTarget],
        duration_s: float | None = None,
        progress: Progress | None = None,
        *,
        parking: bool = False,
    ) -> MotionResult:
        """Go through `targets` as one stage. No duration means half the top speed, and 0 the top speed."""
        return await self.follow_stages([Stage(targets, duration_s)], progress, parking=parking)

    async def follow_stages(
        self,
        stages: Sequence[Stage],
        progress: Progress | None = None,
        *,
        blend_deg: float = BLEND_DEG,
        held: Box | None = None,
        parking: bool = False,
    ) -> MotionResult:
        """Go through every stage's targets without stopping, and read back the arrival.

        Corners are cut by up to `blend_deg`, or by less if that would collide. `parking` ignores heat and the model's
        limits. Meeting the table is a failure, unless something is held and its box is not given as `held`: that is how
        a thing is set down.
        """
        halts, now = self._halts, await self.read()
        targets = [target for stage in stages for target in stage.targets]
        if not parking:
            require_safe_for_servos(targets, now, self.mapping.travel)
        elif refusal := _out_of_range(motions.filled(now.setpoint, targets), self.mapping.limits) or now.health.refusal(
            now.telemetry, ALL_JOINTS, parking=True
        ):
            raise Refused(refusal)
        trajectory = await self._clear_trajectory(now.setpoint, stages, blend_deg)
        asked_s = sum(stage.duration_s or 0 for stage in stages)
        timed = all(stage.duration_s for stage in stages)
        stretched = timed and trajectory.duration_s > asked_s + _ON_TIME_S
        on_time = timed and not stretched
        planned_s = asked_s if on_time else trajectory.duration_s
        # A rest pose lies at the servos' limits, where there is no room to trim out sag.
        loaded, within = (
            (ALL_JOINTS, self.model.tuning.max_trim)
            if parking
            else (_loaded_joints(targets, now), self.model.tuning.arrival_tolerance)
        )
        by_arm, setting_down = motions.named(targets) - {GRIPPER}, now.holding and not held
        table = self._table_watch(trajectory.poses[-1], held) if by_arm and not (parking or setting_down) else None

        def plan(drive: Drive) -> Steps:
            due_s = self._beat.begin(drive.clock_s, asked_s) if on_time else None
            return motions.follow(drive, trajectory, motions.named(targets), within, due_s, table, stages[-1].hurried)

        job = ControlJob(plan, loaded=loaded, parking=parking, stop=halts != self._halts)
        failure = await self._run(job, progress, rechecked=len(stages) > 1 or planned_s > STEP_S)
        self._beat.end(self.now_s, kept=on_time and not failure)
        left = None
        if failure == motions.GRIPPED:
            poses = trajectory.after(job.progress * trajectory.duration_s)
            left_s = None if stages[-1].duration_s is None else asked_s * (1 - job.progress)
            left = replace(stages[-1], targets=motions.only(motions.named(targets), poses), duration_s=left_s)
        return MotionResult(failure, self.snapshot or now, planned_s, stretched, job.took_s, left)

    async def grip(self, to: float, progress: Progress | None = None) -> MotionResult:
        """Move the gripper, 0 being shut. Stopping at contact is a success: see `after.holding`."""
        return await self.follow([(None,) * GRIPPER + (to,)], 0, progress)

    def pose_for(self, action: Pose) -> Pose:
        """Where a policy's action puts the arm. On a real arm it learned to aim above that, by the sag."""
        within = clamp_pose(action, self.mapping.limits)
        return self._sag.settled(within) if self._physical and all(map(isfinite, action)) else action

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

    def _table_watch(self, end: Pose, held: Box | None) -> TableWatch | None:
        table_m = self.saved.profile.table_m
        table = TableWatch(self.mapping, table_m or 0.0, held, physical=self._physical, aligned=table_m is not None)
        # A pose that was taught on the arm may lie on the table.
        return table if table.clearance_m(end) > table.touching_m(end) + CLEAR_M else None

    async def _clear_trajectory(self, start: Pose, stages: Sequence[Stage], blend_deg: float) -> Trajectory:
        """The one with the widest blends that pass the path check. With none, the arm stops at each sharp corner."""
        legs = sum(len(stage.targets) for stage in stages)
        for blend in (blend_deg, blend_deg / 4) if legs > 1 else ():
            trajectory = await to_thread.run_sync(self.trajectory, start, stages, blend, abandon_on_cancel=True)
            with suppress(Refused):
                await self._check([*trajectory.poses, trajectory.poses[-1]])
                return trajectory
        if legs:
            await self._check(motions.filled(start, [target for stage in stages for target in stage.targets]))
        return await to_thread.run_sync(self.trajectory, start, stages, 0, abandon_on_cancel=True)

    async def _check(self, poses: Sequence[Pose]) -> None:
        async with self.files.pinned():
            self.files.require_fit_to_move()
            await self._check_path(poses, await self.read())

    async def _run(self, job: ControlJob, progress: Progress | None = None, *, rechecked: bool = False) -> str | None:
        """A motion that is `rechecked` ends if the operator changes what it was planned with, such as the boxes."""
        changed = None

        async def meanwhile() -> None:
            nonlocal changed
            if progress:
                progress(job.progress)
            if rechecked and not job.ended.done():
                await self.files.try_refresh()
                try:
                    self.files.require_fit_to_move()
                except Refused as refusal:
                    changed = str(refusal)
                    self._controller.halt(job)

        if job.powered and not self._interlock.motion_allowed:
            return STOPPED
        self.motions += job.powered
        self._sag.mapping = self.mapping
        self._controller.submit(job)
        try:
            failure = await _awaited(job.ended, meanwhile)
            return changed if changed and failure == STOPPED else failure
        finally:
            self.overheated = job.overheated if job.powered else self.overheated
            if not job.ended.done():
                self._controller.halt(job)


def _early_s(stage: Stage) -> float:
    """How long before the end of a stage its goals end. A very short stage still gives most of its time to moving."""
    return min(motions.TRAILING_S, (stage.duration_s or 0) / 2)


async def _awaited(future: Future[T], meanwhile: Callable[[], Awaitable[None]] | None = None) -> T:
    while not future.done():
        await to_thread.run_sync(wait, [future], 0.1, abandon_on_cancel=True)
        if meanwhile:
            await meanwhile()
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
