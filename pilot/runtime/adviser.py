"""Where advice joins a run. It may add words and tools of its own; the robot's gates are out of its reach."""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING

from pilot.common.calls import FinishedCall, ToolCall
from pilot.models.interface import ChatSetup
from pilot.records.events import Events
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.results import Result, State
from quackd_mcp.contract.terms import Briefing

if TYPE_CHECKING:
    from mcp.types import Tool


class Adviser:
    """Gives no advice. A subclass overrides what it needs."""

    own_tools: Collection[str] = ()
    """The tools that `serve` answers, once `prepare` has run. A robot's tool of the same name wins."""

    def running(self) -> AbstractAsyncContextManager[None]:
        """Held around every run. It starts the slow loading and returns at once."""
        return nullcontext()

    async def ready(self, info: RobotInfo, tools: Sequence["Tool"]) -> list[str]:
        """Finish loading, given the robot and its tools. Returns what the person should be told."""
        return []

    async def prepare(self, setup: ChatSetup, briefing: Briefing, events: Events) -> ChatSetup:
        """Once a run: the prompt and the tools that the model will have. `setup.opening` holds the notes."""
        return setup

    async def serve(self, call: ToolCall, state: State) -> Result:
        """Answer a model's call to one of `own_tools`, passing `state` through."""
        raise NotImplementedError

    async def warning(self, finished: FinishedCall) -> str | None:
        """A line to put under a result. It also breaks the plan, so that the model reads it before anything moves."""
        return None
