"""When an ending may park the robot. No client asks for that motion, so it needs a permit that a good motion earns."""

from dataclasses import dataclass
from typing import Any

from quackd_mcp.bodies.seam import Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP
from quackd_mcp.executor.gates import GateContext
from quackd_mcp.executor.lease import Client


@dataclass(frozen=True)
class ParkingPermit:
    client_id: str
    may_travel: bool
    """False if the client has only worked the gripper. The robot may then go limp where it rests, but not move."""
    stopped: bool = False
    """Whether the client has called `stop` since. Many tasks end with one, so a success still parks."""


def earned(before: ParkingPermit | None, client: Client, verb: Verb[Any], args: Args) -> ParkingPermit:
    """The permit after a motion that ended well."""
    if verb.needs_verdict and verb.does(args) != {GRIP}:
        return ParkingPermit(client.id, may_travel=True)
    return before if before and before.client_id == client.id else ParkingPermit(client.id, may_travel=False)


def why_not_park(
    permit: ParkingPermit | None, client: Client, context: GateContext, *, success: bool, at_rest: bool, yes: bool
) -> str | None:
    """Why this ending must leave the robot where it is. `yes` says that confirmations were granted in advance."""
    needs = (
        (not context.halted, "it is halted"),
        (context.verdict == "feasible", "there is no feasible verdict"),
        (not context.aborted, "an abort rule has fired"),
        (not context.moving, "another motion is running"),
        (permit and permit.client_id == client.id, "no motion has ended well since the last trouble"),
        (permit and (success or not permit.stopped), "the task was stopped, and did not succeed"),
        (at_rest or (permit and permit.may_travel), "the task has moved only the gripper"),
        (at_rest or yes or ARM_MOTION not in context.contract.confirm, "moving the arm needs a confirmation"),
    )
    return next((why for met, why in needs if not met), None)
