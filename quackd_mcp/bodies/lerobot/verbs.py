"""The joint-space verbs: `move_joints` and `gripper`."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, WrapValidator, create_model, model_validator
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from quackd_mcp.bodies.lerobot.arm import Arm, Moved, Progress
from quackd_mcp.bodies.lerobot.motion.space import Space
from quackd_mcp.bodies.lerobot.moves import Target, named
from quackd_mcp.bodies.lerobot.reading import in_words
from quackd_mcp.bodies.lerobot.servos import GRIPPER, JOINTS, Ranges
from quackd_mcp.bodies.seam import Call, Outcome, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

OPEN: Target = (None,) * GRIPPER + (100.0,)
CLOSE: Target = (None,) * GRIPPER + (0.0,)
LONGEST_S = 12

Duration = Annotated[
    Annotated[float, Field(ge=0.2, le=LONGEST_S)] | None,
    Field(description="Stretched if too short for the top speed. Leave it out for half the top speed."),
]


class Positions(Args):
    @model_validator(mode="after")
    def _some(self) -> "Positions":
        if not self.model_fields_set:
            raise ValueError(f"name at least one of {', '.join(JOINTS)}")
        return self

    @property
    def target(self) -> Target:
        return [getattr(self, name) for name in JOINTS]


class MoveJoints(Args):
    positions: Positions
    duration_s: Duration = None


class Gripper(Args):
    open: bool = True


def within(low: float, high: float) -> Any:
    """Pydantic names only the end that was passed, and a refusal should give the whole range."""

    def validate(value: Any, usual: ValidatorFunctionWrapHandler) -> Any:
        if type(value) in (int, float) and (value < low or value > high):
            raise ValueError(f"{str(value)[:20]} is outside this arm's range, {low:g} to {high:g}")
        return usual(value)

    return Annotated[float, Field(ge=low, le=high), WrapValidator(validate)]


def _move_arguments(travel: Ranges) -> type[MoveJoints]:
    fields: dict[str, Any] = {
        name: (within(low, high), Field(default_factory=lambda: None))
        for name, (low, high) in zip(JOINTS, travel, strict=True)
    }
    positions = create_model(
        "Positions",
        __base__=Positions,
        __doc__="Degrees; the gripper 0 (shut) to 100 (open). Joints left out stay where they are.",
        __cls_kwargs__={"json_schema_extra": {"minProperties": 1}},
        **fields,
    )
    return create_model("MoveJoints", __base__=MoveJoints, positions=(positions, ...))


def effects_of(targets: Sequence[Target]) -> set[str]:
    return {GRIP if joint == GRIPPER else ARM_MOTION for joint in named(targets)}


def reporting(call: Call, message: str) -> Progress:
    return lambda fraction: call.progress(fraction, message)


def grip_in_words(moved: Moved) -> str:
    at = moved.after.position[GRIPPER]
    if moved.after.grip_doubt:
        return f"the gripper stopped at {at:.0f} and counts as holding, but {moved.after.grip_doubt}"
    if moved.after.holding:
        return f"the gripper stopped on something at {at:.0f}: holding it"
    return "the gripper shut on nothing" if moved.after.shut else f"the gripper is open at {at:.0f}"


def timing(moved: Moved, asked_s: float | None, arm: Arm) -> str:
    stretched = f" (stretched from {asked_s or 0:g} s: joints peak at {arm.speed:g} degrees a second)"
    return f"in {moved.took_s:.1f} s{stretched if moved.stretched else ''}"


def joint_verbs(space: Space) -> list[Verb[Any]]:
    arm = space.arm

    async def move_joints(args: MoveJoints, call: Call) -> Outcome:
        target = args.positions.target
        moved = await arm.follow([target], args.duration_s, reporting(call, "moving"))
        if moved.trouble:
            return Outcome(False, moved.trouble)
        reached = in_words(moved.after.position, sorted(named([target])))
        summary = f"reached {reached} {timing(moved, args.duration_s, arm)}"
        if target[GRIPPER] is not None and moved.after.holding:
            summary += f"; {grip_in_words(moved)}"
        return Outcome(True, summary, {"duration_s": round(moved.planned_s, 2), "stretched": moved.stretched})

    async def gripper(args: Gripper, call: Call) -> Outcome:
        moved = await arm.follow([OPEN if args.open else CLOSE], 0, reporting(call, "moving the gripper"))
        return Outcome(moved.ok, moved.trouble or grip_in_words(moved))

    # Long enough for the longest motion at the operator's speed, with the servos trailing.
    gripping_s = 8 + 200 / arm.speed
    return [
        Verb(
            "move_joints",
            "Move joints to angles, all arriving together. Reports the angles that were reached.",
            _move_arguments(arm.frame.travel),
            move_joints,
            check=lambda args, _: space.objection([args.positions.target]),
            timeout_s=LONGEST_S + 720 / arm.speed,
            effects=(ARM_MOTION, GRIP),
            effects_of=lambda args: effects_of([args.positions.target]),
        ),
        Verb(
            "gripper",
            "Open or shut the gripper. Shutting stops at contact, and reports whether something is held.",
            Gripper,
            gripper,
            check=lambda args, _: space.objection([OPEN if args.open else CLOSE]),
            timeout_s=gripping_s,
            grips=True,
        ),
    ]
