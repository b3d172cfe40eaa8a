"""`quackd routine`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter
from pydantic import ValidationError

from pilot.programs.routines import save as store_routine
from pilot.records.grid import grid
from pilot.records.programs import routine_fields
from quackd_mcp.cli.terminal import agrees, say
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.schema import explain
from quackd_mcp.contract.routines import ROUTINES, Routine, set_approval

app = App(name="routine", help="Keep programs that worked, and approve them.\n\nExample: `quackd routine list`")

Kind = Annotated[
    str | None, Parameter(help="The kind of robot, such as lerobot, if several have a routine of this name.")
]


@app.command
def save(name: str, /, *run_folders: Path, description: str | None = None) -> None:
    """Keep the program of a run that succeeded.

    Example: `quackd routine save stack runs/20270102-150414-arm-stack`

    Args:
        name: What to call it, in lower case.
        run_folders: The run's folder, as its last line gave it. Of several, the last that can be kept is used.
        description: What it does, for the model and the stepper. By default, the task's description.
    """
    fields = _last_that_worked(run_folders)
    try:
        routine = Routine.model_validate(
            fields | {"name": name} | ({"description": description} if description else {})
        )
    except ValidationError as error:
        raise UsageError(explain(error)) from None
    say(f"{store_routine(routine)} The stepper may choose it after `quackd routine approve {name}`.")


def _last_that_worked(folders: Sequence[Path]) -> dict[str, Any]:
    """A pattern such as `runs/*-nod` also matches the attempts that failed."""
    refusals = []
    for folder in reversed(folders):
        try:
            fields = routine_fields(folder.expanduser())
        except UsageError as refusal:
            refusals.append(refusal)
            continue
        if len(folders) > 1:
            say(f"Taking the program of {folder}.")
        return fields
    raise refusals[0] if refusals else UsageError("give the folder of a run that succeeded, after the name")


@app.command(name="list")
def list_routines(*, as_json: Annotated[bool, Parameter(name="--json")] = False) -> None:
    """List the saved routines.

    Example: `quackd routine list`

    Args:
        as_json: Print them whole, as JSON.
    """
    routines = ROUTINES.read().routines
    if as_json:
        whole = [each.model_dump(exclude={"approval"}) | {"approved": each.approved} for each in routines]
        print(json.dumps(whole, indent=1))
    elif routines:
        rows = [(each.signature, each.robot, "yes" if each.approved else "no", each.description) for each in routines]
        grid(("routine", "robot", "approved", "does"), rows)
    else:
        say("No routine has been saved. After a run that succeeded: quackd routine save NAME RUN_FOLDER")


@app.command
def show(name: str, /, *, robot: Kind = None) -> None:
    """Show a routine's code.

    Example: `quackd routine show stack`
    """
    _show(ROUTINES.read().find(name, robot))


@app.command
def approve(name: str, /, *, robot: Kind = None) -> None:
    """Read a routine, and let the stepper start it with no model call. Any change to it voids the approval.

    Example: `quackd routine approve stack`
    """
    _show(shown := ROUTINES.read().find(name, robot))
    if not agrees(
        f"Let the stepper start this by itself, with the verdict in it, on any {shown.robot}, real ones too?"
    ):
        raise QuackdError(f"{name} was not approved")
    if not set_approval(shown.digest, approved=True):
        raise QuackdError(f"{name} changed while you read it, so nothing was approved")
    limit = "" if shown.closed_arguments() else " Its parameters are not closed sets, so the stepper cannot choose it."
    say(f"Approved {name}.{limit}")


@app.command
def remove(name: str, /, *, robot: Kind = None) -> None:
    """Remove a routine.

    Example: `quackd routine remove stack`
    """
    with ROUTINES.update() as saved:
        saved.routines.remove(saved.find(name, robot))
    say(f"Removed {name}.")


def _show(routine: Routine) -> None:
    say(f"{routine.signature} for {routine.robot}, {'approved' if routine.approved else 'not approved'}")
    say(" ".join(routine.description.split()))
    for number, line in enumerate(routine.code.rstrip().split("\n"), 1):
        say(f"{number:>4} | {line}")
