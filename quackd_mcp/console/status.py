"""What a server tells its operator without touching the robot, so that asking a host's spare server opens no port."""

from typing import Any

from pydantic import BaseModel

from quackd_mcp.bodies.seam import Reading
from quackd_mcp.contract.results import Spent, Verdict
from quackd_mcp.executor.server_state import ServerState


class WaitingCall(BaseModel, defer_build=True):
    id: str
    client: str
    tool: str
    arguments: dict[str, Any]
    text: str
    expires_in_s: int


class ShownProgram(BaseModel, defer_build=True):
    code: str
    line: int
    running: bool
    """Whether that line's call is still going. Between calls the server cannot tell where the program is."""


class ServerStatus(BaseModel, defer_build=True):
    """A field has a default if a server of an earlier release, which may still be running, leaves it out."""

    robot: str
    identity: str = ""
    hardware: bool
    camera: bool
    serves_clients: bool = True
    dry_run: bool
    yes: bool
    in_use: bool
    commands: list[str]
    stops: int
    halted: str | None
    closed: bool = False
    """Whether the halt is one that no resume can clear."""
    reading_back: bool = False
    """Whether a stop is waiting to see the robot still."""
    unread_halt: str | None = None
    controller: str | None
    moving: str | None
    mover: str | None = None
    verdict: Verdict | None
    uncertain: list[str] = []
    task: Spent | None
    task_description: str | None
    operator_budget: Spent | None
    exhausted: str | None = None
    aborted: str | None
    journal_trouble: str | None = None
    waiting: list[WaitingCall]
    program: ShownProgram | None = None


def status_of(server: ServerState, *, serves_clients: bool) -> ServerStatus:
    client, now = server.active_client(), server.clock()
    state, task = server.state(client, Reading("")), server.client_state(client).task
    waiting = [
        WaitingCall(
            id=asked.id,
            client=asked.client.name,
            tool=asked.tool,
            arguments=dict(asked.arguments),
            text=asked.text,
            expires_in_s=round(asked.expires_at - now),
        )
        for asked in server.approvals.waiting(now)
        if not asked.abandoned(now)
    ]
    return ServerStatus(
        robot=server.body.setup.spec,
        identity=server.body.identity,
        hardware=server.body.hardware,
        camera=server.body.has_camera,
        serves_clients=serves_clients,
        dry_run=server.dry_run,
        yes=server.yes,
        in_use=server.in_use,
        commands=list(server.body.commands),
        stops=server.stops,
        closed=server.closed is not None,
        reading_back=server.reading_back > 0,
        unread_halt=server.latches.unread_halt,
        mover=server.motion.client.name if server.motion else None,
        uncertain=server.latches.uncertain,
        task_description=task.duck.description if task else None,
        exhausted=server.context(client, Reading("")).exhausted,
        journal_trouble=server.journal.trouble,
        waiting=waiting,
        program=_program(server),
        **state.model_dump(include={"halted", "controller", "moving", "verdict", "task", "operator_budget", "aborted"}),
    )


def _program(server: ServerState) -> ShownProgram | None:
    """The last program's line, until its client's task is over."""
    if (call := server.program.last_call) is None:
        return None
    own = server.client_state(call.client)
    at_work = call.client.id == server.active_client().id and (own.task or own.verdict)
    return ShownProgram(code=call.code, line=call.line, running=call.running) if call.running or at_work else None
