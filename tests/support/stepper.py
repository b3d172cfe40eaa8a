"""A stepper with no robot behind it: the test says what each call's result was."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from mcp.types import Tool

from pilot.cli.decision import StepperOptions
from pilot.common.calls import FinishedCall, ToolCall
from pilot.common.price import Usage
from pilot.records.events import Events
from pilot.stepper.task_stepper import TaskStepper
from quackd_mcp.contract.datasheet import Datasheet, RobotInfo
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.terms import Briefing, Contract, Policy
from quackd_mcp.contract.wire import CLASS

READ, STOP = ToolCall("report_state"), ToolCall("stop")
SHUT, OPEN = ToolCall("gripper", {"open": False}), ToolCall("gripper", {"open": True})
MOVE, DECLARE = ToolCall("move", {"to": 3}), ToolCall("declare_success", {"reason": "Done."})
USUAL = "gripper 100; torque on; hottest elbow 30 C; holding nothing"


def tool(name, kind="intent", required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return Tool(name=name, description=f"Do {name}. More.", input_schema=schema, meta={CLASS: kind} if kind else None)


TOOLS = [
    tool("report_state", "read"),
    tool("stop", "brake"),
    tool("gripper", open={"type": "boolean", "default": True}),
    tool("move", required=["to"], to={"type": "number"}),
    tool("leap", "confirm"),
    tool("ignite", "dangerous"),
    tool("unclassed", None),
]


def state(reading=USUAL, **fields):
    return State(reading=reading, **{"callable": [each.name for each in TOOLS], **fields})


def briefing(**fields):
    contract = Contract(allow=[], confirm=[], budgets=None, abort_when=[], policy=Policy(), datasheet=Datasheet())
    usual = {"name": "grip", "goal": "Grip.", "success": ["It gripped."], "brief": "Shut, then open.", "digest": "a"}
    return Briefing(**usual | fields, contract=contract, notes=[], notices=[])


def robot(**fields):
    usual = {"robot": "lerobot:mock", "hardware": False, "dry_run": False}
    return RobotInfo(**usual | fields, camera=False, server="s", guide="", datasheet=Datasheet())


@dataclass
class Turns:
    task: TaskStepper
    rows: list
    now: State

    def of_kind(self, kind):
        return [row for row in self.rows if row["kind"] == kind]

    @property
    def gates(self):
        return [row["gate"] for row in self.of_kind("decision")]

    async def advise(self):
        return await self.task.next_call(self.now, 0)

    def ran(self, call, after=None, summary="done", **fields):
        self.now = after or self.now
        self.task.add_result(
            FinishedCall(call, Result(ok="gate" not in fields, summary=summary, state=self.now, **fields))
        )

    def heard(self, *calls):
        self.task.add_model_reply(calls, latency_s=6.0, usage=Usage(5000, 40), cost_usd=0.05)

    async def turn(self, otherwise, **result):
        """The stepper's call if it makes one, else the model's. Returns the call that ran."""
        if (call := await self.advise()) is None:
            self.heard(call := otherwise)
        self.ran(call, **result)
        return call


def begin(stepper, task=None, body=None, tools=TOOLS, start=None, scripted=False):
    rows, now = [], start or state()
    events = Events(lambda row: rows.append(vars(row)))
    task = stepper.begin(task or briefing(), body or robot(), tools, now, events=events, scripted=scripted)
    return Turns(task, rows, now)


@asynccontextmanager
async def loaded(llm="local", **options):
    """A stepper, from flags without their `decision_`."""
    flags = {f"decision_{name}": value for name, value in options.items()}
    async with StepperOptions(decision_llm=llm, **flags).stepper() as stepper:
        notices = await stepper.load()
        assert stepper.ready, notices
        yield stepper
