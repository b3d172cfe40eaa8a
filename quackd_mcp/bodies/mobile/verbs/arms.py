"""Arms, grippers and a lift on a base. Joints run from -100 to 100 over their travel, and grippers from 0 to 100."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, create_model

from quackd_mcp.bodies.mobile.base import LIFT, TICK_S, Base, BaseCommand
from quackd_mcp.bodies.seam import Call, Outcome, Reading, Verb
from quackd_mcp.common.numbers import clamp
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP, VerbClass

ARM = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
SIDES = ("left", "right")

# Units a second. A wrist's 200 units are a whole turn, so this is 90 degrees a second.
SPEED = 50
_GRIPPER_SPEED = 100
_ARRIVED = 5
# A goal never runs further ahead of its joint, which bounds the push on whatever is in the way.
_LEAD = 25
_GRACE_S = 0.7
_EMPTY_GRIPPER = 8

Goals = Mapping[str, float]


async def _reach(base: Base, goals: Goals, seconds: float, call: Call) -> dict[str, float]:
    """Stream the joints to their goals in small steps. Return where those that did not arrive are."""
    start, began = base.sense().joints, base.now()
    keep_last_goal, ticks_at_goal = False, 0
    try:
        while True:
            at, spent = base.sense().joints, base.now() - began
            short = {name: at[name] for name, goal in goals.items() if abs(goal - at[name]) > _ARRIVED}
            share = min(1.0, (spent + TICK_S) / seconds)
            wanted = {name: start[name] + share * (goal - start[name]) for name, goal in goals.items()}
            blocked = any(abs(wanted[name] - at[name]) > _LEAD for name in goals if not name.endswith("gripper"))
            # A host keeps only its newest command, so the last goal is sent twice.
            if blocked or (spent >= seconds + _GRACE_S if short else ticks_at_goal >= 2):
                # A gripper that has shut on something must go on squeezing it.
                keep_last_goal = not blocked and all(
                    name.endswith("gripper") and goals[name] < at[name] for name in short
                )
                return short
            step = {name: clamp(wanted[name], at[name] - _LEAD, at[name] + _LEAD) for name in goals}
            base.send(BaseCommand(joints=step))
            ticks_at_goal += share == 1
            call.progress(share, "moving joints")
            await base.tick()
    finally:
        if keep_last_goal:
            base.send(BaseCommand())
        else:
            base.halt()


async def _move(base: Base, goals: Goals, asked_s: float, call: Call) -> Outcome:
    at = base.sense().joints
    seconds = max(asked_s, *(abs(goal - at[name]) / SPEED for name, goal in goals.items()))
    if short := await _reach(base, goals, seconds, call):
        where = ", ".join(f"{name} stopped at {round(value)}, not {goals[name]:g}" for name, value in short.items())
        return Outcome(False, f"{where}. Something is in the way, or the arm has no torque")
    stretched = f", stretched from {asked_s:g} s for the top speed" * (seconds > asked_s)
    return Outcome(True, f"arrived in {seconds:.1f} s{stretched}")


def _lacking(names: Sequence[str], reading: Reading) -> str | None:
    joints = reading.values.get("joints", {})
    missing = [name for name in names if name not in joints]
    return (
        f"This robot reports no {', '.join(missing)}; it has {', '.join(joints) or 'no joints'}." if missing else None
    )


def move_joints_verb(base: Base, names: Sequence[str], default_s: float, prefix: str = "") -> Verb[Any]:
    """With a `prefix` such as `arm_{}_`, the verb takes an `arm`, and `names` are those of one arm."""

    def some(positions: Args) -> Args:
        if not positions.model_fields_set:
            raise ValueError(f"name at least one of {', '.join(names)}")
        return positions

    def goals(args: Any) -> Goals:
        given = args.positions.model_dump(exclude_unset=True)
        return {prefix.format(prefix and args.arm) + name: value for name, value in given.items()}

    async def move_joints(args: Any, call: Call) -> Outcome:
        return await _move(base, goals(args), args.duration_s, call)

    def check(args: Any, reading: Reading) -> str | None:
        return _lacking(list(goals(args)), reading)

    joints: dict[str, Any] = {
        name: (float, Field(default_factory=lambda: None, ge=0 if name.endswith("gripper") else -100, le=100))
        for name in names
    }
    positions: Any = create_model("Positions", __base__=Args, **joints)
    arm: dict[str, Any] = {"arm": (Literal["left", "right"], ...)} if prefix else {}
    model = create_model(
        "MoveJoints",
        __base__=Args,
        **arm,
        positions=(Annotated[positions, AfterValidator(some)], ...),
        duration_s=(float, Field(default_s, ge=0.2, le=10)),
    )
    about = "Move arm joints: -100 to 100 over each one's travel, not degrees. Nothing checks for collisions."
    effects = ARM_MOTION, GRIP
    return Verb("move_joints", about, model, move_joints, VerbClass.CONFIRM, check, timeout_s=15, effects=effects)


class Sided(Args):
    side: Literal["left", "right", "both"] = "right"


class SidedGripper(Sided):
    open: bool = True


class SidedGrip(Sided):
    close: bool = True


def gripper_verb(base: Base, joint: str, name: str = "gripper") -> Verb[Any]:
    """`joint` is such as `{}_arm_gripper`. Named `grip`, the verb takes `close` in place of `open`."""

    def joints(args: Sided) -> list[str]:
        return [joint.format(side) for side in SIDES if args.side in (side, "both")]

    async def gripper(args: SidedGripper | SidedGrip, call: Call) -> Outcome:
        opening = args.open if isinstance(args, SidedGripper) else not args.close
        goals, before = dict.fromkeys(joints(args), 100.0 * opening), base.sense().joints
        seconds = max(TICK_S, *(abs(goal - before[each]) / _GRIPPER_SPEED for each, goal in goals.items()))
        short = await _reach(base, goals, seconds, call)
        if stuck := [each for each, at in short.items() if opening or before[each] - at < _ARRIVED]:
            where = ", ".join(f"{each} stays at {round(short[each])}" for each in stuck)
            return Outcome(False, f"{where}. It is blocked, already grips something, or has no torque")
        held = [f"{each} stopped at {round(at)}, on something" for each, at in short.items() if at > _EMPTY_GRIPPER]
        return Outcome(True, "open" if opening else ", ".join(held) or "shut on nothing")

    def check(args: Sided, reading: Reading) -> str | None:
        return _lacking(joints(args), reading)

    model = SidedGrip if name == "grip" else SidedGripper
    return Verb(name, "Open or shut a gripper.", model, gripper, check=check, timeout_s=5, grips=True)


def home_arms_verb(base: Base) -> Verb[Args]:
    async def home_arms(args: Args, call: Call) -> Outcome:
        goals = {name: 0.0 for name in base.sense().joints if name != LIFT and not name.endswith("gripper")}
        return await _move(base, goals, 2, call) if goals else Outcome(False, "this robot reports no arms")

    about = "Move both arms to the middle of every joint's travel. The grippers stay."
    return Verb("home_arms", about, Args, home_arms, VerbClass.CONFIRM, timeout_s=15, effects=[ARM_MOTION])


class Lift(Args):
    height_mm: Annotated[float, Field(ge=5, le=600)]


def lift_verb(base: Base) -> Verb[Lift]:
    async def lift(args: Lift, call: Call) -> Outcome:
        first = best = gap = abs(args.height_mm - base.sense().joints[LIFT])
        gained_at = base.now()
        try:
            while gap > 2 and base.now() - gained_at < 1:
                base.send(BaseCommand(joints={LIFT: args.height_mm}))
                call.progress(1 - gap / first, "moving the lift")
                await base.tick()
                if (gap := abs(args.height_mm - base.sense().joints[LIFT])) < best - 1:
                    best, gained_at = gap, base.now()
        finally:
            base.halt()
        moving, at = await base.still_moving(), base.sense().joints[LIFT]
        trouble = f", but {moving} did not stop" if moving else f", not {args.height_mm:g}"
        arrived = not moving and abs(at - args.height_mm) <= _ARRIVED
        return Outcome(arrived, f"the lift is at {round(at)} mm{'' if arrived else trouble}")

    def check(args: Lift, reading: Reading) -> str | None:
        return _lacking([LIFT], reading)

    return Verb("lift", "Raise or lower both arms on the lift.", Lift, lift, VerbClass.CONFIRM, check, timeout_s=50)
