"""`--llm fake`: no model, but a script for each bundled task, which reads its results as a model would."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from importlib import import_module
from itertools import count
from pkgutil import iter_modules
from types import ModuleType

from pilot.common.calls import FinishedCall, ToolCall
from pilot.common.price import Price
from pilot.models import scripts
from pilot.models.catalogue import FAKE
from pilot.models.interface import Chat, ChatSetup, ModelReply, Observation
from pilot.models.scripts import Script, Wrong, call, expect
from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract.duckfile import DuckFile, bundled_duck
from quackd_mcp.contract.results import Result


def scripted_tasks() -> list[str]:
    return [module.name.replace("_", "-") for module in iter_modules(scripts.__path__)]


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
                f"the scripted model has no script for {what}. Name a model, such as --llm anthropic, "
                f"or run one of {', '.join(scripted_tasks())}"
            )
        self.name = f"scripted:{name}"
        self._module = import_module(f"{scripts.__name__}.{name.replace('-', '_')}")

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def ready(self) -> None:
        pass

    def chat(self, setup: ChatSetup) -> Chat:
        return _ScriptedChat(self._module, setup.plans)


class _ScriptedChat:
    """Follows a script by the calls that ran, so a turn that the stepper took is not taken again."""

    def __init__(self, module: ModuleType, plans: bool) -> None:
        self._module, self._plans = module, plans
        self._script: Script | None = None
        self._wanted: list[ToolCall] = []
        self._results: list[Result] = []
        self._declaration: ToolCall | None = None
        self._ids = count(1)

    async def ask(self, observation: Observation) -> ModelReply:
        if self._declaration is None:
            try:
                self._follow(observation)
            except StopIteration as done:
                self._declaration = call("declare_success", reason=done.value)
            except Wrong as wrong:
                self._declaration = call("declare_failure", reason=str(wrong))
        calls = self._wanted if self._declaration is None else [self._declaration]
        if observation.state.verdict != "feasible" and self._declaration is None:
            needs = {"needs": self._module.NEEDS} if hasattr(self._module, "NEEDS") else {}
            calls = [call("assess_task", verdict="feasible", reason="A script for this task.", **needs), *calls]
        return ModelReply([replace(each, id=f"fake-{next(self._ids)}") for each in calls[: None if self._plans else 1]])

    def _follow(self, observation: Observation) -> None:
        if self._script is None:
            self._script = self._module.script(observation.state)
            self._wanted = list(next(self._script))
        expect(not observation.surprise, f"The script cannot go on: {observation.surprise}.")
        for finished in observation.finished:
            self._take(self._script, finished)

    def _take(self, script: Script, finished: FinishedCall) -> None:
        ran, wanted = finished.call, self._wanted[0]
        in_script = (ran.name, ran.arguments) == (wanted.name, wanted.arguments)
        if in_script or ran.source == "agent":
            expect(finished.result.ok, f"{ran.name} did not succeed: {finished.result.summary}")
        if in_script:
            self._results.append(finished.result)
            self._wanted.pop(0)
        if not self._wanted:
            results, self._results = self._results, []
            self._wanted = list(script.send(results))
