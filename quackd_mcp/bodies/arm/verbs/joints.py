"""The joint-space verbs: `move_joints` and `gripper`."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, create_model, model_validator

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.motions import JointTarget, Stage, named
from quackd_mcp.bodies.arm.control.saved_poses import MOST_VIA
from quackd_mcp.bodies.arm.control.state import in_words
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.verbs.arguments import LONGEST_PATH_S, VIA, Duration, Move, Touch, within
from quackd_mcp.bodies.arm.verbs.running import (
    PlannedMove,
    effects_of,
    follow_clear,
    grip_in_words,
    longest_move_s,
    path_seconds,
    planned,
    planned_move,
    reporting,
    timing,
)
from quackd_mcp.bodies.seam import Call, Outcome, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

OPEN: JointTarget = (None,) * GRIPPER + (100.0,)
CLOSE: JointTarget = (None,) * GRIPPER + (0.0,)
_OBJECTS = WithJsonSchema(
    {
        "type": "array",
        "maxItems": MOST_VIA,
        "items": {"type": "object", "properties": {name: {"type": "number"} for name in JOINTS}},
    }
)


class Positions(Args):
    @model_validator(mode="after")
    def _some(self) -> "Positions":
        if not self.model_fields_set:
            raise ValueError(f"name at least one of {', '.join(JOINTS)}")
        return self

    @property
    def target(self) -> JointTarget:
        return [getattr(self, name) for name in JOINTS]


class MoveJoints(Move):
    positions: Positions
    duration_s: Duration = None
    via: list[Positions] | None = None
    touch: Touch = None

    @property
    def targets(self) -> list[JointTarget]:
        return [each.target for each in (*(self.via or ()), self.positions)]


class Gripper(Args):
    open: bool = True


def _move_arguments(arm: Arm) -> type[MoveJoints]:
    fields: dict[str, Any] = {
        name: (within(arm, joint), Field(default_factory=lambda: None)) for joint, name in enumerate(JOINTS)
    }
    positions = create_model(
        "Positions",
        __base__=Positions,
        __doc__="Degrees; the gripper 0 (shut) to 100 (open). Joints left out stay where they are.",
        __cls_kwargs__={"json_schema_extra": {"minProperties": 1}},
        **fields,
    )
    # The schema leaves the ranges out of `via`, since a second copy of them would lengthen every prompt.
    via = Annotated[list[positions], Field(max_length=MOST_VIA), _OBJECTS] | None
    described = Field(None, description=f"More positions, {VIA}")
    return create_model("MoveJoints", __base__=MoveJoints, positions=(positions, ...), via=(via, described))


def joint_verbs(arm: Arm, scene: PlanningScene) -> list[Verb[Any]]:
    def checked(args: MoveJoints, now: Snapshot) -> PlannedMove:
        with scene.touching(args.touch):
            scene.check(args.targets, now)
        return planned_move(arm, args.targets, now, args.duration_s, bool(args.via))

    async def move_joints(args: MoveJoints, plan: PlannedMove, call: Call) -> Outcome:
        with scene.touching(args.touch):
            moved = await follow_clear(arm, scene, [Stage(plan.targets, args.duration_s)], reporting(call, "moving"))
        if moved.failure:
            return Outcome(False, moved.failure)
        reached = in_words(moved.after.position, sorted(named(plan.targets)))
        summary = f"reached {reached} {timing(moved, args.duration_s, arm)}"
        if GRIPPER in named(plan.targets) and moved.after.holding:
            summary += f"; {grip_in_words(moved)}"
        return Outcome(True, summary, {"duration_s": round(moved.planned_s, 2), "stretched": moved.stretched})

    async def gripper(args: Gripper, _: None, call: Call) -> Outcome:
        moved = await arm.follow([OPEN if args.open else CLOSE], 0, reporting(call, "moving the gripper"))
        return Outcome(moved.ok, moved.failure or grip_in_words(moved))

    # The timeouts allow for the longest motion at the operator's speed, with the servos trailing.
    return [
        Verb(
            "move_joints",
            "Move joints to angles, all arriving together. Reports the angles that were reached.",
            _move_arguments(arm),
            **planned(arm, lambda args: scene.plan(arm, partial(checked, args)), move_joints),
            timeout_s=LONGEST_PATH_S + longest_move_s(arm),
            seconds_of=path_seconds,
            effects=(ARM_MOTION, GRIP),
            effects_of=lambda args: effects_of(args.targets),
        ),
        Verb(
            "gripper",
            "Open or shut the gripper. Shutting stops at contact, and reports whether something is held.",
            Gripper,
            **planned(arm, lambda args: scene.plan(arm, partial(scene.check, [OPEN if args.open else CLOSE])), gripper),
            timeout_s=8 + 200 / arm.speed,
            grips=True,
        ),
    ]
