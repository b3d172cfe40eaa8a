"""The joint-space verbs: `move_joints` and `gripper`."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, WithJsonSchema, WrapValidator, create_model, model_validator
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from quackd_mcp.bodies.arm.control.arm import Arm, Moved, Progress
from quackd_mcp.bodies.arm.control.motions import Target, named
from quackd_mcp.bodies.arm.control.operator_data import CHANGED
from quackd_mcp.bodies.arm.control.servos import GRIPPER, JOINTS
from quackd_mcp.bodies.arm.control.state import in_words
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.seam import Call, Outcome, Refused, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP

A = TypeVar("A", bound=Args)
P = TypeVar("P")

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


def within(arm: Arm, joint: int) -> Any:
    """An angle in the joint's travel. The tool list has the travel at the start, and aligning the arm can shift it."""

    def validate(value: Any, usual: ValidatorFunctionWrapHandler) -> Any:
        low, high = arm.frame.travel[joint]
        if type(value) in (int, float) and (value < low or value > high):
            raise ValueError(f"{str(value)[:20]} is outside this arm's range, {low:g} to {high:g}")
        return usual(value)

    low, high = arm.frame.travel[joint]
    return Annotated[
        float, WrapValidator(validate), WithJsonSchema({"type": "number", "minimum": low, "maximum": high})
    ]


def one_of(model: type[A], field: str, names: Iterable[str], find: Callable[[str], object]) -> type[A]:
    """`model` with `field` published as an enum of `names`. It accepts whatever `find` does not refuse at the time."""

    def validate(name: str) -> str:
        try:
            find(name)
        except Refused as refusal:
            raise ValueError(str(refusal)) from None
        return name

    named = Annotated[str, AfterValidator(validate), WithJsonSchema({"type": "string", "enum": list(names)})]
    fields: dict[str, Any] = {field: (named, ...)}
    return create_model(model.__name__, __base__=model, **fields)


def planned(
    arm: Arm, plan: Callable[[A], Awaitable[P]], run: Callable[[A, P, Call], Awaitable[Outcome]]
) -> dict[str, Any]:
    """A verb's `plan` and `run`, such that a plan is only run under the saved data that it was made with."""

    async def make_plan(args: A) -> object:
        async with arm.files.pinned():
            return arm.saved, await plan(args)

    async def run_plan(args: A, call: Call) -> Outcome:
        saved, made = call.plan
        if not arm.saved.extends(saved):
            raise Refused(CHANGED)
        return await run(args, made, call)

    return {"plan": make_plan, "run": run_plan}


def longest_move_s(arm: Arm) -> float:
    """For a path of several legs at the operator's speed, with the servos trailing."""
    return LONGEST_S + 1440 / arm.speed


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


def joint_verbs(space: PlanningScene) -> list[Verb[Any]]:
    arm = space.arm

    async def check(target: Target) -> None:
        await space.plan(partial(space.check, [target]))

    async def move_joints(args: MoveJoints, _: None, call: Call) -> Outcome:
        target = args.positions.target
        moved = await arm.follow([target], args.duration_s, reporting(call, "moving"))
        if moved.trouble:
            return Outcome(False, moved.trouble)
        reached = in_words(moved.after.position, sorted(named([target])))
        summary = f"reached {reached} {timing(moved, args.duration_s, arm)}"
        if target[GRIPPER] is not None and moved.after.holding:
            summary += f"; {grip_in_words(moved)}"
        return Outcome(True, summary, {"duration_s": round(moved.planned_s, 2), "stretched": moved.stretched})

    async def gripper(args: Gripper, _: None, call: Call) -> Outcome:
        moved = await arm.follow([OPEN if args.open else CLOSE], 0, reporting(call, "moving the gripper"))
        return Outcome(moved.ok, moved.trouble or grip_in_words(moved))

    # Long enough for the longest motion at the operator's speed, with the servos trailing.
    gripping_s = 8 + 200 / arm.speed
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
            timeout_s=gripping_s,
            grips=True,
        ),
    ]
