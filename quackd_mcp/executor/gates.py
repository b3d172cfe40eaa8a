"""The gates, in order. Each is a pure function that refuses or stays silent; `stop` meets none of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from quackd_mcp.bodies.seam import A, Reading, Verb
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.schema import explain
from quackd_mcp.common.text import clip
from quackd_mcp.contract.results import Gate, Verdict
from quackd_mcp.contract.terms import Contract
from quackd_mcp.contract.verbs import VerbClass

# Checking takes time in step with size, and a stop would wait for it.
MAX_ARGUMENT_CHARS = 16_384


class Refusal(NamedTuple):
    gate: Gate
    why: str


@dataclass(frozen=True)
class Standing:
    """All that the gates know about one client at one instant."""

    contract: Contract
    reading: Reading
    read_only: bool = False
    halted: str | None = None
    rival: str | None = None
    """The controller's name, when it is someone else."""
    verdict: Verdict | None = None
    exhausted: str | None = None
    policy_left_s: float = float("inf")
    aborted: str | None = None
    moving: str | None = None


def acts(verb: Verb[Any]) -> bool:
    return verb.kind not in (VerbClass.READ, VerbClass.BRAKE)


def halted(standing: Standing) -> Refusal | None:
    if standing.halted is None:
        return None
    return Refusal("halted", f"Halted by {standing.halted}. Only the operator can clear that, with `quackd resume`.")


def read_only(standing: Standing) -> Refusal | None:
    return Refusal("allowlist", "This token may only read and stop.") if standing.read_only else None


def allowlist(standing: Standing, name: str) -> Refusal | None:
    allow = standing.contract.allow
    if name in allow:
        return None
    return Refusal("allowlist", f"'{clip(name, 64)}' is not an allowed verb here; {near_miss(name, allow)}.")


def lease(standing: Standing) -> Refusal | None:
    if standing.rival is None:
        return None
    return Refusal("lease", f"{standing.rival} controls the robot. Reads and stop work; try again when it is done.")


def params(model: type[A], arguments: Mapping[str, Any], most_chars: int = MAX_ARGUMENT_CHARS) -> A | Refusal:
    if len(str(arguments)) > most_chars:
        return Refusal("params", f"The arguments are longer than the limit of {most_chars:,} characters.")
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        return Refusal("params", f"{explain(error)}.")


def instruction(standing: Standing, verb: Verb[A], args: A) -> Refusal | None:
    listed, given = standing.contract.policy.instructions, getattr(args, "instruction", None)
    if not verb.uses_policy or not listed or given in listed:
        return None
    return Refusal("params", f"instruction: not one of the task's; {near_miss(str(given), listed)}.")


def verdict(standing: Standing, verb: Verb[Any]) -> Refusal | None:
    if not verb.needs_verdict or standing.verdict == "feasible":
        return None
    why = {
        None: "Call assess_task with the verdict feasible before any motion.",
        "infeasible": "The verdict is infeasible, so nothing may move. Declare failure, or assess a changed task.",
        "uncertain": "The verdict is uncertain, and only a person can clear that. Call assess_task to ask one.",
    }
    return Refusal("verdict", why[standing.verdict])


def budget(standing: Standing, verb: Verb[Any]) -> Refusal | None:
    if standing.exhausted:
        return Refusal("budget", f"{standing.exhausted} Reads and stop still work; declare the outcome.")
    if verb.uses_policy and standing.policy_left_s <= 0:
        return Refusal("budget", f"The policy has used all of its {standing.contract.policy.total_s:g} s.")
    return None


def abort_when(standing: Standing) -> Refusal | None:
    if standing.aborted is None:
        return None
    return Refusal(
        "abort_when", f"The task is aborted: {standing.aborted}. Reads and stop still work; declare failure."
    )


def precondition(standing: Standing, verb: Verb[A], args: A) -> Refusal | None:
    why = (acts(verb) and standing.reading.fault) or (verb.check and verb.check(args, standing.reading))
    return Refusal("precondition", why) if why else None


def needs_confirmation(contract: Contract, verb: Verb[A], args: A | None = None) -> bool:
    """Whether the verb or one of its effects is gated. With no arguments: whether that holds for any call of it."""
    return not {verb.name, *verb.does(args)}.isdisjoint(contract.confirm)


def busy(standing: Standing) -> Refusal | None:
    if standing.moving is None:
        return None
    return Refusal("busy", f"{standing.moving} is still running. Wait for its result, or call stop.")


def before_params(standing: Standing, verb: Verb[Any]) -> Refusal | None:
    if not acts(verb):
        return allowlist(standing, verb.name)
    return halted(standing) or read_only(standing) or allowlist(standing, verb.name) or lease(standing)


def after_params(standing: Standing, verb: Verb[Any]) -> Refusal | None:
    return (verdict(standing, verb) or budget(standing, verb) or abort_when(standing)) if acts(verb) else None


def callable_now(standing: Standing, verb: Verb[Any]) -> bool:
    """Whether the gates that need no arguments all pass."""
    return not (before_params(standing, verb) or after_params(standing, verb) or (acts(verb) and busy(standing)))


def admit(standing: Standing, verb: Verb[A], arguments: Mapping[str, Any]) -> A | Refusal:
    """Every gate before `confirm`: the checked arguments, or the first refusal."""
    args = before_params(standing, verb) or params(verb.args, arguments)
    if isinstance(args, Refusal):
        return args
    return (
        instruction(standing, verb, args)
        or after_params(standing, verb)
        or precondition(standing, verb, args)
        or (busy(standing) if acts(verb) else None)
        or args
    )
