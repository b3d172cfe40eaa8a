"""What only the operator may do. No MCP call leads here."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from quackd_mcp.bodies.seam import Reading
from quackd_mcp.common.errors import near_miss
from quackd_mcp.executor import gates
from quackd_mcp.executor.floor import Floor
from quackd_mcp.executor.journal import bounded
from quackd_mcp.executor.lease import OPERATOR
from quackd_mcp.executor.motion import Motion, settle
from quackd_mcp.executor.reply import Ending, attempt
from quackd_mcp.executor.running import move, park, parking_refusal


def _journalled(floor: Floor, action: str, ending: Ending, **fields: Any) -> Ending:
    floor.journal.write("operator", action=action, **fields, ok=ending.gate is None, summary=ending.summary)
    return ending


async def stop(floor: Floor) -> Ending:
    floor.halt("the operator halted the robot")
    floor.latch(OPERATOR.name)
    ending = await settle(floor.body)
    if unsaved := floor.latches and await floor.latches.unsaved():
        ending = replace(ending, summary=f"{ending.summary}. A restarted server may not know of this halt: {unsaved}")
    return _journalled(floor, "stop", ending)


async def resume(floor: Floor) -> Ending:
    """Clear the latch and refill the operator's budget. Nothing moves."""
    if floor.closed:
        refusal = Ending("halted", f"It was halted by {floor.closed}, so only starting the server again clears it.")
        return _journalled(floor, "resume", refusal)
    done = ["The halt is cleared." if floor.halted else "It was not halted."]
    floor.unlatch()
    if floor.operator_task:
        done.append("The operator's budget is full again.")
    if unsaved := floor.latches and await floor.latches.unsaved():
        return _journalled(floor, "resume", Ending("failed", f"The halt may come back, since {unsaved}."))
    return _journalled(floor, "resume", Ending(None, " ".join(done)))


async def command(floor: Floor, name: str, arguments: Mapping[str, Any], stops: int | None = None) -> Ending:
    """Run one of the body's own commands. An earlier halt does not bind the operator, and stays latched.

    `stops` is the count of stops when the operator began a series of commands. A later stop ends the series.
    """
    found = floor.body.commands.get(name)
    if found is None:
        ending = Ending("params", f"This robot has no command '{name}'; {near_miss(name, floor.body.commands)}.")
    elif stops not in (None, floor.stops):
        ending = Ending("stopped", "The robot was stopped, so the rest of this command was not carried out.")
    elif not found.moves:
        ending = await attempt(partial(found.run, arguments))
    elif floor.closed and not found.lets_go:
        ending = Ending("halted", f"Nothing can move after {floor.closed}.")
    elif refusal := gates.busy(floor.standing(OPERATOR, Reading(""))):
        ending = Ending.of(refusal)
    elif floor.dry_run:
        ending = Ending("dry_run", "This server is in a dry run, so nothing moves.")
    else:
        floor.in_use, floor.parking, motion = True, None, Motion(floor.body, OPERATOR, name)
        ending = await move(floor, motion, partial(found.run, arguments), inf, drives=not found.lets_go)
    return _journalled(floor, name, ending, arguments=bounded(arguments))


def revoke(floor: Floor, valid_tokens: set[str]) -> None:
    """Take the robot from a controller whose token is no longer valid."""
    client = floor.lease.client
    if client and client.token is not None and client.token not in valid_tokens:
        if floor.motion and floor.motion.client.id == client.id:
            # A whole halt, which also forestalls any move that the client has queued.
            floor.halt("its client's token was revoked")
        floor.lease, floor.parking = floor.lease.released(client), None
        floor.approvals.void(client)
        _journalled(floor, "revoke", Ending(None, f"{client.name} lost control: its token was revoked."))


async def shut_down(floor: Floor, asked: bool) -> str | None:
    """Halt, park after a normal ending, and close. `asked` is true when the client closed the connection itself."""
    controller = floor.lease.client or OPERATOR
    orderly = asked and floor.seat(controller).task is None and not (floor.motion or floor.halted or floor.cut_short)
    parks = orderly and not parking_refusal(floor, controller, Reading(""), success=False)
    floor.close("the server's exit", "the server is exiting")
    if floor.motion:
        await floor.motion.wind_down()
    parked = await park(floor, OPERATOR) if parks else Ending(None, "")
    said = "; ".join(filter(None, [parked.summary, await floor.body.close()])) or None
    floor.save_latches()
    if unsaved := floor.latches and await floor.latches.unsaved():
        said = "; ".join(filter(None, [said, f"the next server may not know of a halt or a spent budget: {unsaved}"]))
    floor.journal.tally()
    if floor.journal.recent:
        floor.journal.write("exit", orderly=orderly and parked.gate is None, summary=said)
    floor.journal.close()
    return said
