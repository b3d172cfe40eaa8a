"""The state that all clients share: the halt latch, the lease, the tasks, the one motion."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from quackd_mcp.bodies.seam import Body, Reading, Verb
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.contract.duckfile import DuckFile
from quackd_mcp.contract.results import State, Verdict
from quackd_mcp.contract.terms import Contract
from quackd_mcp.executor.approvals import Approvals
from quackd_mcp.executor.gates import GateContext, callable_now, needs_confirmation
from quackd_mcp.executor.journal import Journal
from quackd_mcp.executor.latches import Latch, LatchKeeper
from quackd_mcp.executor.lease import OPERATOR, Client, Lease
from quackd_mcp.executor.motion import Motion
from quackd_mcp.executor.parking import ParkingPermit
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
        self.ceiling = open_contract(self.verbs, body.datasheet)
        self.operator_task: Task | None = None
        self.notices: list[str] = []
        if duckfile:
            self.notices = duckfile.fit(self.verbs, body.datasheet)
            self.operator_task = Task(duckfile.duck)
            self.ceiling = narrowed(self.ceiling, duckfile.duck, body.datasheet.amended(duckfile.duck.datasheet))
        self.latched: str | None = None
        """Who halted the robot until the operator resumes."""
        self.closed: str | None = None
        """Why the latch can never be cleared: the driver has died, or the server is exiting."""
        self.doubts: list[str] = []
        """The reasons given with `uncertain`. They bind every client until a person says yes."""
        self.lease = Lease()
        self.motion: Motion | None = None
        self.in_use = False
        """Whether any client has made a call. Some hosts start a spare server that never gets one."""
        self.stops = self.motions = 0
        self.cut_short = False
        """Whether the last motion was stopped or lost its client."""
        self.parking: ParkingPermit | None = None
        self.approvals = Approvals()
        self._clients: dict[str, ClientState] = {}
        contract = duckfile and duckfile.duck.name
        self.journal = Journal(
            self.id, {"robot": body.setup.spec, "contract": contract, "dry_run": dry_run, "yes": yes}
        )
        self.latches = LatchKeeper(body) if body.hardware else None
        self._saved: dict[str, Any] = {"doubts": [], "budgets": self._budgets_used()}
        if self.latches:
            try:
                self._adopt(self.latches.read())
            except QuackdError as error:
                self._distrust(error)

    @property
    def halted(self) -> str | None:
        return self.closed or self.latched

    async def load_latches(self) -> None:
        """Take up what another server of this robot has saved. A host's spare copy starts before the other ends."""
        if self.latches:
            try:
                self._adopt(await self.latches.read_if_settled())
            except QuackdError as error:
                self._distrust(error)

    def save_latches(self) -> None:
        """Save the doubts and the budget if they have changed. A dry run spends nothing of a real robot's."""
        if self.latches and not self.dry_run:
            now = {"doubts": self.doubts, "budgets": self._budgets_used()}
            if changes := {field: value for field, value in now.items() if value != self._saved[field]}:
                self.latches.save(**changes)
            self._saved = now

    def _budgets_used(self) -> dict[str, Any]:
        task = self.operator_task
        return {task.duck.name: task.used(self.body.now())} if task and (task.steps or task.earlier_minutes) else {}

    def _adopt(self, latches: list[Latch]) -> None:
        """Only ever stricter. What is cleared is cleared through this server."""
        for latch in latches:
            self.latched = self.latched or latch.halted
            if new := [doubt for doubt in latch.doubts if doubt not in self.doubts]:
                self.doubts = self._saved["doubts"] = [*self.doubts, *new]
                self.approvals.void(tool="assess_task")
            if (task := self.operator_task) and (used := latch.budgets.get(task.duck.name)):
                task.take_over(used, self.body.now())

    def _distrust(self, error: QuackdError) -> None:
        self.latched = self.latched or f"a record of halts that cannot be read ({error})"

    def latch(self, by: str) -> None:
        self.latched, self.parking = by, None
        if self.latches:
            self.latches.save(halted=by)

    def unlatch(self) -> None:
        """Clear the halt and refill the operator's budget."""
        self.latched = None
        self.operator_task = self.operator_task and Task(self.operator_task.duck)
        self._saved["budgets"] = {}
        if self.latches:
            self.latches.save(halted=None, budgets={})

    def client_state(self, client: Client) -> ClientState:
        """The client's seat, or an empty one that is kept only once it is passed to `keep`."""
        return self._clients.get(client.id) or ClientState(self.ceiling)

    def set_client_state(self, client: Client, client_state: ClientState | None) -> None:
        self._clients.pop(client.id, None)
        if client_state:
            self._clients[client.id] = client_state
        # Losing a seat loses its verdict too, so an evicted client can move nothing until it assesses again.
        if len(self._clients) > MAX_CLIENTS:
            del self._clients[next(iter(self._clients))]

    def tasks(self, client: Client) -> list[Task]:
        return [task for task in (self.operator_task, self.client_state(client).task) if task]

    def controller(self) -> Client | None:
        return self.lease.holder(self.clock(), self.motion is not None and self.motion.client is not OPERATOR)

    def rival(self, client: Client) -> Client | None:
        return None if self.lease.taken_by(client) else self.controller()

    def heard(self, client: Client) -> None:
        self.lease = self.lease.heard(client, self.clock())

    def take_lease(self, client: Client) -> None:
        self.lease = Lease(client, self.clock())

    def halt(self, why: str) -> None:
        """End whatever is moving, and whatever was about to."""
        self.body.halt()
        self.stops += 1
        self.parking = self.parking and replace(self.parking, stopped=True)
        self.approvals.void()
        if self.motion:
            self.motion.end(why)

    def close(self, by: str, why: str) -> None:
        """Halt for good."""
        self.closed = self.closed or by
        self.halt(why)

    def context(self, client: Client, reading: Reading) -> GateContext:
        client_state, tasks, now = self.client_state(client), self.tasks(client), self.body.now()
        rival = self.rival(client)
        return GateContext(
            contract=client_state.contract,
            reading=reading,
            read_only=client.read_only,
            halted=self.halted,
            rival=rival.name if rival else None,
            verdict="uncertain" if self.doubts else client_state.verdict,
            exhausted=next(filter(None, (self._exhausted(task, now) for task in tasks)), None),
            policy_left_s=min((task.duck.policy.total_s - task.policy_s for task in tasks), default=float("inf")),
            aborted=next(filter(None, (task.aborted(reading.battery_percent) for task in tasks)), None),
            moving=self.motion.name if self.motion else None,
        )

    def _exhausted(self, task: Task, now: float) -> str | None:
        what = task.exhausted(now)
        if what and task is self.operator_task:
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
            operator_budget=self.operator_task.spent(now) if self.operator_task else None,
            aborted=context.aborted,
        )
