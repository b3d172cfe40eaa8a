"""Everything that the operator has saved about one arm, as one immutable version, read off the event loop."""

import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any, TypeVar

from anyio import move_on_after, to_thread
from pydantic import BaseModel

from quackd_mcp.bodies.arm.control.joint_mapping import JointMapping, Profile, profile_store
from quackd_mcp.bodies.arm.control.saved_camera import UNCALIBRATED, CameraCalibration, camera_store
from quackd_mcp.bodies.arm.control.saved_poses import KEEP_OUTS, KeepOut, KeepOuts, PoseLibrary, library_store
from quackd_mcp.bodies.arm.control.servos import Servos
from quackd_mcp.bodies.arm.models.joints import Pose, clamp_pose
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.store import Store

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

CHANGED = "the operator has just changed what is saved for this arm; call again to plan with it"
# How long a reading of the arm waits for the disk. The reply to `stop` includes one.
_DISK_TIMEOUT_S = 0.25


@dataclass(frozen=True)
class OperatorData:
    """A file that cannot be read counts as empty here, and its error is in `damage`."""

    profile: Profile
    mapping: JointMapping
    boxes: tuple[KeepOut, ...]
    library: PoseLibrary
    measured: CameraCalibration | None
    damage: Mapping[str, str]
    """By the names `profile`, `boxes`, `library` and `camera`."""

    @property
    def rest(self) -> Pose | None:
        """The saved rest pose, or as near it as the servos will go."""
        saved = self.profile.rest
        return saved and clamp_pose(saved, self.mapping.limits)

    def require(self, *parts: str) -> None:
        """Refuse if one of these files is damaged."""
        for part in parts:
            if part in self.damage:
                raise Refused(self.damage[part])

    def require_safety_data(self) -> None:
        """No path can be checked without the alignment and the keep-out boxes."""
        self.require("profile", "boxes")

    def camera(self) -> CameraCalibration:
        self.require("profile", "camera")
        if self.measured is None:
            raise Refused(UNCALIBRATED)
        return self.measured

    def extends(self, old: "OperatorData") -> bool:
        """Whether a motion that was planned with `old` is still right: at most, new names were saved."""
        new, was = self.library, old.library
        return self is old or (
            (self.profile, self.boxes, self.measured) == (old.profile, old.boxes, old.measured)
            and was.poses.items() <= new.poses.items()
            and was.motions.items() <= new.motions.items()
        )


class OperatorFiles:
    """One arm's stores. `current` follows them, but never changes while a verb or a motion is using it."""

    def __init__(self, robot: str, servos: Servos, camera: CameraCalibration | None = None) -> None:
        """`camera` stands in until a calibration is saved."""
        self.robot, self._servos, self._default_camera = robot, servos, camera
        self.key = servos.identity or robot
        """What this arm's data is filed under. A real arm's changes when it is calibrated again."""
        self.profile, self.library = profile_store(self.key), library_store(self.key)
        self._camera = camera_store(self.key)
        self._lock = threading.Lock()
        self._stamps: list[object] = []
        self._reading_since = inf
        self._users = 0
        self.newest: OperatorData
        self._reload()
        self.current: OperatorData = self.newest

    def binding(self, kept: KeepOuts) -> tuple[KeepOut, ...]:
        return tuple(box for box in kept.boxes if box.robot == self.robot or box.arm == self.key)

    async def refresh(self) -> None:
        await to_thread.run_sync(self._reload, abandon_on_cancel=True)
        if not self._users:
            self.current = self.newest

    async def try_refresh(self) -> None:
        """For stopping and letting go, which go on with the last version if the disk does not answer."""
        if monotonic() - self._reading_since < _DISK_TIMEOUT_S:
            with move_on_after(_DISK_TIMEOUT_S):
                await self.refresh()

    @asynccontextmanager
    async def pinned(self) -> AsyncIterator[None]:
        """Refresh, then keep `current` as it is until the block ends."""
        await self.refresh()
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1

    def require_fit_to_move(self) -> None:
        self.newest.require_safety_data()
        if not self.newest.extends(self.current):
            raise Refused(CHANGED)
        self.current.require_safety_data()

    async def change(self, store: Store[M], edit: Callable[[M], T]) -> T:
        """Run `edit` under the store's lock, on a thread, and take up the result."""

        def update() -> T:
            with store.update() as data:
                return edit(data)

        result = await to_thread.run_sync(update, abandon_on_cancel=True)
        await self.refresh()
        return result

    def _reload(self) -> None:
        stores: list[Store[Any]] = [self.profile, KEEP_OUTS, self.library, self._camera]
        with self._lock:
            self._reading_since = monotonic()
            try:
                # Stamped before they are read, so that a write in between is seen next time.
                stamps = [store.stamp() for store in stores]
                if stamps != self._stamps or self.newest.damage:
                    self.newest, self._stamps = self._read(), stamps
            finally:
                self._reading_since = inf

    def _read(self) -> OperatorData:
        damage: dict[str, str] = {}

        def read(part: str, store: Store[M]) -> M:
            try:
                return store.read()
            except QuackdError as error:
                damage[part] = str(error)
                return store.model()

        profile, servos = read("profile", self.profile), self._servos
        if profile.arm_model != servos.model.name:
            # Another model's offsets are still the best guess, but not good enough for the narrow table margin.
            profile.table_m = None
        return OperatorData(
            profile,
            JointMapping(servos.model, servos.limits, servos.jaw_span_deg, profile.sign, profile.offset_deg),
            self.binding(read("boxes", KEEP_OUTS)),
            read("library", self.library),
            read("camera", self._camera).measured or self._default_camera,
            damage,
        )
