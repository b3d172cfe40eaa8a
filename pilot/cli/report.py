"""`quackd report`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.progress import track

from pilot.report.figures import figures
from pilot.report.reader import read_run
from pilot.report.runs import RecordedRun, transcripts
from pilot.report.tables import show
from pilot.stepper.floors import parse_floors
from quackd_mcp.cli.terminal import say
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.text import printable


def report(
    *folders: Path,
    html: Annotated[Path | None, Parameter(alias=["--out", "-o"])] = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    decision_floor: Annotated[tuple[str, ...], Parameter(negative=())] = (),
) -> None:
    """Show why runs failed, who took each turn, what it cost, and whether the decider can be trusted.

    Example: `quackd report runs`

    Args:
        folders: Run folders, or folders of them. Without any, `runs`.
        html: Where to write the page. Else report.html, in the one folder given or beside the first.
        as_json: Print the figures as JSON, and write a page only with --html.
        decision_floor: Judge the decider at this floor, as CLASS=VALUE, and not at its newest run's.
    """
    given = [folder.expanduser() for folder in folders] or [Path("runs")]
    floors = parse_floors(decision_floor)
    progress = Console(stderr=True)
    paths = track(transcripts(given), "Reading", console=progress, transient=True, disable=not progress.is_terminal)
    runs, left_out = _read(paths)
    found = figures(runs, floors, left_out)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show(found)
    for why in left_out:
        print(printable(f"Left out: {why}"), file=sys.stderr)
    if html or not as_json:
        from pilot.report.page import write_page

        page = html or (given[0] if len(given) == 1 and given[0].is_dir() else given[0].parent) / "report.html"
        with progress.status("Drawing the page"):
            write_page(page.expanduser(), found, runs)
        if not as_json:
            say(f"Each run's story, and the plots, are in {page}")


def _read(paths: Iterable[Path]) -> tuple[list[RecordedRun], list[str]]:
    """The runs that can be read, and why each other one cannot. It is an error only if none can."""
    runs, errors = [], []
    for path in paths:
        try:
            runs.append(read_run(path))
        except QuackdError as error:
            errors.append(error)
    if not runs:
        raise errors[0]
    return runs, list(map(str, errors))
