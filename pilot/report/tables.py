"""A report in the terminal."""

from pilot.records.grid import grid
from pilot.report.formatting import cells, facts, outcome, share, tally
from pilot.report.trust import Figures
from quackd_mcp.common.text import clip

_MAX_COLUMNS = 4
_MOST_FAILURES = 10
_MOST_LISTED = 30


def show(report: Figures) -> None:
    runs = report["runs"]
    _failures(report)
    if len(runs) <= _MAX_COLUMNS:
        _side_by_side([(f"{run['run']}\n   {run['setup']}\n   {outcome(run)}", run) for run in runs])
    else:
        listed = runs[-_MOST_LISTED:]
        heading = "run" if len(listed) == len(runs) else f"the last {len(listed)} of {len(runs)} runs"
        grid((heading, "outcome", "model\ncalls", "seconds", "cost"), map(_in_brief, listed))
        print("The mean finished run of each set-up:")
        _side_by_side([(f"{each['setup']}\n   {tally(each)}", each) for each in report["setups"]])
    for decider in report["deciders"]:
        _decider(decider)
    if damaged := [run for run in runs if run["damaged_lines"]]:
        count = sum(run["damaged_lines"] for run in damaged)
        print(f"Lines that were cut short or damaged, and left out: {count}, first in {damaged[0]['path']}")


def _failures(report: Figures) -> None:
    failures = report["failures"]
    for failure in failures[:_MOST_FAILURES]:
        newest, *others = failure["members"]
        more = f" and {len(others)} more" if others else ""
        print(f"{failure['outcome']}: {clip(failure['reason'], 300)}\n   {report['runs'][newest]['run']}{more}")
    if len(failures) > _MOST_FAILURES:
        print(f"The page has {len(failures) - _MOST_FAILURES} more reasons for which runs did not succeed.")
    if failures:
        print()


def _in_brief(run: Figures) -> tuple[str, ...]:
    shown = cells(run)
    return run["run"], outcome(run), shown["model"]["calls"], shown["seconds"]["all"], shown["cost"]["all"]


def _side_by_side(lines: list[tuple[str, Figures]]) -> None:
    for first in range(0, len(lines), _MAX_COLUMNS):
        columns: dict[str, dict[str, str]] = {}
        for number, (name, line) in enumerate(lines[first : first + _MAX_COLUMNS], first + 1):
            print(f"{number}: {name}")
            if line["wall_s"] is not None:
                groups = cells(line).items()
                columns[str(number)] = {f"{group}: {part}": cell for group, row in groups for part, cell in row.items()}
        if columns:
            names = next(iter(columns.values()))
            grid(("", *columns), ((name, *(column[name] for column in columns.values())) for name in names))


def _decider(decider: Figures) -> None:
    print(f"{decider['decider']}, beside {decider['model']}\n{decider['advice']}")
    for name, fact in facts(decider).items():
        print(f"  {name}: {fact}")
    rows = (
        (each["class"], f"{each['floor']:g}", share(each["at_floor"]), each["finding"]) for each in decider["classes"]
    )
    grid(("class", "floor", "agreed at that floor", "finding"), rows)
