"""`quackd report`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.progress import track

from pilot.report.figures import figures
from pilot.report.runs import read_run, transcripts
from pilot.report.tables import show
from quackd_mcp.cli.terminal import say


def report(
    *folders: Path,
    html: Annotated[Path | None, Parameter(alias=["--out", "-o"])] = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Show who took each turn of some runs, what it cost, and how far the decider can be trusted.

    Example: `quackd report runs`

    Args:
        folders: Run folders, or folders of them. Without any, `runs`.
        html: Where to write the page. Else report.html, in the one folder given or beside the first.
        as_json: Print the figures as JSON, and write a page only with --html.
    """
    given = [folder.expanduser() for folder in folders] or [Path("runs")]
    progress = Console(stderr=True)
    paths = track(transcripts(given), "Reading", console=progress, transient=True, disable=not progress.is_terminal)
    runs = [read_run(path) for path in paths]
    found = figures(runs)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show(found)
    if html or not as_json:
        from pilot.report.page import write_page

        page = html or (given[0] if len(given) == 1 and given[0].is_dir() else given[0].parent) / "report.html"
        with progress.status("Drawing the page"):
            write_page(page.expanduser(), found, runs)
        if not as_json:
            say(f"The timeline and the plots are in {page}")
