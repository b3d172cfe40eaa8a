"""Every call from every client comes through `Executor.call`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from anyio.lowlevel import checkpoint_if_cancelled

from quackd_mcp.bodies.seam import Verb
from quackd_mcp.common.schema import Args
from quackd_mcp.common.text import printable
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.verbs import canonical
from quackd_mcp.executor import gates
from quackd_mcp.executor.approvals import Question
from quackd_mcp.executor.beside import BESIDE, Declare
from quackd_mcp.executor.floor import Floor
from quackd_mcp.executor.gates import Refusal, Standing
from quackd_mcp.executor.journal import bounded
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.motion import Motion, Report, settle
from quackd_mcp.executor.parking import earned
from quackd_mcp.executor.reply import WAITING, Ending, Reply, explained
from quackd_mcp.executor.running import Running, move, nested_name, read
from quackd_mcp.executor.task import Task

REMEMBERED_CALLS = 1000


class Ran(NamedTuple):
    """A motion, and the checked call that began it."""

    motion: Motion
    args: Args


class Executor:
    def __init__(self, floor: Floor) -> None:
        self.floor = floor
        self._ran: dict[tuple[str, str], Ran] = {}

    async def state(self, client: Client) -> State:
        self.floor.heard(client)
        await self.floor.load_latches()
        return self.floor.state(client, await read(self.floor.body))

    async def call(
        self,
        client: Client,
        tool: str,
        arguments: Mapping[str, Any],
        call_id: str | None = None,
        report: Report | None = None,
        stops: int | None = None,
    ) -> Reply:
        """`stops` is the count of stops when the call arrived, if it has waited since: a later one forestalls it."""
        floor = self.floor
        floor.heard(client)
        floor.in_use = True
        ending = Ending("stopped", "The client cancelled the call or went away.")
        try:
            ending = await self._dispatch(client, canonical(tool), arguments, call_id, report, stops)
        except Exception as error:
            ending = Ending("failed", explained(error))
        finally:
            self._record(client, tool, arguments, ending)
            floor.save_latches()
        return await self._reply(client, ending)

    async def refuse(self, client: Client, tool: str, arguments: Mapping[str, Any], refusal: Refusal) -> Reply:
        """Answer and journal a call that the transport has found fault with."""
        self._record(client, tool, arguments, ending := Ending.of(refusal))
        return await self._reply(client, ending)

    def answer(self, question_id: str, yes: bool, by: str) -> Question | None:
        """Take a person's answer. None means that no such question is waiting."""
        floor = self.floor
        question = floor.approvals.answer(question_id, yes, floor.clock())
        if question is None:
            return None
        floor.journal.write("answer", by=by, yes=yes, tool=question.tool, arguments=bounded(question.arguments))
        if yes and question.tool == "assess_task":
            floor.doubts = []
            floor.save_latches()
            floor.seat(question.client).verdict = "feasible"
        return question

    def _record(self, client: Client, tool: str, arguments: Mapping[str, Any], ending: Ending) -> None:
        self.floor.journal.call(client.name, tool, arguments, ending.gate, ending.summary)

    async def _reply(self, client: Client, ending: Ending) -> Reply:
        state = self.floor.state(client, await read(self.floor.body))
        summary = printable(ending.summary)
        data = {"waiting": True} if ending.question else ending.data
        result = Result(ok=ending.gate is None, summary=summary, state=state, gate=ending.gate, data=data)
        return Reply(result, ending.picture, ending.question)

    async def _dispatch(
        self,
        client: Client,
        name: str,
        arguments: Mapping[str, Any],
        call_id: str | None,
        report: Report | None,
        stops: int | None,
        ready: Running | None = None,
    ) -> Ending:
        """A verb that plans passes the gates twice: before its planning, and with its plan `ready`."""
        floor = self.floor
        if name == "stop":
            return await self._stop(client)
        stops, motions = floor.stops if stops is None else stops, floor.motions
        await floor.load_latches()
        reading = await read(floor.body)
        await checkpoint_if_cancelled()
        if ran := self._ran.get((client.id, call_id or "")):
            if name != ran.motion.name or gates.params(type(ran.args), arguments) != ran.args:
                return Ending("params", f"Nothing ran: this call's id was already used for another {ran.motion.name}.")
            return await ran.motion.replay()
        # Nothing awaits from here until the motion is claimed, so the gates cannot go stale.
        standing = floor.standing(client, reading)
        if tool := BESIDE.get(name):
            if floor.stops != stops and tool.args is Declare:
                floor.parking = None
            refusal = next(filter(None, (gate(standing) for gate in tool.gates)), None)
            args = refusal or gates.params(tool.args, arguments, tool.most_chars)
            return Ending.of(args) if isinstance(args, Refusal) else await tool.run(floor, client, standing, args)
        if name not in floor.verbs and (refusal := gates.allowlist(standing, name)):
            return Ending.of(refusal)
        verb = floor.verbs[name]
        if floor.stops != stops and gates.acts(verb):
            return Ending.of(gates.halted(standing) or Refusal("stopped", f"{name} was stopped before it began."))
        args = gates.admit(standing, verb, arguments)
        if isinstance(args, Refusal):
            return self._charged(client, verb, Ending.of(args))
        running = ready if ready and floor.motions == motions else Running(floor, client, verb, args)
        if verb.plan and running is not ready:
            motions, planned = floor.motions, await running.planned()
            fresh = floor.motions == motions
            if isinstance(planned, Refusal) and fresh:
                return self._charged(client, verb, Ending.of(planned))
            ready = planned if fresh and isinstance(planned, Running) else None
            return await self._dispatch(client, name, arguments, call_id, report, stops, ready)
        if ending := self._last_gates(client, standing, verb, args):
            return self._charged(client, verb, ending)
        tasks = self._step(client)
        ending = await (self._move(running, call_id, report) if gates.acts(verb) else running.look())
        if ending.gate != "stopped":
            for task in tasks:
                task.score(name, ending.gate is None)
        return ending

    def _step(self, client: Client) -> list[Task]:
        """Charge a step, and return the tasks that paid. An onlooker cannot spend the operator's budget."""
        floor = self.floor
        onlooker = client.read_only or floor.rival(client)
        tasks = [task for task in floor.tasks(client) if not (onlooker and task is floor.operator_task)]
        for task in tasks:
            task.steps += 1
        return tasks

    def _charged(self, client: Client, verb: Verb[Any], refused: Ending) -> Ending:
        """A refusal is free, unless the call was a real try: a failed precondition, or a dry run."""
        if refused.gate in ("precondition", "dry_run"):
            for task in self._step(client):
                task.score(verb.name, refused.gate == "dry_run")
        return refused

    def _last_gates(self, client: Client, standing: Standing, verb: Verb[Any], args: Args) -> Ending | None:
        floor = self.floor
        inner = nested_name(verb, args)
        if inner is not None and (refusal := gates.allowlist(standing, inner)):
            return Ending.of(refusal)
        arguments = args.model_dump(mode="json", exclude_none=True)
        gated = gates.needs_confirmation(standing.contract, verb, args)
        gated |= inner is not None and gates.needs_confirmation(standing.contract, floor.verbs[inner])
        if gated and (ending := self._confirm(client, verb.name, arguments)):
            return ending
        if not gates.acts(verb):
            return None
        if floor.dry_run:
            return Ending("dry_run", f"Dry run: {verb.name} passed every gate, and nothing was sent to the robot.")
        if not floor.journal.write("motion", client=client.name, tool=verb.name, arguments=bounded(arguments)):
            return Ending(
                "precondition", f"No new motion while {floor.journal.trouble}. Free some space on the server."
            )
        return None

    def _confirm(self, client: Client, name: str, arguments: dict[str, Any]) -> Ending | None:
        floor = self.floor
        if floor.yes:
            floor.journal.write("answer", by="--yes", yes=True, tool=name, arguments=bounded(arguments))
            return None
        answer = floor.approvals.take(client, name, arguments, floor.clock())
        if answer is not None:
            return None if answer else Ending("confirm", f"A person refused this {name}. Do not ask for it again.")
        text = printable(f"Allow {name} with {json.dumps(arguments, ensure_ascii=False)} on {floor.body.setup.spec}?")
        question = floor.approvals.ask(client, name, arguments, text, floor.clock())
        return Ending("confirm", f"{name} needs a person's confirmation. {WAITING}", question=question)

    async def _move(self, running: Running, call_id: str | None, report: Report | None) -> Ending:
        floor, client, verb = self.floor, running.client, running.verb
        if floor.operator_task and floor.operator_task.started_at is None:
            floor.operator_task.started_at = floor.body.now()
        motion = Motion(floor.body, client, verb.name)
        if call_id:
            self._ran[client.id, call_id] = Ran(motion, running.args)
            if len(self._ran) > REMEMBERED_CALLS:
                del self._ran[next(iter(self._ran))]
        floor.save_latches()
        permit = earned(floor.parking, client, verb, running.args)
        return await move(floor, motion, replace(running, motion=motion).run, verb.timeout_s, report, earns=permit)

    async def _stop(self, client: Client) -> Ending:
        floor, motion = self.floor, self.floor.motion
        floor.halt(f"{client.name} called stop")
        if floor.rival(client):
            floor.latch(floor.latched or client.name)
        self._step(client)
        ending = await settle(floor.body)
        if motion:
            # So that a move sent right after this reply is not refused as busy.
            await motion.wind_down()
        latch = " The halt is latched until the operator resumes." if floor.halted else ""
        return replace(ending, summary=ending.summary + latch)
