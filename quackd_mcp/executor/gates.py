"""The gates, in order. Each is a pure function that refuses or stays silent; `stop` meets none of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

from pydantic import ValidationError

from quackd_mcp.bodies.seam import STEP_S, A, Reading, Verb
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.schema import explain
from quackd_mcp.common.text import clip
from quackd_mcp.common.tool_schemas import cached_schema, decoded
from quackd_mcp.contract.results import Gate, Verdict
from quackd_mcp.contract.terms import Contract
from quackd_mcp.contract.verbs import GRIP, VerbClass

# Checking takes time in step with size, and a stop would wait for it.
MAX_ARGUMENT_CHARS = 16_384
# What a motion may need beyond its planned time.
_SETTLING_S = 3


class Refusal(NamedTuple):
    gate: Gate
    why: str


@dataclass(frozen=True)
class GateContext:
    """All that the gates know about one client at one instant."""

    contract: Contract
    reading: Reading
    read_only: bool = False
    halted: str | None = None
    other_controller: str | None = None
    """The controller's name, when it is someone else."""
    verdict: Verdict | None = None
    exhausted: str | None = None
    policy_left_s: float = float("inf")
    steps_left: float = float("inf")
    seconds_left: float = float("inf")
    aborted: str | None = None
    moving: str | None = None


def acts(verb: Verb[Any]) -> bool:
    return verb.kind not in (VerbClass.READ, VerbClass.BRAKE)


def halted(context: GateContext) -> Refusal | None:
    if context.halted is None:
        return None
    return Refusal("halted", f"Halted by {context.halted}. Only the operator can clear that, with `quackd resume`.")


def read_only(context: GateContext) -> Refusal | None:
    return Refusal("allowlist", "This token may only read and stop.") if context.read_only else None


def allowlist(context: GateContext, name: str) -> Refusal | None:
    allow = context.contract.allow
    if name in allow:
        return None
    return Refusal("allowlist", f"'{clip(name, 64)}' is not an allowed verb here; {near_miss(name, allow)}.")


def lease(context: GateContext) -> Refusal | None:
    if context.other_controller is None:
        return None
    return Refusal(
        "lease", f"{context.other_controller} controls the robot. Reads and stop work; try again when it is done."
    )


def params(model: type[A], arguments: Mapping[str, Any], most_chars: int = MAX_ARGUMENT_CHARS) -> A | Refusal:
    if len(str(arguments)) > most_chars:
        return Refusal("params", f"The arguments are longer than the limit of {most_chars:,} characters.")
    try:
        return model.model_validate(decoded(cached_schema(model), arguments))
    except ValidationError as error:
        return Refusal("params", f"{explain(error)}.")


def instruction(context: GateContext, verb: Verb[A], args: A) -> Refusal | None:
    listed, given = context.contract.policy.instructions, getattr(args, "instruction", None)
    if not verb.uses_policy or not listed or given in listed:
        return None
    return Refusal("params", f"instruction: not one of the task's; {near_miss(str(given), listed)}.")


def saving(context: GateContext, verb: Verb[A], args: A) -> Refusal | None:
    """A read that saves something steers the controller's motions, so an observer may not make it."""
    return (read_only(context) or lease(context)) if verb.saves and verb.saves(args) else None


def blanks(context: GateContext, verb: Verb[A], args: A, arguments: Mapping[str, Any]) -> Refusal | None:
    """A blank counts as left out, and with everything left out `gripper` opens and `place` lets go where it is."""
    all_blank = not args.model_fields_set and not arguments.keys().isdisjoint(verb.args.model_fields)
    if not all_blank or GRIP not in {verb.name, *verb.does(args)} or context.reading.holding is False:
        return None
    return Refusal(
        "params", "Every argument is blank, and that could drop what is held. Give a value, or no arguments at all."
    )


def verdict(context: GateContext, verb: Verb[Any]) -> Refusal | None:
    if not verb.needs_verdict or context.verdict == "feasible":
        return None
    why = {
        None: "Call assess_task with the verdict feasible before any motion.",
        "infeasible": "The verdict is infeasible, so nothing may move. Declare failure, or assess a changed task.",
        "uncertain": "The verdict is uncertain, and only a person can clear that. Call assess_task to ask one.",
    }
    return Refusal("verdict", why[context.verdict])


def budget(context: GateContext, verb: Verb[Any]) -> Refusal | None:
    if context.exhausted:
        return Refusal("budget", f"{context.exhausted} Reads and stop still work; declare the outcome.")
    if verb.uses_policy and context.policy_left_s <= 0:
        return Refusal("budget", f"The policy has used all of its {context.contract.policy.total_s:g} s.")
    return None


def steps_for(seconds: float) -> int:
    return max(1, ceil(round(seconds / STEP_S, 6)))


def duration(context: GateContext, seconds: float, limit_s: float) -> Refusal | None:
    """A long motion is not begun unless it can end within the budget, and within the time that the call may run."""
    steps = steps_for(seconds)
    if steps > 1 and steps > context.steps_left:
        costs = f"This takes {seconds:.3g} s, so it costs {steps} steps"
        return Refusal("budget", f"{costs}, and the budget has {context.steps_left:g} left. Send a shorter path.")
    if steps > 1 and seconds > context.seconds_left:
        left = f"the budget has {context.seconds_left:.0f} s left"
        return Refusal("budget", f"This takes {seconds:.3g} s, and {left}. Send a shorter path.")
    if seconds and seconds > (most_s := limit_s - _SETTLING_S):
        parts = f"Send it in parts of up to {most_s:g} s"
        return Refusal("params", f"This takes {seconds:.3g} s, and this client's calls end at {limit_s:g} s. {parts}.")
    return None


def abort_when(context: GateContext) -> Refusal | None:
    if context.aborted is None:
        return None
    return Refusal("abort_when", f"The task is aborted: {context.aborted}. Reads and stop still work; declare failure.")


def precondition(context: GateContext, verb: Verb[A], args: A) -> Refusal | None:
    why = (acts(verb) and context.reading.fault) or (verb.check and verb.check(args, context.reading))
    return Refusal("precondition", why) if why else None


def needs_confirmation(contract: Contract, verb: Verb[A], args: A | None = None) -> bool:
    """Whether the verb or one of its effects is gated. With no arguments: whether that holds for any call of it."""
    return not {verb.name, *verb.does(args)}.isdisjoint(contract.confirm)


def busy(context: GateContext) -> Refusal | None:
    if context.moving is None:
        return None
    return Refusal("busy", f"{context.moving} is still running. Wait for its result, or call stop.")


def before_params(context: GateContext, verb: Verb[Any]) -> Refusal | None:
    if not acts(verb):
        return allowlist(context, verb.name)
    return halted(context) or read_only(context) or allowlist(context, verb.name) or lease(context)


def after_params(context: GateContext, verb: Verb[Any]) -> Refusal | None:
    return (verdict(context, verb) or budget(context, verb) or abort_when(context)) if acts(verb) else None


def callable_now(context: GateContext, verb: Verb[Any]) -> bool:
    """Whether the gates that need no arguments all pass."""
    return not (before_params(context, verb) or after_params(context, verb) or (acts(verb) and busy(context)))


def admit(context: GateContext, verb: Verb[A], arguments: Mapping[str, Any]) -> A | Refusal:
    """Every gate before `confirm`: the checked arguments, or the first refusal."""
    args = before_params(context, verb) or params(verb.args, arguments)
    if isinstance(args, Refusal):
        return args
    return (
        saving(context, verb, args)
        or blanks(context, verb, args, arguments)
        or instruction(context, verb, args)
        or after_params(context, verb)
        or precondition(context, verb, args)
        or (busy(context) if acts(verb) else None)
        or args
    )
