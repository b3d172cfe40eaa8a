"""The pilot's half of `quackd record`: an ordinary run, whose events become captions."""

from collections.abc import Mapping, Sequence
from typing import Any

from pilot.common.calls import ToolCall
from pilot.models.interface import ChatSetup, Model
from pilot.records.events import Events
from pilot.runtime.adviser import Adviser
from pilot.runtime.run import RunConfig
from pilot.runtime.session import Session
from pilot.stepper.stepper import Stepper
from quackd_mcp.cli.recording import Recorder
from quackd_mcp.common.errors import QuackdError, leaves
from quackd_mcp.common.text import counted
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.duckfile import DuckFile
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.rendering.gif import Caption, Who

_CALL_MS, _READ_MS, _END_MS = 500, 1300, 2500
_WHY: dict[Who, str] = {
    "model": "chosen by the model",
    "plan": "next in the model's plan, with no model call",
    "stepper": "chosen by the stepper, with no model call",
}


class _InProcess:
    remote = False
    refusal: str | None = None

    def __init__(self, recorder: Recorder) -> None:
        self.name, self._recorder = recorder.spec, recorder

    def open(self) -> Any:
        return self._recorder.server

    def failure(self, error: BaseException) -> QuackdError:
        return QuackdError(f"{self.name} did not start: {leaves(error)[0]}")


class _Captions(Adviser):
    """Gives no advice. An adviser is just what is handed a run's events."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    async def prepare(self, setup: ChatSetup, briefing: Briefing, events: Events) -> ChatSetup:
        events.subscribers.append(self._caption)
        return setup

    def _caption(self, row: Mapping[str, Any]) -> None:
        match row["kind"]:
            case "assess":
                self._chosen(row, ToolCall("assess_task", {"verdict": row["verdict"]}), _READ_MS)
            case "declare":
                self._chosen(row, ToolCall(f"declare_{row['outcome']}"), _READ_MS)
            case "verb_start":
                self._chosen(row, ToolCall(row["name"], row["params"]), _CALL_MS)
            case "verb_end" if not row["ok"]:
                self._recorder.show(Caption("failed", f"{row['name']}: {row['gate']}", row["summary"]), _READ_MS)
            case "run_end":
                spent = f"{counted(row['steps'], 'step')} and {counted(row['llm_calls'], 'model call')}"
                tally = f"{row['outcome']} after {spent}"
                self._recorder.show(
                    Caption("done" if row["outcome"] == "success" else "failed", tally, row["reason"]), _END_MS
                )

    def _chosen(self, row: Mapping[str, Any], call: ToolCall, hold_ms: int) -> None:
        who: Who = "stepper" if row["source"] == "decision" else "plan" if row["planned"] else "model"
        self._recorder.show(Caption(who, str(call), _WHY[who]), hold_ms)


async def record_run(
    recorder: Recorder, task: DuckFile, model: Model, stepper: Stepper | None, config: RunConfig
) -> int:
    def check(info: RobotInfo, tools: Sequence[str]) -> None:
        task.fit(tools, info.datasheet)

    session = Session(
        transport=_InProcess(recorder),
        model=model,
        config=config,
        stepper=stepper,
        adviser=_Captions(recorder),
        check=check,
    )
    async with recorder.open():
        return await session.run()
