"""The pilot's half of `quackd record`: an ordinary run, whose events become captions."""

from collections.abc import Sequence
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
from quackd_mcp.contract import transcript as rows
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.duckfile import DuckFile
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.rendering.gif import Caption

_CALL_MS, _READ_MS, _END_MS = 500, 1300, 2500
_WHY = {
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
    """Gives no advice. It is an adviser only because advisers are handed a run's events."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._code: list[str] = []

    async def prepare(self, setup: ChatSetup, briefing: Briefing, events: Events) -> ChatSetup:
        events.subscribers.append(self._caption)
        return setup

    def _caption(self, row: rows.Row) -> None:
        match row:
            case rows.AssessRow():
                self._chosen(row, ToolCall("assess_task", {"verdict": row.verdict}), _READ_MS)
            case rows.DeclareRow():
                self._chosen(row, ToolCall(f"declare_{row.outcome}"), _READ_MS)
            case rows.VerbStartRow():
                self._chosen(row, ToolCall(row.name, row.params), _CALL_MS)
            case rows.ProgramRow():
                what = f"the routine {row.routine}" if row.routine else "a program"
                who: rows.Chooser = "stepper" if row.source == "decision" else "model"
                self._recorder.show(
                    Caption(who, f"{what} of {counted(len(row.code.splitlines()), 'line')}", _WHY[who]), _READ_MS
                )
                self._code = row.code.split("\n")
            case rows.CheckRow():
                by = "the task's verify" if row.by == "task" else f"line {row.line} of the program"
                verdict = {True: "passed", False: "failed", None: "could not be told"}[row.passed]
                self._recorder.show(
                    Caption("check" if row.passed else "failed", row.claim, f"{by}: {verdict}"), _CALL_MS
                )
            case rows.VerbEndRow(ok=False):
                self._recorder.show(Caption("failed", f"{row.name}: {row.gate}", row.summary), _READ_MS)
            case rows.RunEndRow():
                tally = f"{row.outcome} after {counted(row.steps, 'step')} and {counted(row.llm_calls, 'model call')}"
                self._recorder.show(
                    Caption("done" if row.outcome == "success" else "failed", tally, row.reason), _END_MS
                )

    def _chosen(self, row: rows.CallRow, call: ToolCall, hold_ms: int) -> None:
        why = f"line {row.line}: {self._code[row.line - 1].strip()}" if row.line else _WHY[row.chooser]
        self._recorder.show(Caption(row.chooser, str(call), why), hold_ms)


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
