"""Checking a routine before it is kept, and finding those that a task can use."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from pilot.programs.functions import OWN_FUNCTIONS, Function
from pilot.programs.messages import ProgramExit
from pilot.programs.sandbox import Sandbox
from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract.routines import PYTHON_TYPES, ROUTINES, Routine
from quackd_mcp.contract.verify import LOCATING_FUNCTIONS

if TYPE_CHECKING:
    from mcp.types import Tool


def needing_verdict(tools: Iterable["Tool"]) -> list[str]:
    return [tool.name for tool in tools if tool.annotations and tool.annotations.destructive_hint]


async def require_sound(routine: Routine, functions: Mapping[str, Function], motions: Collection[str]) -> None:
    """Raise `UsageError` for a routine that could not run. Its first call is never answered, so nothing happens."""
    if taken := [each.name for each in routine.parameters if each.name in (*functions, *OWN_FUNCTIONS, "math")]:
        raise UsageError(f"The parameter '{taken[0]}' would hide the function of that name")
    if routine.calls(motions) and not routine.calls(["assess_task"]):
        raise UsageError("A routine that moves must hold its own verdict; begin its code with assess_task(...)")
    samples = {each.name: next(iter(each.values), PYTHON_TYPES[each.type]()) for each in routine.parameters}
    with closing(Sandbox(routine.code, functions, samples)) as sandbox:
        first = await sandbox.advance()
    if isinstance(first, ProgramExit) and not first.started:
        raise UsageError(f"Nothing was saved. Line {first.line}: {first.error}")


def save(routine: Routine) -> str:
    """Store it, and say what was done. It may wait for another process, so call it on a thread."""
    with ROUTINES.update() as saved:
        old = saved.put(routine)
    if old is None or old.digest == routine.digest:
        return f"Saved {routine.signature}."
    return f"Replaced {routine.signature}." + (" Its approval no longer holds." if old.approved else "")


def usable(spec: str, functions: Collection[str], tools: Sequence["Tool"]) -> list[Routine]:
    """This kind of robot's routines, less those that call something which is not among `functions`."""
    withheld = {*(tool.name for tool in tools), *LOCATING_FUNCTIONS}.difference(functions)
    return [routine for routine in ROUTINES.read().for_robot(spec) if not routine.calls(withheld)]
