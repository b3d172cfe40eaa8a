"""Every call from every client comes through `Executor.call`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from anyio.lowlevel import checkpoint_if_cancelled

from quackd_mcp.bodies.seam import Verb
from quackd_mcp.common.robot_names import shown_name
from quackd_mcp.common.schema import Args
from quackd_mcp.common.text import clip, printable
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.verbs import ASK_PERSON, MAX_ANSWER_CHARS, canonical
from quackd_mcp.executor import gates
from quackd_mcp.executor.approvals import PersonQuestion
from quackd_mcp.executor.gates import GateContext, Refusal
from quackd_mcp.executor.journal import bounded
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.motion import Motion, Report
from quackd_mcp.executor.parking import earned
from quackd_mcp.executor.results import WAITING, CallResult, Reply, explained
from quackd_mcp.executor.running import AdmittedCall, move, nested_name, read
from quackd_mcp.executor.server_state import ServerState
from quackd_mcp.executor.task import Task
from quackd_mcp.executor.task_tools import TASK_TOOLS, Declare
from quackd_mcp.executor.verbs import reported

REMEMBERED_CALLS = 1000


class PastMotion(NamedTuple):
    """A motion, and the checked call that began it."""

    motion: Motion
    args: Args


class Executor:
    def __init__(self, server: ServerState) -> None:
        self.server = server
        self._ran: dict[tuple[str, str], PastMotion] = {}

    async def state(self, client: Client) -> State:
        self.server.heard(client)
        await self.server.latches.load()
        state = self.server.state(client, await read(self.server.body))
        return state.model_copy(update={"clock_s": round(self.server.body.now(), 4), "motions": self.server.motions})

    async def call(
        self,
        client: Client,
        tool: str,
        arguments: Mapping[str, Any],
        call_id: str | None = None,
        report: Report | None = None,
        stops: int | None = None,
        free: bool = False,
    ) -> Reply:
        """`stops` is the count of stops when the call arrived, if it has waited since: a later one cancels it.

        A read that is `free` costs no step. That lets nothing more move, since reads work on a spent budget too.
        """
        server = self.server
        server.heard(client)
        server.in_use = True
        result = CallResult("stopped", "The client cancelled the call or went away.")
        try:
            result = await self._dispatch(client, canonical(tool), arguments, call_id, report, stops, free=free)
        except Exception as error:
            result = CallResult("failed", explained(error))
        finally:
            self._record(client, tool, arguments, result)
            server.latches.save()
        return await self._reply(client, result)

    async def refuse(self, client: Client, tool: str, arguments: Mapping[str, Any], refusal: Refusal) -> Reply:
        """Answer and journal a call that the transport has found fault with."""
        self._record(client, tool, arguments, result := CallResult.of(refusal))
        return await self._reply(client, result)

    def answer(self, question_id: str, given: bool | str, by: str) -> PersonQuestion | None:
        """Take a person's answer. None means that no such question is waiting."""
        server = self.server
        given = clip(given, MAX_ANSWER_CHARS) if isinstance(given, str) else given
        question = server.approvals.answer(question_id, given, server.clock())
        if question is None:
            return None
        yes = bool(question.answer)
        words = {"summary": printable(question.answer)} if isinstance(question.answer, str) else {}
        asked = {"tool": question.tool, "arguments": bounded(question.arguments)}
        server.journal.write("answer", by=by, yes=yes, **asked, **words)
        if yes and question.tool == "assess_task":
            server.latches.uncertain = []
            server.latches.save()
            server.client_state(question.client).verdict = "feasible"
        return question

    def _record(self, client: Client, tool: str, arguments: Mapping[str, Any], result: CallResult) -> None:
        self.server.journal.call(client.name, tool, arguments, result.gate, result.summary)

    async def _reply(self, client: Client, result: CallResult) -> Reply:
        state = self.server.state(client, result.reading or await read(self.server.body))
        summary = printable(result.summary)
        data = {"waiting": True} if result.question else result.data
        whole = Result(ok=result.ok, summary=summary, state=state, gate=result.gate, data=data)
        return Reply(whole, result.picture, result.question)

    async def _dispatch(
        self,
        client: Client,
        name: str,
        arguments: Mapping[str, Any],
        call_id: str | None,
        report: Report | None,
        stops: int | None,
        ready: AdmittedCall | None = None,
        free: bool = False,
    ) -> CallResult:
        """A verb that plans passes the gates twice: before its planning, and with its plan `ready`."""
        server = self.server
        if name == "stop":
            return await self._stop(client)
        stops, motions = server.stops if stops is None else stops, server.motions
        await server.latches.load()
        reading = await read(server.body)
        await checkpoint_if_cancelled()
        if ran := self._ran.get((client.id, call_id or "")):
            if name != ran.motion.name or gates.params(type(ran.args), arguments) != ran.args:
                return CallResult(
                    "params", f"Nothing ran: this call's id was already used for another {ran.motion.name}."
                )
            return await ran.motion.replay()
        # Nothing awaits from here until the motion is claimed, so the gates cannot go stale.
        context = server.context(client, reading)
        if tool := TASK_TOOLS.get(name):
            if server.stops != stops and tool.args is Declare:
                server.parking = None
            refusal = next(filter(None, (gate(context) for gate in tool.gates)), None)
            if server.stops != stops and name == ASK_PERSON:
                refusal = refusal or Refusal("stopped", "A stop withdrew the question.")
            args = refusal or gates.params(tool.args, arguments, tool.most_chars)
            return CallResult.of(args) if isinstance(args, Refusal) else await tool.run(server, client, context, args)
        if name not in server.verbs and (refusal := gates.allowlist(context, name)):
            return CallResult.of(refusal)
        verb = server.verbs[name]
        if server.stops != stops and gates.acts(verb):
            return CallResult.of(gates.halted(context) or Refusal("stopped", f"{name} was stopped before it began."))
        args, free = gates.admit(context, verb, arguments), free and not gates.acts(verb)
        if isinstance(args, Refusal):
            return CallResult.of(args) if free else self._charged(client, verb, CallResult.of(args))
        admitted = ready if ready and server.motions == motions else AdmittedCall(server, client, verb, args)
        if verb.plan and admitted is not ready:
            motions, planned = server.motions, await admitted.planned()
            fresh = server.motions == motions
            if isinstance(planned, Refusal) and fresh:
                return self._charged(client, verb, CallResult.of(planned))
            ready = planned if fresh and isinstance(planned, AdmittedCall) else None
            return await self._dispatch(client, name, arguments, call_id, report, stops, ready, free)
        seconds = verb.seconds_of(admitted.plan) if verb.seconds_of else 0
        if refusal := gates.duration(context, seconds, admitted.limit_s):
            return CallResult.of(refusal)
        if result := self._last_gates(client, context, verb, args):
            return self._charged(client, verb, result)
        tasks = [] if free else self._step(client, gates.steps_for(seconds))
        if name == "report_state":
            # The gates' reading is the answer, so clients that poll cost one reading and not three.
            result = replace(CallResult.of(reported(reading)), reading=reading)
        else:
            result = await (self._move(admitted, call_id, report) if gates.acts(verb) else admitted.look())
        if result.gate != "stopped":
            for task in tasks:
                task.score(name, result.ok)
        return result

    def _step(self, client: Client, steps: int = 1) -> list[Task]:
        """Charge steps, and return the tasks that paid. An observer cannot spend the operator's budget."""
        server = self.server
        observer = client.read_only or server.other_controller(client)
        tasks = [task for task in server.tasks(client) if not (observer and task is server.latches.operator_task)]
        for task in tasks:
            task.steps += steps
        return tasks

    def _charged(self, client: Client, verb: Verb[Any], refused: CallResult) -> CallResult:
        """A refusal is free, unless the call was a real try: a failed precondition, or a dry run."""
        if refused.gate in ("precondition", "dry_run"):
            for task in self._step(client):
                task.score(verb.name, refused.gate == "dry_run")
        return refused

    def _last_gates(self, client: Client, context: GateContext, verb: Verb[Any], args: Args) -> CallResult | None:
        server = self.server
        inner = nested_name(verb, args)
        if inner is not None and (refusal := gates.allowlist(context, inner)):
            return CallResult.of(refusal)
        arguments = args.model_dump(mode="json", exclude_none=True)
        gated = gates.needs_confirmation(context.contract, verb, args)
        gated |= inner is not None and gates.needs_confirmation(context.contract, server.verbs[inner])
        if gated and (result := self._confirm(client, verb.name, arguments)):
            return result
        if not gates.acts(verb):
            return None
        if server.dry_run:
            return CallResult("dry_run", f"Dry run: {verb.name} passed every gate, and nothing was sent to the robot.")
        if not server.journal.write("motion", client=client.name, tool=verb.name, arguments=bounded(arguments)):
            return CallResult(
                "precondition", f"No new motion while {server.journal.trouble}. Free some space on the server."
            )
        return None

    def _confirm(self, client: Client, name: str, arguments: dict[str, Any]) -> CallResult | None:
        server = self.server
        if server.yes:
            server.journal.write("answer", by="--yes", yes=True, tool=name, arguments=bounded(arguments))
            return None
        answer = server.approvals.take(client, name, arguments, server.clock())
        if answer is not None:
            return None if answer else CallResult("confirm", f"A person refused this {name}. Do not ask for it again.")
        robot = shown_name(server.body.setup.spec, server.body.setup.name)
        text = printable(f"Allow {name} with {json.dumps(arguments, ensure_ascii=False)} on {robot}?")
        question = server.approvals.ask(client, name, arguments, text, server.clock())
        return CallResult("confirm", f"{name} needs a person's confirmation. {WAITING}", question=question)

    async def _move(self, admitted: AdmittedCall, call_id: str | None, report: Report | None) -> CallResult:
        server, client, verb = self.server, admitted.client, admitted.verb
        if server.latches.operator_task and server.latches.operator_task.started_at is None:
            server.latches.operator_task.started_at = server.body.now()
        motion = Motion(server.body, client, verb.name)
        if call_id:
            self._ran[client.id, call_id] = PastMotion(motion, admitted.args)
            if len(self._ran) > REMEMBERED_CALLS:
                del self._ran[next(iter(self._ran))]
        server.latches.save()
        permit = earned(server.parking, client, verb, admitted.args)
        return await move(server, motion, replace(admitted, motion=motion).run, verb.timeout_s, report, earns=permit)

    async def _stop(self, client: Client) -> CallResult:
        server, motion = self.server, self.server.motion
        server.halt(f"{client.name} called stop")
        if server.other_controller(client):
            server.latch(server.latches.halted or client.name)
        self._step(client)
        result = await server.read_back_halt()
        if motion:
            # So that a move sent right after this reply is not refused as busy.
            await motion.wind_down()
        latch = " The halt is latched until the operator resumes." if server.halted else ""
        return replace(result, summary=result.summary + latch)
