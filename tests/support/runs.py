"""Whole pilot runs inside the test's process: a real server in memory, and a model over real HTTP."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pilot.cli.decision import StepperOptions
from pilot.client.robot import connect
from pilot.models.api_model import ApiModel
from pilot.models.catalogue import choose
from pilot.runtime.run import RunConfig, RunContext, run_once
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Picture, Setup
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.server_state import ServerState
from quackd_mcp.server.app import mcp_server
from tests.support.chat import ChatServer, in_turn
from tests.support.ducks import duck_text
from tests.support.rig import Puppet

PUPPET_VERBS = ["go", "leap", "look", "report_state", "stop"]


class ChangingBody(Puppet):
    """A puppet whose readings change when a move reaches a number in `events`, and which may have a camera."""

    def __init__(self, events=None, camera=False):
        super().__init__()
        self.events, self.camera, self.has_camera, self.frames = events or {}, camera, bool(camera), 0

    async def read(self):
        changes = {name: value for to in self.sent for name, value in self.events.get(to, {}).items()}
        return replace(await super().read(), **{"holding": False} | changes)

    async def picture(self):
        self.frames += 1
        if self.camera == "broken":
            raise QuackdError("the camera is unplugged")
        return Picture(b"\xff\xd8frame %d" % self.frames, 0.0)


class InMemory:
    name, remote, refusal = "a test's robot", False, None

    def __init__(self, body=None, **options):
        self.server = ServerState(body or make_body(Setup("lerobot:mock", "lerobot-mock")), **options)
        self.executor = Executor(self.server)

    def open(self):
        return mcp_server(self.executor)


@dataclass
class Records:
    folder: Path

    def rows(self, kind=None):
        lines = (self.folder / "transcript.jsonl").read_text("utf-8").splitlines()
        return [row for row in map(json.loads, lines) if kind in (None, row["kind"])]

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text("utf-8"))

    @property
    def screen(self):
        return (self.folder / "terminal.txt").read_text("utf-8")

    def totals(self, *names):
        return tuple(self.summary[name] for name in names)


def runs_in(runs_dir):
    return [Records(folder) for folder in sorted(Path(runs_dir).iterdir())]


@asynccontextmanager
async def api_model(url, spec="local:scripted"):
    model = ApiModel(choose(spec, url))
    async with model.running():
        await model.ready()
        yield model


async def run_task(runs_dir, transport, model, duck, context=None, ask=None, **config):
    async with connect(transport, ask, heartbeats=False) as robot:
        config = RunConfig(task={"duck": duck}, runs_dir=runs_dir, narrate=False, **config)
        runs_dir.mkdir(exist_ok=True)
        await run_once(RunContext(robot, model, **context or {}), config)
    return runs_in(runs_dir)[-1]


async def run_replies(tmp_path, replies, body=None, duck=None, **options):
    """Returns the run's records, and the requests that the model was sent."""
    transport = body if isinstance(body, InMemory) else InMemory(body or ChangingBody())
    with ChatServer(replies if callable(replies) else in_turn(*replies)) as llm:
        async with api_model(llm.url) as model:
            return await run_task(
                tmp_path / "runs", transport, model, duck or duck_text(PUPPET_VERBS), **options
            ), llm.requests


def stepper_for(decider, mode="on"):
    flags = StepperOptions(decision_llm="local", decision_url=decider.url, decision_mode=mode, decision_timeout=30)
    return flags.stepper()


def go(to, how="well"):
    return ("go", {"to": to, "how": how})
