"""One spell of a policy in charge: look, ask, and play its actions through the arm's usual limits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from anyio import move_on_after, to_thread

from quackd_mcp.bodies.arm.control.arm import Arm, MotionResult, Progress
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose
from quackd_mcp.bodies.arm.policy.process import PolicyProcess
from quackd_mcp.bodies.arm.policy.units import UnitConversion
from quackd_mcp.bodies.arm.policy.worker import Actions, PolicyObservation
from quackd_mcp.bodies.camera import Camera
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError

FPS = 30
"""LeRobot's default rate. A checkpoint does not record its own."""
# Long enough for the policy to lift what it has gripped.
HELD_S = 1.5
PATIENCE_S = 2.0

CameraInputs = Mapping[str, tuple[Camera, tuple[int, int] | None]]
"""For each camera that the policy knows: ours, and the size that it wants."""


@dataclass
class Segment:
    arm: Arm
    policy: PolicyProcess
    cameras: CameraInputs
    conversion: UnitConversion
    now: Callable[[], float]
    progress: Progress
    until_held: bool

    actions: int = 0
    refused: int = 0
    """How many of them failed a check, and moved at most the gripper."""
    cut: int = 0
    """How many were outside the arm's range, and were cut to it."""
    travel: float = 0
    """The furthest that any joint was seen from where it began."""
    took_s: float = 0
    _passed_at: float = 0
    _held_since: float | None = None

    async def run(self, task: str, seconds: float) -> str | None:
        """Why it ended early, or None. A failure before the first action is raised, because nothing has moved."""
        self._start = (await self.arm.read()).position
        self._began, self._seconds = self.now(), seconds
        try:
            while not self._over():
                if failure := await self._play(await self._ask(task)):
                    return failure
        except QuackdError as error:
            if not self.actions:
                raise Refused(str(error)) from None
            return str(error)
        finally:
            self.took_s = self.now() - self._began
        return None

    def _left_s(self) -> float:
        return self._began + self._seconds - self.now()

    def _over(self) -> bool:
        held = self._held_since is not None and self.now() - self._held_since >= HELD_S
        return self._left_s() < 1 / FPS or (self.until_held and held)

    async def _ask(self, task: str) -> Actions:
        """The arm holds meanwhile, and the time counts."""
        with move_on_after(float("inf") if self.arm.servos.virtual_time else self._left_s()):
            images = {}
            for name, (camera, size) in self.cameras.items():
                image = await camera.fresh()
                images[name] = await to_thread.run_sync(image.resize, size or image.size, abandon_on_cancel=True)
            position = self.conversion.to_policy((await self.arm.read()).position)
            actions = await self.policy.act(PolicyObservation(task, position, images, first=not self.actions))
            if not actions or any(len(action) != len(JOINTS) for action in actions):
                raise QuackdError(f"the policy must answer with actions of {len(JOINTS)} numbers")
            return [self.conversion.to_arm(action) for action in actions]
        return []

    async def _play(self, actions: Actions) -> str | None:
        """Keep to the policy's own timing: an action whose moment has passed is skipped."""
        began, index = self.now(), 0
        while index < len(actions) and not self._over():
            moved = await self._step(actions[index], max(began + (index + 1) / FPS - self.now(), 0.001))
            self._note(actions[index], moved.after.position, moved.after.holding)
            if moved.failure:
                return moved.failure
            index = max(index + 1, int((self.now() - began) * FPS))
        return None

    async def _step(self, action: Pose, seconds: float) -> MotionResult:
        """Policies graze the table as they grasp, so after a refusal the arm waits a while for one that passes."""
        try:
            moved = await self.arm.step(self.arm.pose_for(action), seconds)
            self._passed_at = self.now()
            return moved
        except Refused as refusal:
            self.refused += 1
            if not self.actions or self.now() - self._passed_at > PATIENCE_S:
                raise Refused(f"the policy's action was refused: {refusal}") from None
        try:
            return await self.arm.step((*(await self.arm.read()).setpoint[:GRIPPER], action[GRIPPER]), seconds)
        except Refused:
            return await self.arm.dwell(seconds)

    def _note(self, action: Pose, position: Pose, holding: bool) -> None:
        self.actions += 1
        self.cut += any(
            not low <= value <= high for value, (low, high) in zip(action, self.arm.mapping.travel, strict=True)
        )
        self.travel = max(self.travel, *(abs(now - was) for now, was in zip(position, self._start, strict=True)))
        if not holding:
            self._held_since = None
        elif self._held_since is None:
            self._held_since = self.now()
        self.progress(1 - self._left_s() / self._seconds)
