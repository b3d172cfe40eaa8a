"""`quackd learned`."""

import json
from typing import Annotated, Any

from cyclopts import App, Parameter

from pilot.deciders.interface import ESCALATE
from pilot.deciders.learned import LearnedTable, stored_tables
from pilot.records.grid import grid
from quackd_mcp.cli.terminal import say
from quackd_mcp.common.errors import QuackdError, UsageError, near_miss
from quackd_mcp.common.store import Store

app = App(name="learned", help="List or forget what `--decision-llm learned` knows.\n\nExample: `quackd learned list`")


@app.command(name="list")
def list_tables(task: str | None = None, /, *, as_json: Annotated[bool, Parameter(name="--json")] = False) -> None:
    """List the tasks that it has met or, given one, what the model chose in each situation.

    Example: `quackd learned list arm-grip-check`

    Args:
        task: A task's name, or the id of one of its tables.
        as_json: Print it all as JSON.
    """
    found = [summary for _, summary in _matching(task)]
    if as_json:
        print(json.dumps(found, indent=1))
        return
    if not found:
        say("Nothing has been learned yet. Run a task with --decision-llm learned.")
        return
    grid(("id", "task", "robot", "taught by", "good runs", "choices"), map(_table_row, found))
    for summary in found:
        if summary["damaged"]:
            say(f"{summary['damaged']}, or run `quackd learned forget {summary['id']}`")
        elif task:
            headings = (f"{summary['id']}: after", "the model chose", "times", "bound")
            grid(headings, map(_situation_row, summary["situations"]))


@app.command
def forget(task: str | None = None, /, *, every: Annotated[bool, Parameter(name="--all")] = False) -> None:
    """Forget one task on every robot, or one table, or everything.

    Example: `quackd learned forget arm-grip-check`

    Args:
        task: A task's name, or the id of one of its tables.
        every: Forget everything.
    """
    if bool(task) == every:
        raise UsageError("give a task's name, a table's id or --all; `quackd learned list` shows them")
    found = _matching(task)
    for store, summary in found:
        store.path.unlink(missing_ok=True)
        say(f"Forgot {summary['task']} on {summary['robot']} ({summary['id']}).")
    if not found:
        say("There was nothing to forget.")


def _matching(task: str | None) -> list[tuple[Store[LearnedTable], dict[str, Any]]]:
    known = sorted(((store, _summary(store)) for store in stored_tables()), key=lambda pair: pair[1]["task"])
    found = [(store, summary) for store, summary in known if task is None or task in (summary["id"], summary["task"])]
    if task is not None and not found:
        tasks = dict.fromkeys(summary["task"] for _, summary in known)
        hint = near_miss(task, tasks) if tasks else "it knows no task yet"
        raise UsageError(f"nothing has been learned of '{task}'; {hint}")
    return found


def _summary(store: Store[LearnedTable]) -> dict[str, Any]:
    try:
        table, damaged = store.read(), None
    except QuackdError as error:
        table, damaged = LearnedTable(task="?", robot="?"), str(error)
    situations = []
    for situation in table.situations.values():
        choice, bound = situation.commonest()
        counts = {"agreed": situation.choices[choice].count, "seen": situation.seen}
        situations.append({"after": situation.after, "choice": choice, **counts, "confidence": bound})
    return {
        "id": store.path.stem,
        **table.model_dump(include={"task", "robot", "runs", "successes"}),
        "taught_by": "a script" if table.scripted else "a model",
        "damaged": damaged,
        "situations": situations,
    }


def _table_row(summary: dict[str, Any]) -> tuple[object, ...]:
    choices = sum(situation["choice"] != ESCALATE for situation in summary["situations"])
    runs = f"{summary['successes']} of {summary['runs']}"
    return summary["id"], summary["task"], summary["robot"], summary["taught_by"], runs, choices


def _situation_row(each: dict[str, Any]) -> tuple[object, ...]:
    choice = "(not a choice)" if each["choice"] == ESCALATE else each["choice"]
    return each["after"], choice, f"{each['agreed']} of {each['seen']}", f"{each['confidence']:.3f}"
