"""What only the operator may do. No MCP call leads here, but the Stop button in a chat, which leads to `stop`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from quackd_mcp.bodies.seam import Reading
from quackd_mcp.common.errors import near_miss
from quackd_mcp.executor import gates
from quackd_mcp.executor.journal import bounded
from quackd_mcp.executor.lease import OPERATOR
from quackd_mcp.executor.motion import Motion
from quackd_mcp.executor.results import CallResult, attempt
from quackd_mcp.executor.running import move, park, parking_refusal
from quackd_mcp.executor.server_state import ServerState


def _journalled(server: ServerState, action: str, result: CallResult, **fields: Any) -> CallResult:
    server.journal.write("operator", action=action, **fields, ok=result.ok, summary=result.summary)
    return result


async def stop(server: ServerState, by: str = OPERATOR.name) -> CallResult:
    server.halt(f"{by} halted the robot")
    server.latch(by)
    result = await server.read_back_halt()
    if unsaved := await server.latches.unsaved():
        result = replace(result, summary=f"{result.summary}. A restarted server may not know of this halt: {unsaved}")
    return _journalled(server, "stop", result, by=by)


async def resume(server: ServerState) -> CallResult:
    """Clear the latch and refill the operator's budget. Nothing moves."""
    if server.closed:
        why = f"It was halted by {server.closed}, so only starting the server again clears it."
        return _journalled(server, "resume", CallResult("halted", why))
    done = ["The halt is cleared." if server.halted else "It was not halted."]
    server.latches.resume()
    if server.latches.operator_task:
        done.append("The operator's budget is full again.")
    if unsaved := await server.latches.unsaved():
        return _journalled(server, "resume", CallResult("failed", f"The halt may come back, since {unsaved}."))
    return _journalled(server, "resume", CallResult(None, " ".join(done)))


async def command(server: ServerState, name: str, arguments: Mapping[str, Any], stops: int | None = None) -> CallResult:
    """Run one of the body's own commands. An earlier halt does not bind the operator, and stays latched.

    `stops` is the count of stops when the operator began a series of commands. A later stop ends the series.
    """
    found = server.body.commands.get(name)
    if found is None:
        result = CallResult("params", f"This robot has no command '{name}'; {near_miss(name, server.body.commands)}.")
    elif stops not in (None, server.stops):
        result = CallResult("stopped", "The robot was stopped, so the rest of this command was not carried out.")
    elif not found.moves:
        result = await attempt(partial(found.run, arguments))
    elif server.closed and not found.lets_go:
        result = CallResult("halted", f"Nothing can move after {server.closed}.")
    elif refusal := gates.busy(server.context(OPERATOR, Reading(""))):
        result = CallResult.of(refusal)
    elif server.dry_run:
        result = CallResult("dry_run", "This server is in a dry run, so nothing moves.")
    else:
        server.in_use, server.parking, motion = True, None, Motion(server.body, OPERATOR, name)
        result = await move(server, motion, partial(found.run, arguments), inf, drives=not found.lets_go)
    return _journalled(server, name, result, arguments=bounded(arguments))


def revoke(server: ServerState, valid_tokens: set[str]) -> None:
    """Take the robot from a controller whose token is no longer valid."""
    client = server.lease.client
    if client and client.token is not None and client.token not in valid_tokens:
        if server.motion and server.motion.client.id == client.id:
            # A whole halt, which also cancels any move that the client has queued.
            server.halt("its client's token was revoked")
        server.lease, server.parking = server.lease.released(client), None
        server.approvals.void(client)
        _journalled(server, "revoke", CallResult(None, f"{client.name} lost control: its token was revoked."))


async def shut_down(server: ServerState, asked: bool) -> str | None:
    """Halt, park after a normal ending, and close. `asked` is true when the client closed the connection itself."""
    controller = server.lease.client or OPERATOR
    orderly = (
        asked
        and server.client_state(controller).task is None
        and not (server.motion or server.halted or server.cut_short)
    )
    parks = orderly and not parking_refusal(server, controller, Reading(""), success=False)
    server.close("the server's exit", "the server is exiting")
    if server.motion:
        await server.motion.wind_down()
    parked = await park(server, OPERATOR) if parks else CallResult(None, "")
    said = "; ".join(filter(None, [parked.summary, await server.body.close()])) or None
    server.latches.save()
    if unsaved := await server.latches.unsaved():
        said = "; ".join(filter(None, [said, f"the next server may not know of a halt or a spent budget: {unsaved}"]))
    server.journal.tally()
    if server.journal.recent:
        server.journal.write("exit", orderly=orderly and parked.ok, summary=said)
    server.journal.close()
    return said
