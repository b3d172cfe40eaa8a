"""The transcript's rows for a call."""

from typing import Any

from pilot.common.calls import FinishedCall, ToolCall
from pilot.records.events import Events
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES, canonical

_OUTCOMES = {None: "ok", "failed": "fail", "stopped": "preempted", "confirm": "denied", "budget": "budget"}


class CallRows:
    """Made as a call starts. The tools beside the verbs write one row, when they have been answered."""

    def __init__(self, events: Events, call: ToolCall, step: int, planned: bool) -> None:
        self._events, self._call, self._began = events, call, events.now()
        self._common = {"step": step, "source": call.source, "planned": planned}
        self._names = {"name": call.name, "canonical": canonical(call.name)}
        if call.name not in TASK_TOOL_NAMES:
            events.emit("verb_start", **self._names, **self._common, id=call.id, params=call.arguments)

    def finished(self, finished: FinishedCall) -> None:
        call, result = self._call, finished.result
        told = {"ok": result.ok, "gate": result.gate, "summary": result.summary}
        if call.name == "assess_task":
            self._emit("assess", told, "verdict", "reason", "needs", "estimates", "limits_consulted")
        elif call.name == "remember":
            self._emit("memory", told, "text", "tags")
        elif call.name.startswith("declare_") and call.name in TASK_TOOL_NAMES:
            self._emit("declare", told | {"outcome": call.name.removeprefix("declare_")}, "reason")
        else:
            state = result.state.model_dump(mode="json", exclude_none=True)
            outcome = _OUTCOMES.get(result.gate, "refused")
            self._emit("verb_end", self._names | told | {"outcome": outcome, "data": result.data, "state": state})

    def cut_short(self) -> None:
        if self._call.name not in TASK_TOOL_NAMES:
            told = {"ok": False, "gate": None, "outcome": "aborted", "summary": "The run ended before its result came."}
            self._emit("verb_end", self._names | told)

    def _emit(self, kind: str, fields: dict[str, Any], *arguments: str) -> None:
        given = {name: self._call.arguments.get(name) for name in arguments}
        elapsed_s = round(self._events.now() - self._began, 4)
        self._events.emit(kind, **self._common, **fields, **given, elapsed_s=elapsed_s)
