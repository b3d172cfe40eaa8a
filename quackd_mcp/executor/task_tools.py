"""The task tools, which start, assess and end a task and keep notes. Unlike verbs, they cost no step."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

from anyio import to_thread
from pydantic import Field

from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.schema import Args
from quackd_mcp.common.text import printable
from quackd_mcp.contract.datasheet import Needs
from quackd_mcp.contract.duckfile import MAX_BYTES, DuckFile, bundled_duck, goal_duck, parse_duck
from quackd_mcp.contract.results import Verdict
from quackd_mcp.contract.verbs import ASK_PERSON, VerbClass
from quackd_mcp.contract.verify import LOCATE, needs_locate
from quackd_mcp.executor import gates
from quackd_mcp.executor.briefing import briefing
from quackd_mcp.executor.gates import MAX_ARGUMENT_CHARS, GateContext, Refusal
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.notes import Notes
from quackd_mcp.executor.results import WAITING, CallResult
from quackd_mcp.executor.running import park, parking_refusal
from quackd_mcp.executor.server_state import ClientState, ServerState
from quackd_mcp.executor.task import Task, narrowed

Reason = Annotated[str, Field(min_length=1, max_length=4000)]

_MAX_REASONS = 5


class StartTask(Args):
    duck: str | None = Field(None, description="A bundled task's name, or the whole text of a task file.")
    goal: Annotated[str, Field(pattern=r"\S", max_length=4000)] | None = Field(None, description="Instead of duck.")
    max_steps: Annotated[int, Field(ge=1, le=1000)] | None = None


class Estimate(Args):
    object: str
    quantity: Literal["mass_kg", "size_m", "distance_m", "height_m", "duration_min", "count", "other"]
    value: float
    basis: Literal["image", "detections", "task_text", "prior_knowledge"]
    confidence: Literal["low", "medium", "high"]


class AssessTask(Args):
    verdict: Verdict
    reason: Reason
    needs: Needs | None = None
    limits_consulted: list[str] = []
    estimates: list[Estimate] = []


class Declare(Args):
    reason: Reason


class Remember(Args):
    text: Annotated[str, Field(pattern=r"\S", max_length=1000)]
    tags: Annotated[list[Annotated[str, Field(max_length=64)]], Field(max_length=16)] = []


class AskPerson(Args):
    question: Annotated[str, Field(pattern=r"\S", max_length=1000)]


def _chosen_task(server: ServerState, args: StartTask) -> DuckFile:
    if args.goal is not None and args.duck is None:
        unguarded = (VerbClass.BRAKE, VerbClass.READ, VerbClass.INTENT)
        allow = [name for name in server.base_contract.allow if server.verbs[name].kind in unguarded]
        return goal_duck(args.goal, allow)
    if args.duck is None or args.goal is not None:
        raise UsageError("Give either duck or goal.")
    return parse_duck(args.duck, "duck") if "\n" in args.duck or "\r" in args.duck else bundled_duck(args.duck)


async def start_task(server: ServerState, client: Client, context: GateContext, args: StartTask) -> CallResult:
    try:
        file = _chosen_task(server, args)
        notices = file.fit(server.verbs, server.body.datasheet)
    except UsageError as error:
        return CallResult("params", str(error))
    duck = file.duck
    forbidden = [verb for verb in duck.verbs.allow if verb in server.verbs and verb not in server.base_contract.allow]
    needed = dict.fromkeys([*duck.requires, *(LOCATE for line in duck.verify if needs_locate(line))])
    if required := [verb for verb in needed if verb in forbidden]:
        return CallResult(
            "allowlist", f"The task requires {', '.join(required)}, which the operator's contract forbids."
        )
    if refusal := gates.busy(context):
        return CallResult.of(refusal)
    if args.max_steps:
        duck = duck.model_copy(update={"budgets": duck.budgets.model_copy(update={"max_steps": args.max_steps})})
    sheet, wider = server.base_contract.datasheet.tightened(duck.datasheet)
    notices += [f"'{verb}' is dropped: the operator's contract forbids it" for verb in forbidden]
    notices += [f"datasheet.{key} is ignored: a task may only tighten the robot's figures" for key in wider]
    contract = narrowed(server.base_contract, duck, sheet)
    server.set_client_state(client, ClientState(contract, Task(duck, started_at=server.body.now())))
    server.approvals.void(client)
    server.take_lease(client)
    server.parking = None
    try:
        notes = await to_thread.run_sync(Notes(server.body.setup.name).recall, duck.name)
    except QuackdError as error:
        notes, notices = [], [*notices, f"the notes are left out: {error}"]
    data = briefing(file, contract, server.body.guide_for(contract.allow), notes, notices).model_dump(mode="json")
    return CallResult(None, "; ".join([f"Started {duck.name}", *notices]) + ".", data)


async def assess_task(server: ServerState, client: Client, context: GateContext, args: AssessTask) -> CallResult:
    result = _assessed(server, client, args)
    if server.client_state(client).verdict != "feasible":
        server.parking = None
        if server.motion and server.motion.client.id == client.id:
            server.motion.end("its client withdrew the feasible verdict")
        return result
    return await _with_what_is_known(server, client, result)


async def _with_what_is_known(server: ServerState, client: Client, result: CallResult) -> CallResult:
    """Add what earlier tasks left. It comes with the verdict, which is the one call that every chat makes."""
    known: dict[str, Any] = {}
    try:
        spots = await server.body.named_spots()
        known["spots"] = {name: [round(metres, 3) for metres in place] for name, place in spots.items()}
        # start_task has given the notes already.
        if server.client_state(client).task is None:
            known["notes"] = await to_thread.run_sync(Notes(server.body.setup.name).recall)
    except QuackdError as error:
        result = replace(result, summary=f"{result.summary} What earlier tasks saved is left out: {error}")
    return replace(result, data={kind: found for kind, found in known.items() if found} or None)


def _assessed(server: ServerState, client: Client, args: AssessTask) -> CallResult:
    client_state = server.client_state(client)
    server.set_client_state(client, client_state)
    client_state.verdict = None
    arguments, now = args.model_dump(exclude_defaults=True), server.clock()
    answer = server.approvals.take(client, "assess_task", arguments, now)
    # A yes to an older verdict must not clear this one.
    server.approvals.void(client, "assess_task")
    if args.verdict == "infeasible":
        client_state.verdict = "infeasible"
        return CallResult(None, "Recorded as infeasible. Nothing may move.")
    if args.verdict == "uncertain" and not answer and args.reason not in server.latches.uncertain:
        # The first reasons are kept, so that newer ones cannot push them out of the question.
        server.latches.uncertain = [*server.latches.uncertain[: _MAX_REASONS - 1], args.reason]
        # A yes to a question that did not show this reason must not clear it.
        server.approvals.void(tool="assess_task")
    if unmet := "; ".join(client_state.contract.datasheet.unmet(args.needs or Needs())):
        return CallResult("verdict", f"This robot does not meet the task's needs: {unmet}. Nothing may move.")
    if not server.latches.uncertain:
        client_state.verdict = "feasible"
        return CallResult(
            None, "A person said to go ahead. Motion is allowed." if answer else "Feasible. Motion is allowed."
        )
    if answer is False:
        return CallResult("verdict", "A person said not to go ahead. Nothing may move; declare failure.")
    reasons = " And: ".join(server.latches.uncertain)
    text = f"The model is unsure that this task is feasible: {reasons}\nLet the robot move?"
    question = server.approvals.ask(client, "assess_task", arguments, printable(text), now)
    return CallResult("verdict", f"Only a person can clear an uncertain verdict. {WAITING}", question=question)


async def declare(
    server: ServerState, client: Client, context: GateContext, args: Declare, *, success: bool
) -> CallResult:
    in_control = server.lease.taken_by(client)
    if in_control and (refusal := gates.busy(context)):
        return CallResult.of(refusal)
    refused = parking_refusal(server, client, context.reading, success=success)
    server.set_client_state(client, None)
    server.approvals.void(client)
    said = ""
    try:
        if in_control and not refused:
            said = (await park(server, client)).summary
        elif in_control and server.body.hardware and server.motions:
            said = f"The robot holds where it is, since {refused}."
    finally:
        server.parking = None if in_control else server.parking
        server.lease = server.lease.released(client)
    return CallResult(None, f"Recorded. The task is over. {said}".strip())


async def remember(server: ServerState, client: Client, context: GateContext, args: Remember) -> CallResult:
    task = server.client_state(client).task
    notes = Notes(server.body.setup.name)
    await to_thread.run_sync(notes.add, args.text.strip(), args.tags, task.duck.name if task else None)
    return CallResult(None, "Saved. It comes back with the verdict of each later task on this robot.")


async def ask_person(server: ServerState, client: Client, context: GateContext, args: AskPerson) -> CallResult:
    arguments, now = args.model_dump(), server.clock()
    answer = server.approvals.take(client, ASK_PERSON, arguments, now)
    if answer:
        return CallResult(None, f"A person answered: {answer}", {"answer": answer})
    if answer is False:
        return CallResult("confirm", "A person declined to answer. Do not ask it again.")
    # The heading keeps a model's words from passing for one of the server's own confirmations.
    text = printable(f"The model asks: {' '.join(args.question.split())}")
    question = server.approvals.ask(client, ASK_PERSON, arguments, text, now)
    summary = (
        "The question is waiting in the console (`quackd console` or `quackd approve`); once answered, call again."
    )
    return CallResult("confirm", summary, question=question)


@dataclass(frozen=True)
class TaskTool:
    description: str
    args: type[Args]
    run: Callable[[ServerState, Client, GateContext, Any], Awaitable[CallResult]]
    gates: tuple[Callable[[GateContext], Refusal | None], ...] = (gates.read_only,)
    most_chars: int = MAX_ARGUMENT_CHARS


TASK_TOOLS = {
    "start_task": TaskTool(
        "Optional: begin a task file's task, or a goal with a budget of steps. A task only narrows what is allowed.",
        StartTask,
        start_task,
        (gates.halted, gates.read_only, gates.lease),
        most_chars=2 * MAX_BYTES,
    ),
    "assess_task": TaskTool(
        "Judge the task against the datasheet, once, before any motion. uncertain asks a person.",
        AssessTask,
        assess_task,
        (gates.read_only, gates.lease),
    ),
    "declare_success": TaskTool(
        "End the task, once results show that it is done. Say what they showed.",
        Declare,
        partial(declare, success=True),
    ),
    "declare_failure": TaskTool("End the task as not done. Say why.", Declare, partial(declare, success=False)),
    "remember": TaskTool("Save a short fact about this robot for later tasks.", Remember, remember),
    ASK_PERSON: TaskTool(
        "Ask a person for a fact or a choice. The answer permits nothing.",
        AskPerson,
        ask_person,
        (gates.halted, gates.read_only),
    ),
}
