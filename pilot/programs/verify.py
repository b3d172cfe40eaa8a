"""Evaluating a task's `verify`. The sandbox is given the reading functions and no others, so nothing can move."""

from collections.abc import Sequence
from contextlib import closing

from pilot.client.robot import Robot
from pilot.programs.functions import OWN_FUNCTIONS
from pilot.programs.messages import FunctionCall
from pilot.programs.readings import Readings
from pilot.programs.sandbox import Sandbox
from quackd_mcp.contract.transcript import CheckRow
from quackd_mcp.contract.verify import READING_FUNCTIONS

_FUNCTIONS = {name: OWN_FUNCTIONS[name] for name in READING_FUNCTIONS}


async def evaluate(expression: str, robot: Robot, step: int) -> CheckRow:
    readings = Readings(robot)
    with closing(Sandbox(expression, _FUNCTIONS, type_check=False)) as sandbox:
        reply: object = None
        while isinstance(event := await sandbox.advance(reply), FunctionCall):
            try:
                reply = await getattr(readings, event.name)(**_FUNCTIONS[event.name].bind(event))
            except (RuntimeError, TypeError) as error:
                reply = error
    unknown = [event.error or "it gives neither true nor false"] if event.value is None else []
    shown = [*unknown, *readings.take_recent()]
    return CheckRow(step=step, by="task", claim=expression, passed=event.value, readings=shown)


def unmet(checks: Sequence[CheckRow]) -> str | None:
    """Why success may not be declared, if any check did not pass."""
    failed = [
        f"{row.claim} {'cannot be told' if row.passed is None else 'is false'} ({'; '.join(row.readings)})"
        for row in checks
        if not row.passed
    ]
    return f"Success was not declared, since the task's verify does not hold: {'; '.join(failed)}." if failed else None
