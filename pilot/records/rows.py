"""Writing the transcript's rows for one call."""

from typing import Any

from pilot.common.calls import ToolCall
from pilot.common.stopwatch import Stopwatch
from pilot.records.events import Events
from quackd_mcp.contract.results import Result
from quackd_mcp.contract.transcript import AssessRow, DeclareRow, MemoryRow, ResultRow, VerbEndRow, VerbStartRow
from quackd_mcp.contract.verbs import ASK_PERSON, TASK_TOOL_NAMES, canonical

_OUTCOMES = {None: "ok", "failed": "fail", "stopped": "preempted", "confirm": "denied", "budget": "budget"}


class CallRecorder:
    """Made as a call starts. A verb or a question gets a row then and one at its end; other task tools, the second."""

    def __init__(self, events: Events, call: ToolCall, step: int, planned: bool, person_wait: Stopwatch) -> None:
        self._events, self._call, self._began = events, call, events.now()
        self._common: dict[str, Any] = {"step": step, "source": call.source, "planned": planned}
        self._common |= {"line": call.program.line} if call.program else {}
        self._names: dict[str, Any] = {"name": call.name, "canonical": canonical(call.name)}
        self._person_wait, self._waited_before_s = person_wait, person_wait.seconds
        self._has_start_row = call.name == ASK_PERSON or call.name not in TASK_TOOL_NAMES
        if self._has_start_row:
            events.emit(VerbStartRow(**self._names, **self._common, id=call.id, params=call.arguments))

    def finished(self, result: Result) -> None:
        name, told = self._call.name, {"ok": result.ok, "gate": result.gate, "summary": result.summary}
        if name == "assess_task":
            self._emit(AssessRow, told, "verdict", "reason", "needs", "estimates", "limits_consulted")
        elif name == "remember":
            self._emit(MemoryRow, told, "text", "tags")
        elif name in ("declare_success", "declare_failure"):
            self._emit(DeclareRow, told | {"outcome": name.removeprefix("declare_")}, "reason")
        else:
            state = result.state.model_dump(mode="json", exclude_none=True)
            outcome = _OUTCOMES.get(result.gate, "refused")
            self._emit(VerbEndRow, self._names | told | {"outcome": outcome, "data": result.data, "state": state})

    def cut_short(self) -> None:
        if self._has_start_row:
            told = {"ok": False, "gate": None, "outcome": "aborted", "summary": "The run ended before its result came."}
            self._emit(VerbEndRow, self._names | told)

    def _emit(self, row: type[ResultRow], fields: dict[str, Any], *arguments: str) -> None:
        given: dict[str, Any] = {name: self._call.arguments.get(name) for name in arguments}
        if person_s := round(self._person_wait.seconds - self._waited_before_s, 4):
            given["person_s"] = person_s
        self._events.emit(row(**self._common, **fields, **given, elapsed_s=round(self._events.now() - self._began, 4)))
