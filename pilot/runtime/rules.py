"""When a plan breaks and when a run is over. Pure functions of states and results."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from pilot.common.calls import FinishedCall, ToolCall
from pilot.programs.tools import SAVE_ROUTINE
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES, canonical, unknown_tool

Outcome = Literal["success", "failure", "infeasible", "budget", "aborted", "error"]


class RunOutcome(NamedTuple):
    outcome: Outcome
    reason: str


def surprise(before: State, after: State, grips: bool) -> str | None:
    """What changed across a call that whoever planned it could not have meant."""
    changes = [warning for warning in after.warnings if warning not in before.warnings]
    if after.fault and not before.fault:
        changes.append(after.fault)
    if not grips and None not in (before.holding, after.holding) and before.holding != after.holding:
        changes.append("the robot now holds something" if after.holding else "the robot no longer holds anything")
    return "; ".join(changes) or None


def setback(finished: FinishedCall) -> str | None:
    """How the call went wrong, if it did. A dry run does not count, so that a whole plan meets the gates."""
    gate = finished.result.gate
    if gate in (None, "dry_run"):
        return None
    return f"{finished.call.name} {'did not succeed' if gate in ('failed', 'stopped') else 'was refused'}"


def claims_unseen_success(call: ToolCall, earlier: Sequence[FinishedCall]) -> bool:
    """Whether `call` claims success over results that its author has not seen. Saving something shows nothing."""
    return call.name == "declare_success" and any(each.call.name not in ("remember", SAVE_ROUTINE) for each in earlier)


def unsendable(call: ToolCall, known: Collection[str], state: State) -> Result | None:
    """A refusal for a call that must not reach the server, or that would reach it changed."""
    if canonical(call.name) not in known:
        usable = [name for name in known if name in state.callable or name in TASK_TOOL_NAMES]
        return Result(ok=False, gate="allowlist", summary=unknown_tool(call.name, usable), state=state)
    return unencodable(call, state)


def unencodable(call: ToolCall, state: State) -> Result | None:
    with suppress(ValueError, RecursionError):
        # MCP's encoder would turn NaN into null, which an optional argument takes as its default.
        json.dumps(call.arguments, allow_nan=False, ensure_ascii=False).encode()
        if not call.garbled:
            return None
    why = "The arguments must be one JSON object, with finite numbers."
    return Result(ok=False, gate="params", summary=why, state=state)


def spent(state: State) -> str | None:
    """The budget of steps or minutes that is used up."""
    for owner, budget in (("the task's", state.task), ("the operator's", state.operator_budget)):
        if budget and budget.steps >= budget.max_steps:
            return f"{owner} {budget.max_steps} steps are spent"
    return minutes_spent(state)


def minutes_spent(state: State) -> str | None:
    for owner, budget in (("the task's", state.task), ("the operator's", state.operator_budget)):
        if budget and budget.minutes >= budget.max_minutes:
            return f"{owner} {budget.max_minutes:g} minutes are spent"
    return None


def ends_task(finished: FinishedCall) -> bool:
    """Whether the call was a declaration, or a verdict of infeasible, that the server took."""
    name, result = finished.call.name, finished.result
    infeasible = name == "assess_task" and result.state.verdict == "infeasible"
    return result.ok and (infeasible or name in ("declare_success", "declare_failure"))


def outcome(finished: FinishedCall) -> RunOutcome | None:
    """How this result ends the run, if it does."""
    call, result, state = finished.call, finished.result, finished.result.state
    reason = str(call.arguments.get("reason", ""))
    if state.halted:
        return RunOutcome("aborted", f"halted by {state.halted}")
    if result.ok and call.name in ("declare_success", "declare_failure"):
        return RunOutcome("success" if call.name == "declare_success" else "failure", reason)
    if result.ok and call.name == "assess_task" and state.verdict == "infeasible":
        return RunOutcome("infeasible", reason)
    if state.aborted:
        return RunOutcome("aborted", state.aborted)
    if result.gate == "lease":
        return RunOutcome("aborted", f"{state.controller or 'another client'} has taken control of the robot")
    if state.task is None:
        return RunOutcome("error", "the server no longer holds this task, so its limits no longer apply")
    return None
