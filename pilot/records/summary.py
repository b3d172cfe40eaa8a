"""The totals of a run, added up from its rows."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from pilot.common.price import Usage
from quackd_mcp.contract import transcript as rows


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Totals:
    def __init__(self, start: rows.RunStartRow) -> None:
        self._start = start
        self._latencies: list[float] = []
        self._asked_at: float | None = None
        """When the model was sent a request that it has not answered."""
        self._usage = Usage()
        self._cost_usd: float | None = 0.0
        self._advice: Counter[str] = Counter()
        self._turns: dict[rows.Chooser, int] = {"model": 0, "plan": 0, "stepper": 0}

    def __call__(self, row: rows.Row) -> None:
        match row:
            case rows.ObservationRow():
                self._asked_at = row.t
            case rows.LlmRow():
                self._asked_at = None
                self._latencies.append(row.latency_s)
                self._usage += Usage(**row.usage)
                unpriced = row.cost_usd is None or self._cost_usd is None
                self._cost_usd = None if unpriced else (self._cost_usd or 0) + (row.cost_usd or 0)
            case rows.AdviceRow():
                self._advice.update({"asked": row.asked, "latency_s": row.latency_s, "cost_usd": row.cost_usd})
            case rows.VerbStartRow() | rows.AssessRow() | rows.MemoryRow() | rows.DeclareRow():
                self._turns[row.chooser] = self._turns.get(row.chooser, 0) + 1

    def end_row(self, **ending: Any) -> rows.RunEndRow:
        """The run's last row. `ending` holds the fields that no earlier row gives."""
        unanswered_s = 0 if self._asked_at is None else ending["wall_s"] - self._asked_at
        return rows.RunEndRow(
            **ending,
            **{name: getattr(self._start, name) for name in rows.RunIdentity.__annotations__},
            ended_at=timestamp(),
            llm_calls=len(self._latencies),
            turns=self._turns,
            llm_latency_s=round(sum(self._latencies) + unanswered_s, 4),
            llm_latency_p50_s=self._latency_at(0.5),
            llm_latency_p90_s=self._latency_at(0.9),
            llm_latency_max_s=self._latency_at(1),
            usage=self._usage.row(),
            cost_usd=self._cost_usd,
            **({"advice": self._advice} if self._advice else dict[str, Any]()),
        )

    def _latency_at(self, quantile: float) -> float | None:
        return sorted(self._latencies)[round(quantile * (len(self._latencies) - 1))] if self._latencies else None
