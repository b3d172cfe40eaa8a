"""A tool call, and a call that has been answered."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from quackd_mcp.contract.results import Result

Source = Literal["agent", "decision", "program", "operator"]
"""Who chose a call: the model, the stepper, a running program, or the command line that started the run."""


class ProgramLine(NamedTuple):
    code: str
    line: int
    stops: int = 0
    """How many of the server's stops the program knows of."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    source: Source = "agent"
    id: str = ""
    """The model's id for it, or one of the stepper's that starts with `decision-`."""
    garbled: bool = False
    """Whether the model wrote arguments that are no JSON object."""
    program: ProgramLine | None = None
    """Where a program made it."""

    def __str__(self) -> str:
        """Such as `gripper(open=true)`, or the bare name where there are no arguments."""
        given = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in self.arguments.items())
        return f"{self.name}({given})" if given else self.name


@dataclass(frozen=True)
class FinishedCall:
    call: ToolCall
    result: Result

    def __str__(self) -> str:
        return f"{self.call}: {self.result.gate or 'ok'} - {self.result.summary}"
