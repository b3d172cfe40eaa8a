"""The terms that bind a client: what its task file and the operator's leave between them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from quackd_mcp.common.schema import Closed, Invalid
from quackd_mcp.common.text import is_one_line
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.fields import Section


class Budgets(Section):
    max_steps: Annotated[int, Field(ge=1, le=1000)] = 40
    max_minutes: Annotated[float, Field(gt=0, le=180)] = 5
    max_llm_calls: Annotated[int, Field(ge=1, le=2000)] = 40


class Policy(Section):
    """Limits on a learned policy's time in charge."""

    instructions: Annotated[list[Annotated[str, Field(min_length=1, max_length=200)]], Field(max_length=12)] = []
    segment_s: Annotated[float, Field(gt=0, le=60)] = 10
    total_s: Annotated[float, Field(gt=0, le=3600)] = 120

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.total_s < self.segment_s:
            raise Invalid(f"{self.total_s:g} is less than segment_s ({self.segment_s:g})", "total_s")
        for index, line in enumerate(self.instructions):
            if not is_one_line(line) or not line.strip():
                raise Invalid("must be one printable line", "instructions", index)
            if line in self.instructions[:index]:
                raise Invalid("listed twice", "instructions", index)
        return self


class Contract(Closed):
    allow: list[str]
    confirm: list[str]
    budgets: Budgets | None
    abort_when: list[str]
    policy: Policy
    datasheet: Datasheet
    verify: list[str] = []
    """What the pilot and the relay must find true before they declare success. The server does not evaluate it."""


class Briefing(Closed):
    """The `data` of a `start_task` result."""

    name: str
    goal: str
    """The task's one-line description, or the goal as it was typed."""
    success: list[str]
    brief: str
    """All that a model needs of the task, as Markdown. It holds no notes and no state, so it can be cached."""
    digest: str
    """Changes when the task's meaning does."""
    contract: Contract
    notes: list[str]
    """What `remember` saved on this robot, oldest first."""
    notices: list[str]
    """What was dropped from the task, and why."""
    guide: str = ""
    """The robot's guide, naming only the verbs that this task allows."""
