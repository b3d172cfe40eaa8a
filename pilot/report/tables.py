"""A report in the terminal."""

from pilot.records.grid import grid
from pilot.report.figures import Figures
from pilot.report.formatting import COLUMNS, cells, facts, share

_MAX_COLUMNS = 4
_MOST_LISTED = 30


def show(report: Figures) -> None:
    runs = report["runs"]
    if len(runs) <= _MAX_COLUMNS:
        _side_by_side([(f"{run['run']}\n   {run['setup']}", run["outcome"], run) for run in runs])
    else:
        listed = runs[-_MOST_LISTED:]
        heading = "run" if len(listed) == len(runs) else f"the last {len(listed)} of {len(runs)} runs"
        grid((heading, "outcome", *COLUMNS["turns"], "seconds"), map(_in_brief, listed))
        print("The mean run of each set-up:")
        setups = report["setups"]
        _side_by_side([(each["setup"], f"{each['successes']} of {each['runs']} good", each) for each in setups])
    for decider in report["deciders"]:
        _decider(decider)
    if damaged := [run for run in runs if run["damaged_lines"]]:
        count = sum(run["damaged_lines"] for run in damaged)
        print(f"Lines that were cut short or damaged, and left out: {count}, first in {damaged[0]['path']}")


def _in_brief(run: Figures) -> tuple[str, ...]:
    shown = cells(run)
    return run["run"], run["outcome"], *shown["turns"], shown["seconds"][0]


def _side_by_side(lines: list[tuple[str, str, Figures]]) -> None:
    names = ["outcome", *(f"{group}: {part}" for group, parts in COLUMNS.items() for part in parts)]
    for first in range(0, len(lines), _MAX_COLUMNS):
        columns: dict[str, list[str]] = {}
        for number, (name, outcome, line) in enumerate(lines[first : first + _MAX_COLUMNS], first + 1):
            print(f"{number}: {name}")
            columns[str(number)] = [outcome, *(cell for group in cells(line).values() for cell in group)]
        grid(("", *columns), zip(names, *columns.values(), strict=True))


def _decider(decider: Figures) -> None:
    print(f"{decider['decider']}, beside {decider['model']}")
    for name, fact in facts(decider).items():
        print(f"  {name}: {fact}")
    rows = (
        (each["class"], f"{each['floor']:.2f}", share(each["at_floor"]), each["finding"]) for each in decider["classes"]
    )
    grid(("class", "floor", "agreed at that floor", "floor that the data supports"), rows)
