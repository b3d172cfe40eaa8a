"""`--llm fake`: no model, but the program that lies beside each bundled task, as `arm-wave.py` does."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from dataclasses import replace
from itertools import count

from pilot.common.calls import FinishedCall, ToolCall
from pilot.common.price import Price
from pilot.models.catalogue import FAKE
from pilot.models.interface import Chat, ChatSetup, ModelReply, Observation
from pilot.programs.functions import program_functions, tool_function
from pilot.programs.messages import FunctionCall
from pilot.programs.sandbox import Sandbox
from pilot.programs.tools import RUN_PROGRAM
from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract.bundled import bundled
from quackd_mcp.contract.duckfile import DuckFile, bundled_duck
from quackd_mcp.contract.results import State


def scripted_tasks() -> list[str]:
    return [name for name, path in bundled().items() if path.with_suffix(".py").exists()]


class ScriptedModel:
    provider = FAKE
    price: Price | None = Price(0, 0, "scripted")

    def __init__(self, task: DuckFile | None) -> None:
        """`task` is None for a bare goal."""
        name = task.duck.name if task else ""
        ours = bundled_duck(name) if name in scripted_tasks() else None
        if task is None or ours is None or (task.duck, task.body) != (ours.duck, ours.body):
            what = f"this '{name}', which differs from the bundled one" if ours else f"'{name}'" if task else "a goal"
            raise UsageError(
                f"the scripted model has no script for {what}. Name a model, such as --llm anthropic, give your own "
                f"script with --program FILE, or run one of {', '.join(scripted_tasks())}"
            )
        self.name = f"scripted:{name}"
        self._code = bundled()[name].with_suffix(".py").read_text("utf-8")

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def ready(self) -> None:
        pass

    def chat(self, setup: ChatSetup) -> Chat:
        return _ScriptedChat(self._code, setup)


class _ScriptedChat:
    def __init__(self, code: str, setup: ChatSetup) -> None:
        self._code, self._plans = code, setup.plans
        self._functions = program_functions(tool_function(tool.name, tool.schema) for tool in setup.tools)
        self._first_state: State | None = None
        self._finished: list[FinishedCall] = []
        self._ids = count(1)

    async def ask(self, observation: Observation) -> ModelReply:
        first = self._first_state is None
        self._first_state = self._first_state or observation.state
        self._finished += observation.finished
        if observation.surprise:
            call = _failure(f"The script cannot go on: {observation.surprise}.")
        elif not self._plans:
            call = await self._next_call(self._first_state, observation.state)
        elif first:
            call = ToolCall(RUN_PROGRAM, {"code": self._code})
        else:
            call = _failure(self._finished[-1].result.summary.partition("\n")[0] if self._finished else "Nothing ran.")
        return ModelReply([replace(call, id=f"fake-{next(self._ids)}")])

    async def _next_call(self, state: State, now: State) -> ToolCall:
        """With no plans, replay the program against the calls that have run, the stepper's too, to find the next.

        That serves tools, `state` and `check`, which are all that a bundled program uses.
        """
        finished, verdict, reply = iter(self._finished), None, None
        if failed := next((each for each in self._finished if each.call.source == "agent" and each.result.gate), None):
            return _failure(f"{failed.call.name} did not succeed: {failed.result.summary}")
        with closing(Sandbox(self._code, self._functions, type_check=False)) as sandbox:
            while isinstance(event := await sandbox.advance(reply), FunctionCall):
                call = ToolCall(event.name, self._functions[event.name].bind(event))
                if call.name == "assess_task":
                    verdict = call
                elif call.name == "state":
                    reply = state.model_dump(mode="json", exclude_none=True)
                elif call.name == "check":
                    if not call.arguments["condition"]:
                        return _failure(f"The check failed: {call.arguments['claim']}")
                elif ran := _matching(call, finished):
                    state, reply = ran.result.state, {"data": {}} | ran.result.wire()
                else:
                    return verdict if verdict and now.verdict != "feasible" else call
        return _failure(f"The script ended at line {event.line}: {event.error}")


def _matching(call: ToolCall, finished: Iterator[FinishedCall]) -> FinishedCall | None:
    same = (each for each in finished if (each.call.name, each.call.arguments) == (call.name, call.arguments))
    return next((each for each in same if each.result.ok), None)


def _failure(reason: str) -> ToolCall:
    return ToolCall("declare_failure", {"reason": reason})
