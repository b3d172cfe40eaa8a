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
from quackd_mcp.executor.floor import Floor
from quackd_mcp.executor.gates import Refusal
from quackd_mcp.executor.lease import OPERATOR, Client
from quackd_mcp.executor.motion import Motion, Report, time_limit_s
from quackd_mcp.executor.parking import ParkingPermit, why_not_park
from quackd_mcp.executor.reply import Ending, attempt, explained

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
    floor: Floor,
    motion: Motion,
    work: Callable[[], Awaitable[Outcome]],
    timeout_s: float,
    report: Report | None = None,
    *,
    earns: ParkingPermit | None = None,
    drives: bool = True,
) -> Ending:
    """The one way to the servos: run `work` as the one motion. Nothing may await between the gates and this.

    Every motion uses up the permit to park. One that ends well leaves the permit that it `earns`.
    """
    client, stops = motion.client, floor.stops
    floor.motion = motion
    floor.motions += 1
    floor.body.setup.interlock.motion_allowed = drives
    if client is not OPERATOR:
        floor.take_lease(client)

    def silent() -> bool:
        return client.heartbeats and floor.clock() >= floor.lease.lapses_at

    ending = None
    try:
        ending = await motion.run(work, timeout_s, silent, report)
        return ending
    finally:
        floor.motion = None
        floor.body.setup.interlock.motion_allowed = False
        floor.cut_short = ending is None or ending.gate == "stopped" or silent()
        if ending is None or floor.cut_short or floor.halted or floor.stops != stops:
            floor.parking = None
        elif ending.gate is None or (ending.gate == "failed" and floor.body.overheated):
            floor.parking = earns
        elif ending.gate != "precondition":
            floor.parking = None
        motion.over.set()
        if floor.lease.taken_by(client) and not client.heartbeats:
            floor.take_lease(client)
            if ending is None:
                floor.lease = floor.lease.released(client)


def parking_refusal(floor: Floor, client: Client, reading: Reading, *, success: bool) -> str | None:
    standing, at_rest = floor.standing(client, reading), floor.body.at_rest()
    return why_not_park(floor.parking, client, standing, success=success, at_rest=at_rest, yes=floor.yes)


async def park(floor: Floor, client: Client) -> Ending:
    """Let the body finish, as a motion, so that any stop ends it."""

    async def finish() -> Outcome:
        return Outcome(True, await floor.body.finish() or "")

    return await move(floor, Motion(floor.body, client, "parking"), finish, _PARK_LIMIT_S)


@dataclass(frozen=True)
class Running:
    """One admitted verb. It is the `Call` that the body sees."""

    floor: Floor
    client: Client
    verb: Verb[Any]
    args: Args
    motion: Motion | None = None
    policy_s: float = 0.0
    plan: Any = None

    @property
    def limit_s(self) -> float:
        return time_limit_s(self.client, self.verb.timeout_s)

    async def planned(self) -> "Running | Refusal":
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
        floor = self.floor
        standing = floor.standing(self.client, Reading(""))
        segment_s = standing.contract.policy.segment_s if hasattr(self.args, "instruction") else float("inf")
        tasks, began = floor.tasks(self.client), floor.body.now()
        try:
            return await self.verb.run(self.args, replace(self, policy_s=min(segment_s, standing.policy_left_s)))
        finally:
            for task in tasks:
                task.policy_s += floor.body.now() - began

    async def look(self) -> Ending:
        """Run a read, beside whatever is moving."""
        with anyio.move_on_after(self.verb.timeout_s):
            return await attempt(self.run)
        return Ending("failed", f"{self.verb.name} gave no answer within {self.verb.timeout_s:g} s.")

    async def nested(self, verb: str, arguments: Mapping[str, Any]) -> Outcome:
        inner = self._admit(canonical(verb), arguments, await read(self.floor.body))
        inner = inner if isinstance(inner, Refusal) else await inner.planned()
        ending = Ending.of(inner) if isinstance(inner, Refusal) else await attempt(inner.run, self.floor.body.halt)
        self.floor.journal.call(self.client.name, verb, arguments, ending.gate, ending.summary, within=self.verb.name)
        return ending.outcome()

    def _admit(self, name: str, arguments: Mapping[str, Any], reading: Reading) -> "Running | Refusal":
        # The outer verb is the motion and has paid for the step, so neither stands in its own way.
        standing = replace(self.floor.standing(self.client, reading), moving=None, exhausted=None)
        if refusal := gates.allowlist(standing, name):
            return refusal
        verb = self.floor.verbs[name]
        if gates.acts(verb) and (self.motion is None or verb.nests):
            return Refusal("allowlist", f"{name} cannot run inside {self.verb.name}.")
        announced = not arguments and name == nested_name(self.verb, self.args)
        if gates.needs_confirmation(standing.contract, verb) and not announced:
            return Refusal("confirm", f"{name} needs a confirmation of its own; call it directly.")
        args = gates.admit(standing, verb, arguments)
        return args if isinstance(args, Refusal) else replace(self, verb=verb, args=args)


def nested_name(verb: Verb[Any], args: Args) -> str | None:
    return canonical(verb.nests(args)) if verb.nests else None
