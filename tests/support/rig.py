"""An executor over a body whose every motion, reading and clock the test controls."""

from contextlib import asynccontextmanager
from typing import Annotated

import anyio
from pydantic import Field

from quackd_mcp.bodies.seam import Body, Command, Outcome, Reading, Refused, Setup, Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.duckfile import parse_duck
from quackd_mcp.contract.verbs import VerbClass
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.server_state import ServerState

ANN, BEN = Client("ann", "ann", token="a"), Client("ben", "ben", token="b")
PILOT = Client("pilot", "pilot", token="p", heartbeats=True)
WATCHER = Client("watcher", "watcher", token="w", read_only=True)


class Go(Args):
    to: Annotated[float, Field(ge=-10, le=10)] = 0
    how: str = "well"


class Then(Args):
    then: str


class Told(Args):
    instruction: str


class Puppet(Body):
    hardware = False
    guide = "A puppet."
    datasheet = Datasheet(payload_kg=0.5, reach_m=0.4, manipulator="gripper", arms=1, mobility="none", tethered=True)

    def __init__(self):
        super().__init__(Setup("puppet:mock", "puppet"))
        self.time, self.battery, self.fault = 0.0, None, None
        self.sent, self.halts, self.finishes, self.closed = [], 0, 0, False
        self.driving = False
        self.began, self.arrive, self.awake = anyio.Event(), anyio.Event(), None
        self.verbs = [
            Verb("go", "", Go, self._go, check=lambda args, _: "blocked" if args.how == "blocked" else None),
            Verb("wink", "", Go, self._go, needs_verdict=False),
            Verb("leap", "", Go, self._go, VerbClass.CONFIRM),
            Verb("look", "", Args, self._look, VerbClass.READ),
            Verb("go_and", "", Then, lambda args, call: call.nested(args.then, {}), nests=lambda args: args.then),
            Verb("manipulate", "", Told, self._policy, uses_policy=True),
            Verb("hurry", "", Go, self._go, timeout_s=0.05),
        ]
        self.commands = {"park": Command(lambda given: self._go(Go(**given), None), moves=True)}

    async def _go(self, args, call):
        if args.how == "refused":
            raise Refused("out of sight")
        self.sent.append(args.to)
        self.driving = True
        if args.how == "slowly":
            if call:
                call.progress(0.25, "a quarter of the way")
            self.began.set()
            await self.arrive.wait()
        if args.how == "crash":
            raise RuntimeError("a secret path")
        self.driving = False
        return Outcome(args.how != "badly", f"went {args.how}")

    async def _look(self, args, call):
        return Outcome(True, "looked")

    async def _policy(self, args, call):
        self.time += call.policy_s
        return Outcome(True, f"ran {call.policy_s:g} s")

    async def read(self):
        if self.awake:
            await self.awake.wait()
        return Reading("fine", {"at": self.sent[-1:]}, battery_percent=self.battery, fault=self.fault)

    def halt(self):
        self.halts += 1
        self.driving = False

    async def settle(self):
        return Outcome(self.fault is None, self.fault or "Still.")

    async def finish(self):
        self.finishes += 1

    async def close(self):
        self.closed = True

    def now(self):
        return self.time


class Rig:
    def __init__(self, contract=None, **options):
        self.body, self.time = Puppet(), 0.0
        duckfile = parse_duck(contract, "contract") if contract else None
        self.server = ServerState(self.body, duckfile, clock=lambda: self.time, **options)
        self.executor = Executor(self.server)

    async def call(self, tool, by=ANN, call_id=None, **arguments):
        self.reply = await self.executor.call(by, tool, arguments, call_id)
        return self.reply.result

    async def gate(self, tool, by=ANN, **arguments):
        return (await self.call(tool, by, **arguments)).gate

    async def cleared(self, *clients, duck=None):
        for client in clients or [ANN]:
            if duck:
                assert (result := await self.call("start_task", client, duck=duck)).ok, result.summary
            assert await self.gate("assess_task", client, verdict="feasible", reason="a test") is None
        return self

    def answer(self, yes):
        return self.executor.answer(self.reply.question.id, yes, "a test")

    @asynccontextmanager
    async def moving(self, by=ANN, tool="go", call_id=None):
        """Holds a move open, and yields the list that its result will arrive in."""
        results = []
        self.body.began, self.body.arrive = anyio.Event(), anyio.Event()

        async def move():
            results.append(await self.call(tool, by, call_id, how="slowly"))

        with anyio.fail_after(20):
            async with anyio.create_task_group() as self.group:
                self.group.start_soon(move)
                await self.body.began.wait()
                yield results
