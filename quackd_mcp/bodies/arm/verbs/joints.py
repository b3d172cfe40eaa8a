"""The joint-space verbs: `move_joints` and `gripper`."""

from functools import partial
from typing import Any

from pydantic import Field, create_model, model_validator

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.motions import JointTarget, named
from quackd_mcp.bodies.arm.control.state import in_words
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.verbs.arguments import LONGEST_S, Duration, within
from quackd_mcp.bodies.arm.verbs.running import effects_of, grip_in_words, planned, reporting, timing
from quackd_mcp.bodies.seam import Call, Outcome, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

OPEN: JointTarget = (None,) * GRIPPER + (100.0,)
CLOSE: JointTarget = (None,) * GRIPPER + (0.0,)


class Positions(Args):
    @model_validator(mode="after")
    def _some(self) -> "Positions":
        if not self.model_fields_set:
            raise ValueError(f"name at least one of {', '.join(JOINTS)}")
        return self

    @property
    def target(self) -> JointTarget:
        return [getattr(self, name) for name in JOINTS]


class MoveJoints(Args):
    positions: Positions
    duration_s: Duration = None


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
    return create_model("MoveJoints", __base__=MoveJoints, positions=(positions, ...))


def joint_verbs(arm: Arm, scene: PlanningScene) -> list[Verb[Any]]:
    async def check(target: JointTarget) -> None:
        await scene.plan(arm, partial(scene.check, [target]))

    async def move_joints(args: MoveJoints, _: None, call: Call) -> Outcome:
        target = args.positions.target
        moved = await arm.follow([target], args.duration_s, reporting(call, "moving"))
        if moved.failure:
            return Outcome(False, moved.failure)
        reached = in_words(moved.after.position, sorted(named([target])))
        summary = f"reached {reached} {timing(moved, args.duration_s, arm)}"
        if target[GRIPPER] is not None and moved.after.holding:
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
            **planned(arm, lambda args: check(args.positions.target), move_joints),
            timeout_s=LONGEST_S + 720 / arm.speed,
            effects=(ARM_MOTION, GRIP),
            effects_of=lambda args: effects_of([args.positions.target]),
        ),
        Verb(
            "gripper",
            "Open or shut the gripper. Shutting stops at contact, and reports whether something is held.",
            Gripper,
            **planned(arm, lambda args: check(OPEN if args.open else CLOSE), gripper),
            timeout_s=8 + 200 / arm.speed,
            grips=True,
        ),
    ]
