"""What only the operator may do: name poses and motions, fence off boxes, and align the arm. None of it moves."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from anyio import to_thread
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.joint_mapping import Profile
from quackd_mcp.bodies.arm.control.saved_poses import (
    KEEP_OUTS,
    MOST_NAMES,
    MOST_STEPS,
    ArmPose,
    KeepOut,
    KeepOuts,
    Name,
    PoseLibrary,
    SavedPose,
    Step,
    a_pose_name,
    known_name,
)
from quackd_mcp.bodies.arm.control.state import by_name, in_words
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose
from quackd_mcp.bodies.arm.planning.planning_scene import ALIGNED_MARGIN_M, PlanningScene
from quackd_mcp.bodies.seam import Command, Outcome, Refused
from quackd_mcp.common.geometry import Vector, in_metres
from quackd_mcp.common.schema import Closed, explain
from quackd_mcp.common.store import Store

A = TypeVar("A", bound=Closed)
M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

_NEXT_START = "It binds at once, though a running server's tool list keeps the names that it started with"
_NO_ARM = (
    "nothing was saved, because lerobot:real without --address is no particular arm. "
    "Give --robot the arm's saved name, or add --address"
)


class _Named(Closed):
    name: Name


class _Listing(Closed):
    kind: Literal["poses", "motions", "boxes"]


class _Forget(_Named):
    kind: Literal["pose", "motion"]


class _NewPose(Closed):
    name: Annotated[str, AfterValidator(a_pose_name)]
    joints: ArmPose | None = None


class _NewMotion(_Named):
    steps: Annotated[list[Step], Field(min_length=1, max_length=MOST_STEPS)]


class _NewBox(_Named):
    corner: Vector
    opposite: Vector


class _Touches(Closed):
    ahead: ArmPose
    touches: Annotated[list[ArmPose], Field(min_length=6, max_length=100)]
    reversed: list[str] = []


def _command(model: type[A], run: Callable[[A], Awaitable[Outcome]]) -> Command:
    async def checked(arguments: Mapping[str, Any]) -> Outcome:
        try:
            return await run(model.model_validate(arguments))
        except ValidationError as error:
            raise Refused(explain(error)) from None

    return Command(checked)


def _put(taken: dict[str, T], name: str, value: T) -> str:
    if name not in taken and len(taken) >= MOST_NAMES:
        raise Refused(f"{MOST_NAMES} are saved already, which is the limit; remove one first")
    done = "replaced" if name in taken else "saved"
    taken[name] = value
    return done


def _box_in_words(box: KeepOut) -> str:
    spans = (f"{axis} {low:g} to {high:g}" for axis, low, high in zip("xyz", box.low, box.high, strict=True))
    return f"{box.name}: {', '.join(spans)}"


class Teaching:
    def __init__(self, arm: Arm, scene: PlanningScene) -> None:
        self._scene, self._arm, self._files = scene, arm, arm.files
        self.commands = {
            "joints": _command(Closed, self.joints),
            "filed-under": _command(Closed, self.filed_under),
            "saved": _command(_Listing, self.saved),
            "save-pose": _command(_NewPose, self.save_pose),
            "save-motion": _command(_NewMotion, self.save_motion),
            "forget": _command(_Forget, self.forget),
            "keep-out": _command(_NewBox, self.keep_out),
            "let-in": _command(_Named, self.let_in),
            "align": _command(_Touches, self.align),
        }

    async def joints(self, _: Closed) -> Outcome:
        pose = (await self._arm.read(afresh=True)).position[:GRIPPER]
        return Outcome(True, self._in_words(pose), {"joints": list(pose)})

    async def filed_under(self, _: Closed) -> Outcome:
        return Outcome(True, self._files.key)

    async def saved(self, asked: _Listing) -> Outcome:
        """A line for each pose, motion or box."""
        saved = self._arm.saved
        if asked.kind == "boxes":
            saved.require("boxes")
            lines = [_box_in_words(box) for box in saved.boxes]
        elif asked.kind == "motions":
            saved.require("library")
            lines = [f"{name}: {len(steps)} steps" for name, steps in saved.library.motions.items()]
        else:
            saved.require("profile", "library")
            lines = [f"{name}: {self._in_words(pose)}" for name, pose in self._scene.poses().items()]
        return Outcome(True, f"{len(lines)} {asked.kind}", {asked.kind: lines})

    async def save_pose(self, new: _NewPose) -> Outcome:
        if new.joints:
            self._in_range(new.joints)
        elif unfit := (await self._arm.read(afresh=True)).telemetry.unfit:
            raise Refused(unfit)
        joints = new.joints or (await self._arm.read()).position[:GRIPPER]
        pose = SavedPose.model_validate({"joints": joints, "proven": new.joints is None})
        done = await self._save(self._files.library, lambda kept: _put(kept.poses, new.name, pose))
        return Outcome(True, f"{done} the pose {new.name}: {self._in_words(joints)}. {_NEXT_START}")

    async def save_motion(self, new: _NewMotion) -> Outcome:
        done = await self._save(self._files.library, lambda kept: _put(kept.motions, new.name, new.steps))
        return Outcome(True, f"{done} the motion {new.name}, of {len(new.steps)} steps. {_NEXT_START}")

    async def forget(self, old: _Forget) -> Outcome:
        def remove(kept: PoseLibrary) -> None:
            names = kept.poses if old.kind == "pose" else kept.motions
            del names[known_name(old.name, names, f"saved {old.kind}")]

        await self._files.change(self._files.library, remove)
        return Outcome(True, f"removed the {old.kind} {old.name}. {_NEXT_START}")

    async def keep_out(self, new: _NewBox) -> Outcome:
        low, high = zip(*map(sorted, zip(new.corner, new.opposite, strict=True)), strict=True)
        box = KeepOut(name=new.name, low=low, high=high, robot=self._files.robot, arm=self._files.key)

        def add(kept: KeepOuts) -> str:
            ours = {each.name: each for each in self._files.binding(kept)}
            kept.boxes = [*(each for each in kept.boxes if each != ours.get(new.name)), box]
            return _put(ours, new.name, box)

        done = await self._save(KEEP_OUTS, add)
        return Outcome(True, f"{done} the keep-out box {_box_in_words(box)}. It binds from the next motion")

    async def let_in(self, old: _Named) -> Outcome:
        def remove(kept: KeepOuts) -> KeepOut:
            ours = {each.name: each for each in self._files.binding(kept)}
            box = ours[known_name(old.name, ours, "keep-out box")]
            kept.boxes.remove(box)
            return box

        return Outcome(True, f"removed the keep-out box {_box_in_words(await self._files.change(KEEP_OUTS, remove))}")

    async def align(self, seen: _Touches) -> Outcome:
        if not self._scene.hardware:
            raise Refused("a simulated arm is the model itself, so there is nothing to align")
        await self._scene.load()
        from quackd_mcp.bodies.arm.planning.alignment import aligned

        sign: tuple[Literal[1, -1], ...] = tuple(-1 if name in seen.reversed else 1 for name in JOINTS[:GRIPPER])
        found = await to_thread.run_sync(aligned, self._arm.model, seen.ahead, seen.touches, sign)

        def align(profile: Profile) -> None:
            profile.sign, profile.offset_deg, profile.table_m = sign, found.offset_deg, found.table_m
            profile.arm_model = self._arm.model.name

        await self._save(self._files.profile, align)
        offsets = ", ".join(f"{name} {offset:+g}" for name, offset in by_name(found.offset_deg).items())
        return Outcome(
            True,
            f"aligned. Offsets in degrees: {offsets}. The table is at z={found.table_m:g}, and every touch lies within "
            f"{found.misfit_m * 1000:.1f} mm of it. The table margin is now {ALIGNED_MARGIN_M * 1000:g} mm",
        )

    async def _save(self, store: Store[M], edit: Callable[[M], T]) -> T:
        if self._scene.hardware and self._arm.servos.identity is None:
            raise Refused(_NO_ARM)
        return await self._files.change(store, edit)

    def _in_words(self, pose: Pose) -> str:
        tool = self._arm.model.tool_position(self._scene.angles((*pose, 0)))
        return f"{in_words(pose, range(GRIPPER))}; tool at {in_metres(tool)}"

    def _in_range(self, pose: Pose) -> None:
        for name, value, (low, high) in zip(JOINTS, pose, self._arm.mapping.travel, strict=False):
            if not low <= value <= high:
                raise Refused(f"{name} {value:g} is outside this arm's range, {low:g} to {high:g}")
