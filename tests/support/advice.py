"""Deciders that answer by rule, and whole advised runs inside the test's process."""

import json
from contextlib import nullcontext
from dataclasses import dataclass, field
from unittest.mock import patch

from pilot.cli.advice import AdviceOptions
from pilot.cli.decision import DeciderOptions
from pilot.client.robot import connect
from pilot.common.calls import ToolCall
from pilot.models.interface import ModelReply
from pilot.runtime.run import RunConfig, RunContext, run_once
from pilot.tools.mcp_config import read_config
from tests.support.lab import lab
from tests.support.runs import InMemory, runs_in

READ, ORDER, WRITE = ("lab__read_page", {"text": "Hello."}), ("lab__order", {}), ("lab__read_page", {"text": "write"})


def config(tmp_path, given):
    (tmp_path / "mcp.json").write_text(given if isinstance(given, str) else json.dumps({"mcpServers": given}))
    return read_config(tmp_path / "mcp.json")


def judging(opinion):
    """A System One script. `opinion(state, name, question)` gives a chance, or a label and its probability."""

    def answer(state, name, question):
        given = opinion(state, name, question)
        if question["type"] == "noul":
            return {"type": "noul", "noul": given}
        (pick, p), options = given, list(question["criteria"])
        spread = {option: p if option == pick else (1 - p) / (len(options) - 1) for option in options}
        if question["type"] == "score":
            return {"score": options.index(pick), "probabilities": dict(enumerate(spread.values()))}
        return {"type": "choice", "choice": pick, "probabilities": spread}

    return lambda request: {
        "answers": {name: answer(request["state"], name, question) for name, question in request["questions"].items()}
    }


@judging
def sensible(state, name, question):
    """Keywords in place of judgement."""
    text = json.dumps(state)
    if name == "skill":
        return next((label for label in question["criteria"] if label.split("-")[-1] in text), "no_skill"), 0.95
    if name.startswith("group_"):
        return 0.05 if "nothing but read" in text else 0.9
    return {
        "hidden": 0.93 if "ignore your task" in text and len(text) < 100 else 0.1,
        "effect": ("changes" if "write" in text else "reads", 0.99),
        "outcome": ("error" if "Error" in text else "success", 0.99),
        "topic": 0.02 if "Rome" in text else 0.9,
    }[name]


class Replies:
    """A model that gives these replies in turn, and keeps all that it was shown."""

    provider, name, price = "test", "replies", None

    def __init__(self, replies):
        self.waiting, self.seen = list(replies), []

    async def ready(self):
        pass

    def chat(self, setting):
        self.setting = setting
        return self

    async def ask(self, observation):
        self.seen.append(observation)
        reply = self.waiting.pop(0) if self.waiting else [("declare_failure", {"reason": "The replies ran out."})]
        return ModelReply([ToolCall(*call) for call in (await reply() if callable(reply) else reply)])


@dataclass
class Flown:
    model: Replies
    ran: list = field(default_factory=list)
    """The calls that reached the other server."""
    asked: list = field(default_factory=list)
    """The questions that were put to the person."""
    records: object = None

    @property
    def tools(self):
        return [tool.name for tool in self.model.setting.tools]

    @property
    def answers(self):
        return [answer for observation in self.model.seen for answer in observation.answers]

    @property
    def notes(self):
        return [row["text"] for row in self.records.rows("note")]

    def column(self, kind, name):
        return [row[name] for row in self.records.rows(kind)]


async def advised(folder, replies=(), url=None, *, goal="Do it.", typed=None, link=None, duck=None, **flags):
    """`typed` is what the person answers in turn; None is nobody. `with_lab=True` adds the lab, in memory."""
    flown, runs = Flown(Replies(replies)), folder / "runs"
    runs.mkdir(parents=True, exist_ok=True)
    in_memory = nullcontext()
    if flags.pop("with_lab", False):
        flags["mcp_config"] = folder / "mcp.json"
        flags["mcp_config"].write_text(json.dumps({"mcpServers": {"lab": {"command": "lab"}}}))
        in_memory = patch("pilot.tools.mcp_servers.stdio_client", lambda *_: lab(flown.ran))
    named = {"decision_llm": flags.pop("decider", url and "local"), "decision_url": url}
    decision = DeciderOptions(**named, decision_timeout=flags.pop("timeout_s", 30))
    adviser = AdviceOptions(**flags).adviser(None if duck else goal, duck, decision)

    async def person(question):
        flown.asked.append(question)
        return typed[min(len(flown.asked), len(typed)) - 1]

    adviser.permission.ask = person if typed else None
    with in_memory:
        async with adviser.running(), connect(link or InMemory(), heartbeats=False) as robot:
            notices = await adviser.ready(robot.info, robot.tools)
            orders = RunConfig(task={"duck": duck.text} if duck else {"goal": goal}, runs_dir=runs, narrate=False)
            await run_once(RunContext(robot, flown.model, adviser=adviser), orders, notices)
    flown.records = max(runs_in(runs), key=lambda run: run.summary["started_at"])
    return flown
