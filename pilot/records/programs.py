"""Reading a successful run's program back from its transcript, to keep it as a routine."""

import ast
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.text import clip
from quackd_mcp.contract import transcript as rows
from quackd_mcp.contract.routines import kind_of


def routine_fields(folder: Path) -> dict[str, Any]:
    """Every field of a routine but its name."""
    path = folder if folder.suffix == ".jsonl" else folder / rows.TRANSCRIPT
    if not path.is_file():
        raise UsageError(f"{folder}: no {rows.TRANSCRIPT} is there; give one run's folder")
    try:
        with path.open(encoding="utf-8-sig") as lines:
            return _fields([rows.parse_row(json.loads(line)) for line in lines if line.strip()], folder)
    except (ValueError, LookupError, TypeError, AttributeError, SyntaxError):
        raise UsageError(f"{path} is damaged, so no routine was made from it") from None


def _fields(run: Sequence[rows.Row], folder: Path) -> dict[str, Any]:
    start, end = run[0], run[-1]
    if not (isinstance(start, rows.RunStartRow) and isinstance(end, rows.RunEndRow) and end.outcome == "success"):
        raise UsageError(f"{folder}: that run did not succeed, and only a program that worked is kept")
    at, program = next(
        ((at, row) for at, row in list(enumerate(run))[::-1] if isinstance(row, rows.ProgramRow)), (0, None)
    )
    if program is None:
        raise UsageError(f"{folder}: that run had no program")
    if any(isinstance(row, rows.ProgramEndRow) and row.ending == "broken" for row in run[at:]):
        raise UsageError(f"{folder}: that run's last program ended early, and the model finished the task")
    others = (
        row for number, row in enumerate(run) if isinstance(row, rows.VerbEndRow) and not (row.line and number > at)
    )
    if moved := next((row for row in others if row.ok and row.canonical not in start.still_verbs), None):
        raise UsageError(
            f"{folder}: {moved.name} ran outside that run's last program, which so did only part of the task"
        )
    lines = [
        *(f"{name} = {value!r}" for name, value in (program.arguments or {}).items()),
        *_verdict(run, at),
        program.code.rstrip(),
        *_declaration(run, end),
    ]
    code = _with_checks("\n".join(lines) + "\n", _verify_relied_on(run[at:], start))
    description = clip(" ".join((start.goal or start.duck).split()), 300)
    return {
        "robot": kind_of(start.robot),
        "description": description,
        "code": code,
        "task_digest": start.digest,
    }


def _verdict(run: Sequence[rows.Row], program_at: int) -> list[str]:
    """The model's own verdict as a line of code, if it was given before the program and not in it."""
    given = [(at, row) for at, row in enumerate(run) if isinstance(row, rows.AssessRow) and row.ok]
    if not given or given[-1][0] > program_at:
        return []
    row = given[-1][1]
    return [f"assess_task({row.verdict!r}, {row.reason!r}{f', needs={row.needs!r}' if row.needs else ''})"]


def _verify_relied_on(run: Sequence[rows.Row], start: rows.RunStartRow) -> list[str]:
    """The task's `verify`, unless the program checked its last motion itself. A routine may run without its task."""
    checks: list[rows.CheckRow] = []
    for row in run:
        if isinstance(row, rows.VerbStartRow) and row.canonical not in start.still_verbs:
            checks = []
        elif isinstance(row, rows.CheckRow):
            checks.append(row)
    if any(row.by == "program" for row in checks):
        return []
    return list(dict.fromkeys(row.claim for row in checks))


def _with_checks(code: str, expressions: Sequence[str]) -> str:
    """`code`, with a check of each expression before each statement that declares success."""
    if not expressions:
        return code
    one_line = [ast.unparse(ast.parse(expression, mode="eval")) for expression in expressions]
    # Python's parser counts columns in bytes.
    checks, lines = (
        [f'check({each}, "The task\'s verify holds.")'.encode() for each in one_line],
        code.encode().split(b"\n"),
    )
    for number, column in sorted(_success_statements(code), reverse=True):
        before, after = lines[number - 1][:column], lines[number - 1][column:]
        lines[number - 1] = before + (b"; " if before.strip() else b"\n" + before).join([*checks, after])
    return b"\n".join(lines).decode()


def _success_statements(code: str) -> Iterator[tuple[int, int]]:
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Expr(call) | ast.Return(call) | ast.Assign(value=call):
                if isinstance(call, ast.Call) and ast.unparse(call.func) == "declare_success":
                    yield node.lineno, node.col_offset


def _declaration(run: Sequence[rows.Row], end: rows.RunEndRow) -> list[str]:
    """The ending as a line of code, if the model gave it after the program and something other than it checked it."""
    declared = [row for row in run if isinstance(row, rows.DeclareRow)][-1]
    return [] if declared.line or end.checked_by == "model" else ['declare_success("The checks passed.")']
