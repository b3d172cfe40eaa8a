"""The totals of a run, added up from its rows."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from pilot.common.price import Usage
from pilot.records.events import Row

_FROM_THE_START = (
    "format",
    "duck",
    "run_name",
    "command",
    "version",
    "started_at",
    "connect_s",
    "provider",
    "model",
    "price",
    "transport",
    "robot",
    "hardware",
    "dry_run",
    "folder",
)
_TURNS = ("verb_start", "assess", "memory", "declare")


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Totals:
    def __init__(self) -> None:
        self._start: Row = {}
        self._latencies: list[float] = []
        self._usage = Usage()
        self._cost_usd = 0.0
        self._advice: Counter[str] = Counter()
        self._turns = {"model": 0, "plan": 0, "stepper": 0}

    def __call__(self, row: Row) -> None:
        if row["kind"] == "run_start":
            self._start = row
        elif row["kind"] == "llm":
            self._latencies.append(row["latency_s"])
            self._usage += Usage(**row["usage"])
            self._cost_usd += row["cost_usd"] or 0
        elif row["kind"] == "advice":
            self._advice.update({name: row.get(name) or 0 for name in ("asked", "latency_s", "cost_usd")})
        elif row["kind"] in _TURNS:
            self._turns[chooser(row)] += 1

    def fields(self) -> dict[str, Any]:
        latencies = sorted(self._latencies)
        ranks = {"p50": 0.5, "p90": 0.9, "max": 1.0}
        spread = {
            f"llm_latency_{name}_s": latencies[round(share * (len(latencies) - 1))] if latencies else None
            for name, share in ranks.items()
        }
        return {
            **{name: self._start.get(name) for name in _FROM_THE_START},
            "ended_at": timestamp(),
            "llm_calls": len(latencies),
            "turns": self._turns,
            "llm_latency_s": round(sum(latencies), 4),
            **spread,
            "usage": self._usage.row(),
            "cost_usd": self._cost_usd if self._start.get("price") else None,
            **({"advice": self._advice} if self._advice else {}),
        }


def chooser(row: Row) -> str:
    """Who took a call's turn. A plan's first call is the model's, because that one was waited for."""
    return "stepper" if row["source"] == "decision" else "plan" if row["planned"] else "model"
