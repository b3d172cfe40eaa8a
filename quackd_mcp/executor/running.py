"""Running what the gates have let through."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import anyio

from quackd_mcp.bodies.seam import Body, Outcome, Reading, Verb
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.verbs import canonical
from quackd_mcp.executor import gates
from quackd_mcp.executor.gates import Refusal
from quackd_mcp.executor.lease import OPERATOR, Client
from quackd_mcp.executor.motion import Motion, Report, time_limit_s
from quackd_mcp.executor.parking import ParkingPermit, why_not_park
from quackd_mcp.executor.results import CallResult, attempt, explained
from quackd_mcp.executor.server_state import ServerState

READ_LIMIT_S = 30.0
_PARK_LIMIT_S = 30.0


async def read(body: Body) -> Reading:
    """The body's state, or why there is none."""
    fault = f"The robot did not answer within {READ_LIMIT_S:g} s."
    try:
        with anyio.move_on_after(READ_LIMIT_S):
            return await body.read()
    except Exception as error:
        fault = explained(error)
    return Reading(fault, fault=fault)


async def move(
    server: ServerState,
    motion: Motion,
    work: Callable[[], Awaitable[Outcome]],
    timeout_s: float,
    report: Report | None = None,
    *,
    earns: ParkingPermit | None = None,
    drives: bool = True,
) -> CallResult:
    """The one way to the servos: run `work` as the one motion. Nothing may await between the gates and this.

    A motion that begins uses up the permit to park. One that ends well leaves the permit that it `earns`.
    """
    client, stops = motion.client, server.stops
    server.motion = motion
    server.motions += 1
    server.body.setup.interlock.motion_allowed = drives
    if client is not OPERATOR:
        server.take_lease(client)

    def silent() -> bool:
        return client.heartbeats and server.clock() >= server.lease.lapses_at

    result = None
    try:
        result = await motion.run(work, timeout_s, silent, report)
        return result
    finally:
        server.motion = None
        server.body.setup.interlock.motion_allowed = False
        server.cut_short = result is None or result.gate == "stopped" or silent()
        if result is None or server.cut_short or server.halted or server.stops != stops:
            server.parking = None
        elif result.ok or (result.gate == "failed" and server.body.overheated):
            server.parking = earns
        elif result.gate != "precondition":
            server.parking = None
        motion.over.set()
        if server.lease.taken_by(client) and not client.heartbeats:
            server.take_lease(client)
            if result is None:
                server.lease = server.lease.released(client)


def parking_refusal(server: ServerState, client: Client, reading: Reading, *, success: bool) -> str | None:
    context, at_rest = server.context(client, reading), server.body.at_rest()
    return why_not_park(server.parking, client, context, success=success, at_rest=at_rest, yes=server.yes)


async def park(server: ServerState, client: Client) -> CallResult:
    """Let the body finish, as a motion, so that any stop ends it."""

    async def finish() -> Outcome:
        return Outcome(True, await server.body.finish() or "")

    return await move(server, Motion(server.body, client, "parking"), finish, _PARK_LIMIT_S)


@dataclass(frozen=True)
class AdmittedCall:
    """One admitted verb. It is the `Call` that the body sees."""

    server: ServerState
    client: Client
    verb: Verb[Any]
    args: Args
    motion: Motion | None = None
    policy_s: float = 0.0
    plan: Any = None

    @property
    def limit_s(self) -> float:
        return time_limit_s(self.client, self.verb.timeout_s)

    async def planned(self) -> "AdmittedCall | Refusal":
        if self.verb.plan is None:
            return replace(self, plan=None)
        with anyio.move_on_after(READ_LIMIT_S):
            try:
                return replace(self, plan=await self.verb.plan(self.args))
            except QuackdError as refused:
                return Refusal("precondition", str(refused))
        return Refusal("precondition", f"No plan for {self.verb.name} was found within {READ_LIMIT_S:g} s.")

    def progress(self, fraction: float, message: str) -> None:
        if self.motion:
            self.motion.progress(fraction, message)

    async def run(self) -> Outcome:
        if not self.verb.uses_policy:
            return await self.verb.run(self.args, self)
        server = self.server
        context = server.context(self.client, Reading(""))
        segment_s = context.contract.policy.segment_s if hasattr(self.args, "instruction") else float("inf")
        tasks, began = server.tasks(self.client), server.body.now()
        try:
            return await self.verb.run(self.args, replace(self, policy_s=min(segment_s, context.policy_left_s)))
        finally:
            for task in tasks:
                task.policy_s += server.body.now() - began

    async def look(self) -> CallResult:
        """Run a read, beside whatever is moving."""
        with anyio.move_on_after(self.verb.timeout_s):
            return await attempt(self.run)
        return CallResult("failed", f"{self.verb.name} gave no answer within {self.verb.timeout_s:g} s.")

    async def nested(self, verb: str, arguments: Mapping[str, Any]) -> Outcome:
        inner = self._admit(canonical(verb), arguments, await read(self.server.body))
        inner = inner if isinstance(inner, Refusal) else await inner.planned()
        result = CallResult.of(inner) if isinstance(inner, Refusal) else await attempt(inner.run, self.server.body.halt)
        self.server.journal.call(self.client.name, verb, arguments, result.gate, result.summary, within=self.verb.name)
        return Outcome(result.ok, result.summary, result.data, result.picture)

    def _admit(self, name: str, arguments: Mapping[str, Any], reading: Reading) -> "AdmittedCall | Refusal":
        # The outer verb is the motion and has paid for the step, so neither stands in its own way.
        context = replace(self.server.context(self.client, reading), moving=None, exhausted=None)
        if refusal := gates.allowlist(context, name):
            return refusal
        verb = self.server.verbs[name]
        if gates.acts(verb) and (self.motion is None or verb.nests):
            return Refusal("allowlist", f"{name} cannot run inside {self.verb.name}.")
        announced = not arguments and name == nested_name(self.verb, self.args)
        if gates.needs_confirmation(context.contract, verb) and not announced:
            return Refusal("confirm", f"{name} needs a confirmation of its own; call it directly.")
        args = gates.admit(context, verb, arguments)
        return args if isinstance(args, Refusal) else replace(self, verb=verb, args=args)


def nested_name(verb: Verb[Any], args: Args) -> str | None:
    return canonical(verb.nests(args)) if verb.nests else None
