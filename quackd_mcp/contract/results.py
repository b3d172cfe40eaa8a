"""What every tool returns."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Gate = Literal[
    # The call was refused, and nothing was sent to the robot.
    "halted",
    "allowlist",
    "lease",
    "params",
    "verdict",
    "budget",
    "abort_when",
    "precondition",
    "busy",
    "confirm",
    "dry_run",
    # The call ran and was cut short, or read-back did not show what it asked for.
    "stopped",
    "failed",
]
Verdict = Literal["feasible", "infeasible", "uncertain"]


class Spent(BaseModel):
    """How much of a budget has gone. Minutes are on the robot's clock."""

    name: str
    steps: int
    max_steps: int
    minutes: float
    max_minutes: float


class State(BaseModel):
    """The robot as one client sees it. A body adds fields of its own, such as `joints`.

    Fields that are None are left off the wire.
    """

    model_config = ConfigDict(extra="allow")

    reading: str
    """The body's state in one line of English."""
    holding: bool | None = None
    battery_percent: float | None = None
    warnings: list[str] = []
    """Alarms and heat warnings. Each keeps the same words for as long as it lasts."""
    fault: str | None = None
    """Why the robot could not be read. Its own fields are then absent or stale."""
    callable: list[str] = []
    """The verbs that this client's contract lets through now. Preconditions are checked at the call."""
    confirm: list[str] = []
    """The verbs that a person must confirm."""
    verdict: Verdict | None = None
    halted: str | None = None
    """Who latched a halt, which only the operator clears."""
    controller: str | None = None
    moving: str | None = None
    """The verb that is running."""
    task: Spent | None = None
    operator_budget: Spent | None = None
    aborted: str | None = None
    """The `abort_when` rule that has fired."""
    stops: int | None = None
    """How many stops this server has had, if any. A program that was waiting learns of one from this."""
    clock_s: float | None = None
    """The robot's clock, from no particular start. Only the state resource gives it."""
    motions: int | None = None
    """How many motions this server has begun, for anybody. Only the state resource gives it."""


class Result(BaseModel):
    ok: bool
    summary: str
    state: State
    gate: Gate | None = None
    """Present exactly when `ok` is false."""
    data: dict[str, Any] | None = None
    """What the tool found, such as a position. `start_task` gives a `Briefing`, and a call that a person
    can still approve gives `waiting`."""

    def wire(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
