"""The five tools beside the verbs. They cost no step."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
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
from quackd_mcp.contract.verbs import VerbClass
from quackd_mcp.executor import gates
from quackd_mcp.executor.briefing import briefing
from quackd_mcp.executor.floor import Floor, Seat
from quackd_mcp.executor.gates import MAX_ARGUMENT_CHARS, Refusal, Standing
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.notes import Notes
from quackd_mcp.executor.reply import WAITING, Ending
from quackd_mcp.executor.running import park, parking_refusal
from quackd_mcp.executor.task import Task, narrowed

Reason = Annotated[str, Field(min_length=1, max_length=4000)]

_MAX_DOUBTS = 5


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


def _chosen_task(floor: Floor, args: StartTask) -> DuckFile:
    if args.goal is not None and args.duck is None:
        unguarded = (VerbClass.BRAKE, VerbClass.READ, VerbClass.INTENT)
        return goal_duck(args.goal, [name for name in floor.ceiling.allow if floor.verbs[name].kind in unguarded])
    if args.duck is None or args.goal is not None:
        raise UsageError("Give either duck or goal.")
    return parse_duck(args.duck, "duck") if "\n" in args.duck or "\r" in args.duck else bundled_duck(args.duck)


async def start_task(floor: Floor, client: Client, standing: Standing, args: StartTask) -> Ending:
    try:
        file = _chosen_task(floor, args)
        notices = file.fit(floor.verbs, floor.body.datasheet)
    except UsageError as error:
        return Ending("params", str(error))
    duck = file.duck
    forbidden = [verb for verb in duck.verbs.allow if verb in floor.verbs and verb not in floor.ceiling.allow]
    if required := [verb for verb in duck.requires if verb in forbidden]:
        return Ending("allowlist", f"The task requires {', '.join(required)}, which the operator's contract forbids.")
    if refusal := gates.busy(standing):
        return Ending.of(refusal)
    if args.max_steps:
        duck = duck.model_copy(update={"budgets": duck.budgets.model_copy(update={"max_steps": args.max_steps})})
    sheet, wider = floor.ceiling.datasheet.tightened(duck.datasheet)
    notices += [f"'{verb}' is dropped: the operator's contract forbids it" for verb in forbidden]
    notices += [f"datasheet.{key} is ignored: a task may only tighten the robot's figures" for key in wider]
    contract = narrowed(floor.ceiling, duck, sheet)
    floor.keep(client, Seat(contract, Task(duck, started_at=floor.body.now())))
    floor.approvals.void(client)
    floor.take_lease(client)
    floor.parking = None
    try:
        notes = await to_thread.run_sync(Notes(floor.body.setup.name).recall, duck.name)
    except QuackdError as error:
        notes, notices = [], [*notices, f"the notes are left out: {error}"]
    data = briefing(file, contract, notes, notices).model_dump(mode="json")
    return Ending(None, "; ".join([f"Started {duck.name}", *notices]) + ".", data)


async def assess_task(floor: Floor, client: Client, standing: Standing, args: AssessTask) -> Ending:
    ending = _assessed(floor, client, args)
    if floor.seat(client).verdict != "feasible":
        floor.parking = None
        if floor.motion and floor.motion.client.id == client.id:
            floor.motion.end("its client withdrew the feasible verdict")
    return ending


def _assessed(floor: Floor, client: Client, args: AssessTask) -> Ending:
    seat = floor.seat(client)
    floor.keep(client, seat)
    seat.verdict = None
    arguments, now = args.model_dump(exclude_defaults=True), floor.clock()
    answer = floor.approvals.take(client, "assess_task", arguments, now)
    # A yes to an older verdict must not clear this one.
    floor.approvals.void(client, "assess_task")
    if args.verdict == "infeasible":
        seat.verdict = "infeasible"
        return Ending(None, "Recorded as infeasible. Nothing may move.")
    if args.verdict == "uncertain" and not answer and args.reason not in floor.doubts:
        # The first doubts are kept, so that newer ones cannot push them out of the question.
        floor.doubts = [*floor.doubts[: _MAX_DOUBTS - 1], args.reason]
        # Nor may a yes to anyone's question that did not show this doubt.
        floor.approvals.void(tool="assess_task")
    if unmet := "; ".join(seat.contract.datasheet.unmet(args.needs or Needs())):
        return Ending("verdict", f"This robot does not meet the task's needs: {unmet}. Nothing may move.")
    if not floor.doubts:
        seat.verdict = "feasible"
        return Ending(
            None, "A person said to go ahead. Motion is allowed." if answer else "Feasible. Motion is allowed."
        )
    if answer is False:
        return Ending("verdict", "A person said not to go ahead. Nothing may move; declare failure.")
    doubts = " And: ".join(floor.doubts)
    text = f"The model is unsure that this task is feasible: {doubts}\nLet the robot move?"
    question = floor.approvals.ask(client, "assess_task", arguments, printable(text), now)
    return Ending("verdict", f"Only a person can clear an uncertain verdict. {WAITING}", question=question)


async def declare(floor: Floor, client: Client, standing: Standing, args: Declare, *, success: bool) -> Ending:
    in_control = floor.lease.taken_by(client)
    if in_control and (refusal := gates.busy(standing)):
        return Ending.of(refusal)
    refused = parking_refusal(floor, client, standing.reading, success=success)
    floor.keep(client, None)
    floor.approvals.void(client)
    said = ""
    try:
        if in_control and not refused:
            said = (await park(floor, client)).summary
        elif in_control and floor.body.hardware and floor.motions:
            said = f"The robot holds where it is, since {refused}."
    finally:
        floor.parking = None if in_control else floor.parking
        floor.lease = floor.lease.released(client)
    return Ending(None, f"Recorded. The task is over. {said}".strip())


async def remember(floor: Floor, client: Client, standing: Standing, args: Remember) -> Ending:
    task = floor.seat(client).task
    notes = Notes(floor.body.setup.name)
    await to_thread.run_sync(notes.add, args.text.strip(), args.tags, task.duck.name if task else None)
    return Ending(None, "Saved. It comes back with the next task on this robot.")


@dataclass(frozen=True)
class Tool:
    description: str
    args: type[Args]
    run: Callable[[Floor, Client, Standing, Any], Awaitable[Ending]]
    gates: tuple[Callable[[Standing], Refusal | None], ...] = (gates.read_only,)
    most_chars: int = MAX_ARGUMENT_CHARS


BESIDE = {
    "start_task": Tool(
        "Optional: begin a task, with its limits and earlier notes. A task only narrows what is allowed.",
        StartTask,
        start_task,
        (gates.halted, gates.read_only, gates.lease),
        most_chars=2 * MAX_BYTES,
    ),
    "assess_task": Tool(
        "Judge the task against the datasheet, once, before any motion. uncertain asks a person.",
        AssessTask,
        assess_task,
        (gates.read_only, gates.lease),
    ),
    "declare_success": Tool(
        "End the task, once results show that it is done. Say what they showed.",
        Declare,
        partial(declare, success=True),
    ),
    "declare_failure": Tool("End the task as not done. Say why.", Declare, partial(declare, success=False)),
    "remember": Tool("Save a short fact about this robot for later tasks.", Remember, remember),
}
