"""`--program` and `--routine`: what a run does before anybody is asked."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.files import read_text

if TYPE_CHECKING:
    from pilot.common.calls import ToolCall


@dataclass(frozen=True, kw_only=True)
class StartOptions:
    program: Path | None = None
    """Start with this Python program. It needs no --llm; a model that is named takes over if the program breaks."""
    routine: str | None = None
    """Start with this saved routine, in the same way."""
    argument: tuple[str, ...] = ()
    """NAME=VALUE for one of the routine's parameters. Repeat it for more."""

    @property
    def given(self) -> bool:
        return self.program is not None or self.routine is not None

    def check(self, plans: bool) -> None:
        if self.program is not None and self.routine is not None:
            raise UsageError("give --program or --routine, not both")
        if self.argument and self.routine is None:
            raise UsageError("--argument is for a --routine")
        if self.given and not plans:
            raise UsageError("--no-plans turns programs off, so it cannot go with --program or --routine")

    def goal(self) -> str | None:
        """The goal of a run that was given no task."""
        return f"Run {self.program.name if self.program else f'the routine {self.routine}'}." if self.given else None

    def call(self, robot: str | None = None) -> "ToolCall | None":
        """The first call, on the robot with this spec. Without a spec, it only finds mistakes early."""
        from pilot.common.calls import ToolCall
        from quackd_mcp.contract.routines import ROUTINES

        if self.program is not None:
            return ToolCall("run_program", {"code": read_program(self.program)}, "operator")
        if self.routine is None:
            return None
        saved = ROUTINES.read()
        if robot is None and sum(each.name == self.routine for each in saved.routines) > 1:
            return None
        routine = saved.find(self.routine, robot)
        if bare := next((text for text in self.argument if "=" not in text), None):
            raise UsageError(f"--argument '{bare}' must be NAME=VALUE, for {routine.signature}")
        given = {name: value for name, _, value in (text.partition("=") for text in self.argument)}
        return ToolCall("run_routine", {"name": routine.name, "arguments": routine.inputs(given)}, "operator")


def read_program(path: Path) -> str:
    from quackd_mcp.contract.routines import MAX_CODE_CHARS

    if path.suffix == ".duck":
        raise UsageError(f"{path} is a task file, so give it without --program")
    code = read_text(path.expanduser(), 4 * MAX_CODE_CHARS)
    if not code.strip():
        raise UsageError(f"{path}: the program is empty")
    if "\0" in code:
        raise UsageError(f"{path}: not UTF-8 text; save it again with the encoding UTF-8")
    if len(code) > MAX_CODE_CHARS:
        raise UsageError(f"{path}: longer than the limit of {MAX_CODE_CHARS:,} characters")
    return code
