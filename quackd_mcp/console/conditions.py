"""Everything that is true of a robot now, in words and worst first. The page's headline is the worst of them all."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from quackd_mcp.console.status import ServerStatus
from quackd_mcp.contract.results import State
from quackd_mcp.contract.verbs import ASK_PERSON
from quackd_mcp.executor.latch_store import SavedLatch

_CUT_POWER = "If it moves, cut its power."
_WAITING_FOR = {"assess_task": "The model is unsure that it should move.", ASK_PERSON: "The model has a question."}


class Severity(IntEnum):
    """Each name is also a class in the page's style sheet. Only READY is green."""

    UNUSED = 0
    READY = 1
    UNKNOWN = 2
    WARNING = 3
    HALTED = 4
    WAITING = 5
    MOVING = 6
    FAULT = 7
    DANGER = 8
    """The robot may be moving, and Stop may not reach it."""


@dataclass(frozen=True)
class Condition:
    severity: Severity
    title: str
    detail: str


@dataclass(frozen=True)
class Observed:
    """What the console has heard from one server."""

    status: ServerStatus | None
    state: State | None = None
    server_silent: bool = False
    robot_silent: bool = False
    stop_unanswered: bool = False

    @property
    def fault(self) -> str | None:
        """Why the readings and the drawing no longer show the robot as it is."""
        if self.robot_silent:
            return "The robot does not answer, so its readings are old."
        return self.state.fault if self.state else None


def conditions(seen: Observed) -> list[Condition]:
    """Never empty."""
    return sorted(_of_server(seen), key=lambda condition: -condition.severity)


def stored_conditions(latch: SavedLatch) -> list[Condition]:
    """Of a real robot that is halted and has no server."""
    halted = f"By {latch.halted}. No server is running, and the next one will start halted."
    return [*_unread(latch.unread_halt), Condition(Severity.HALTED, "Halted", halted)]


def _of_server(seen: Observed) -> Iterator[Condition]:
    status = seen.status
    if seen.stop_unanswered:
        yield from _unread("Its server did not answer the stop")
    if seen.server_silent:
        yield Condition(Severity.DANGER, "Not answering", f"Its server is silent, so Stop may not work. {_CUT_POWER}")
    elif status is None:
        yield Condition(Severity.UNKNOWN, "Connecting", "Its server has not answered yet.")
    else:
        if seen.fault:
            yield Condition(Severity.FAULT, "Fault", seen.fault)
        yield from _halts(status)
        yield from _activity(status)
        for title, detail in _warnings(status, seen.state):
            yield Condition(Severity.WARNING, title, detail)
        yield _otherwise(status, seen.state)


def _unread(why: str | None) -> Iterator[Condition]:
    if why:
        yield Condition(Severity.DANGER, "Halt not read back", f"{_CUT_POWER} {why[0].upper()}{why[1:]}")


def _halts(status: ServerStatus) -> Iterator[Condition]:
    yield from _unread(status.unread_halt)
    if status.closed:
        detail = f"By {status.halted}. Only starting the server again clears that."
        yield Condition(Severity.HALTED, "Halted", detail)
    elif status.halted and status.reading_back:
        yield Condition(Severity.HALTED, "Stopping", "The halt has not been read back yet.")
    elif status.halted:
        yield Condition(Severity.HALTED, "Halted", f"By {status.halted}. No client can move it until you resume.")


def _activity(status: ServerStatus) -> Iterator[Condition]:
    if status.moving:
        yield Condition(Severity.MOVING, "Moving", f"{status.moving}, for {status.mover or status.controller}.")
    if status.waiting:
        tool = status.waiting[0].tool
        yield Condition(Severity.WAITING, "Waiting for you", _WAITING_FOR.get(tool, f"{tool} needs your approval."))


def _warnings(status: ServerStatus, state: State | None) -> Iterator[tuple[str, str]]:
    # A rule about the battery needs a reading, which only the state has.
    if aborted := status.aborted or (state and state.aborted):
        yield "Aborted", f"An abort rule has fired: {aborted}."
    if status.exhausted:
        yield "Budget spent", status.exhausted
    if status.uncertain and not any(asked.tool == "assess_task" for asked in status.waiting):
        yield "Not cleared to move", f"Nobody has approved an uncertain verdict: {' And: '.join(status.uncertain)}"
    if status.verdict == "infeasible":
        yield "Not cleared to move", "The model judged its task infeasible."
    if status.journal_trouble:
        yield "Cannot move", f"No motion starts while {status.journal_trouble}."
    for warning in state.warnings if state else ():
        yield "Warning", warning


def _otherwise(status: ServerStatus, state: State | None) -> Condition:
    if not status.serves_clients:
        return Condition(Severity.UNKNOWN, "In use by you", "An operator's command has it, and no client can.")
    if not status.in_use:
        return Condition(Severity.UNUSED, "Not in use", "No client has called its server yet.")
    if state is None:
        return Condition(Severity.UNKNOWN, "Connecting", "The robot has not been read yet.")
    return Condition(Severity.READY, "Ready", "It answers, and nothing is wrong.")
