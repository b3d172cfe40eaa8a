"""The state that all clients share: the halt latch, the lease, the tasks, the one motion."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from quackd_mcp.bodies.seam import Body, Reading, Verb
from quackd_mcp.contract.duckfile import DuckFile
from quackd_mcp.contract.results import State, Verdict
from quackd_mcp.contract.terms import Contract
from quackd_mcp.executor.approvals import Approvals
from quackd_mcp.executor.client_program import ClientProgram
from quackd_mcp.executor.gates import GateContext, callable_now, needs_confirmation
from quackd_mcp.executor.journal import Journal
from quackd_mcp.executor.latches import Latches
from quackd_mcp.executor.lease import OPERATOR, Client, Lease
from quackd_mcp.executor.motion import Motion, settle
from quackd_mcp.executor.parking import ParkingPermit
from quackd_mcp.executor.results import CallResult
from quackd_mcp.executor.task import Task, narrowed, open_contract
from quackd_mcp.executor.verbs import all_verbs

MAX_CLIENTS = 1000


@dataclass
class ClientState:
    """What the server holds for one client."""

    contract: Contract
    task: Task | None = None
    verdict: Verdict | None = None


class ServerState:
    def __init__(
        self,
        body: Body,
        duckfile: DuckFile | None = None,
        *,
        dry_run: bool = False,
        yes: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.id = secrets.token_hex(4)
        self.body, self.dry_run, self.yes, self.clock = body, dry_run, yes, clock
        self.verbs: dict[str, Verb[Any]] = all_verbs(body)
        self.base_contract = open_contract(self.verbs, body.datasheet)
        """The operator's contract, or with none the robot's own limits. A client's task can only narrow it."""
        self.notices: list[str] = []
        if duckfile:
            self.notices = duckfile.fit(self.verbs, body.datasheet)
            sheet = body.datasheet.amended(duckfile.duck.datasheet)
            self.base_contract = narrowed(self.base_contract, duckfile.duck, sheet)
        self.approvals = Approvals()
        self.latches = Latches(body, duckfile.duck if duckfile else None, self._withdraw_consent, dry_run=dry_run)
        self.closed: str | None = None
        """Why the latch can never be cleared: the driver has died, or the server is exiting."""
        self.lease = Lease()
        self.motion: Motion | None = None
        self.program = ClientProgram()
        self.in_use = False
        """Whether any client has made a call. Some hosts start a spare server that never gets one."""
        self.stops = self.motions = 0
        self.reading_back = 0
        """How many stops are waiting to see the robot still."""
        self.cut_short = False
        """Whether the last motion was stopped or lost its client."""
        self.parking: ParkingPermit | None = None
        self._clients: dict[str, ClientState] = {}
        self._last_active = OPERATOR
        header = {"robot": body.setup.spec, "contract": duckfile and duckfile.duck.name, "dry_run": dry_run, "yes": yes}
        self.journal = Journal(self.id, header)

    @property
    def halted(self) -> str | None:
        return self.closed or self.latches.halted

    def latch(self, by: str) -> None:
        """Refuse every client's motion until the operator resumes."""
        self.parking = None
        self.latches.halt(by)

    def _withdraw_consent(self) -> None:
        self.parking = None
        self.approvals.void()

    def client_state(self, client: Client) -> ClientState:
        """The client's state. A new client's is not stored until it is passed to `set_client_state`."""
        return self._clients.get(client.id) or ClientState(self.base_contract)

    def set_client_state(self, client: Client, client_state: ClientState | None) -> None:
        self._clients.pop(client.id, None)
        if client_state:
            self._clients[client.id], self._last_active = client_state, client
        # An evicted client loses its verdict too, so it can move nothing until it assesses the task again.
        if len(self._clients) > MAX_CLIENTS:
            del self._clients[next(iter(self._clients))]

    def tasks(self, client: Client) -> list[Task]:
        return [task for task in (self.latches.operator_task, self.client_state(client).task) if task]

    def controller(self) -> Client | None:
        return self.lease.holder(self.clock(), self.motion is not None and self.motion.client is not OPERATOR)

    def active_client(self) -> Client:
        """Whose verdict and task the operator is shown. A chat host has both before it has taken control."""
        # A client that sends heartbeats has control for as long as it lives.
        return self.controller() or (OPERATOR if self._last_active.heartbeats else self._last_active)

    def other_controller(self, client: Client) -> Client | None:
        return None if self.lease.taken_by(client) else self.controller()

    def heard(self, client: Client) -> None:
        self.lease = self.lease.heard(client, self.clock())
        self.approvals.heard(client, self.clock())

    def take_lease(self, client: Client) -> None:
        self.lease, self._last_active = Lease(client, self.clock()), client

    def halt(self, why: str) -> None:
        """End whatever is moving, and whatever was about to."""
        self.body.halt()
        self.stops += 1
        self.parking = self.parking and replace(self.parking, stopped=True)
        self.approvals.void()
        if self.motion:
            self.motion.end(why)

    async def read_back_halt(self) -> CallResult:
        """See that the halted robot is still, and keep a failure for the operator to read."""
        self.reading_back += 1
        try:
            result = await settle(self.body)
        finally:
            self.reading_back -= 1
        # A spare server has no connection to the robot, so its success says nothing about another's failure.
        if self.in_use or not result.ok:
            self.latches.set_unread_halt(None if result.ok else result.summary)
        return result

    def close(self, by: str, why: str) -> None:
        """Halt for good."""
        self.closed = self.closed or by
        self.halt(why)

    def context(self, client: Client, reading: Reading) -> GateContext:
        client_state, tasks, now = self.client_state(client), self.tasks(client), self.body.now()
        other_controller = self.other_controller(client)
        return GateContext(
            contract=client_state.contract,
            reading=reading,
            read_only=client.read_only,
            halted=self.halted,
            other_controller=other_controller.name if other_controller else None,
            verdict="uncertain" if self.latches.uncertain else client_state.verdict,
            exhausted=next(filter(None, (self._exhausted(task, now) for task in tasks)), None),
            policy_left_s=min((task.duck.policy.total_s - task.policy_s for task in tasks), default=float("inf")),
            steps_left=min((task.duck.budgets.max_steps - task.steps for task in tasks), default=float("inf")),
            seconds_left=60
            * min((task.duck.budgets.max_minutes - task.minutes(now) for task in tasks), default=float("inf")),
            aborted=next(filter(None, (task.aborted(reading.battery_percent) for task in tasks)), None),
            moving=self.motion.name if self.motion else None,
        )

    def _exhausted(self, task: Task, now: float) -> str | None:
        what = task.exhausted(now)
        if what and task is self.latches.operator_task:
            return f"The operator's budget is spent ({what}), and only `quackd resume` refills it."
        return what and f"The task has used {what}."

    def state(self, client: Client, reading: Reading) -> State:
        context, task, now = self.context(client, reading), self.client_state(client).task, self.body.now()
        controller = self.controller()
        return State(
            **reading.values,
            reading=reading.summary,
            holding=reading.holding,
            battery_percent=reading.battery_percent,
            warnings=list(reading.warnings),
            fault=reading.fault,
            callable=[name for name in context.contract.allow if callable_now(context, self.verbs[name])],
            confirm=[name for name in context.contract.allow if needs_confirmation(context.contract, self.verbs[name])],
            verdict=context.verdict,
            halted=self.halted,
            controller=controller.name if controller else None,
            moving=context.moving,
            task=task.spent(now) if task else None,
            operator_budget=self.latches.operator_task.spent(now) if self.latches.operator_task else None,
            aborted=context.aborted,
            stops=self.stops or None,
        )
