"""A report as one HTML file, with no script and nothing fetched."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pilot.report import formatting
from pilot.report.pictures import pictures
from pilot.report.runs import RecordedRun
from pilot.report.trust import AGREEMENT, Figures
from quackd_mcp.common.errors import QuackdError, UsageError

_MARK = '<meta name="generator" content="quackd report">'


def write_page(path: Path, report: Figures, runs: Sequence[RecordedRun]) -> None:
    pages = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = pages.get_template("page.html").render(
        report,
        mark=_MARK,
        words=formatting,
        agreement=AGREEMENT,
        told=list(zip(report["runs"], runs, pictures(runs, path), strict=True)),
    )
    try:
        if path.is_file() and not _is_replaceable(path):
            raise UsageError(f"{path} is not an earlier report, so it was left alone; choose another with --html FILE")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise QuackdError(f"cannot write {path}: {error.strerror}; choose another place with --html FILE") from None


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(512)
    return not head or _MARK.encode() in head
