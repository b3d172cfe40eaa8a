"""A decider's scores on one set of cases, as data and as Markdown."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from pilot.checks.findings import DEFAULT_THRESHOLDS
from pilot.evaluation.thresholds import Case, table
from quackd_mcp.common.text import clip

_COUNTS = ("hit", "wrong", "miss", "extra")


@dataclass
class Scores:
    name: str
    use: str
    progress: Callable[[str], None]
    cases: list[tuple[str, Case]] = field(default_factory=list)
    latencies_s: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    cost_usd: float = 0

    def add(self, title: str, expected: str | None, answer: str | None, confidence: float) -> None:
        self.cases.append((title, Case(expected, answer, confidence)))

    def add_request(self, row: dict[str, Any]) -> None:
        """Count the cost and latency of one decision. The latency of one that failed is left out."""
        self.cost_usd += row.get("cost_usd", 0)
        if row.get("error"):
            self.errors.append(row["error"])
        elif row["latency_s"]:
            self.latencies_s.append(row["latency_s"])
        self.progress(f"{self.name}: {len(self.latencies_s)} answered, {len(self.errors)} not")

    def data(self) -> dict[str, Any]:
        return {
            "set": self.name,
            "use": self.use,
            "table": self._table(),
            "latency_s": self._latency_s(),
            "cost_usd": self.cost_usd,
            "errors": self.errors,
            "cases": [
                {"case": title, **vars(case), "confidence": None if math.isnan(case.confidence) else case.confidence}
                for title, case in self.cases
            ],
        }

    def markdown(self, each_case: bool) -> Iterator[str]:
        idle = sum(case.expected is None for _, case in self.cases)
        yield f"{self.name}: {len(self.cases)} cases, of which {idle} call for doing nothing\n"
        yield f"| {'drop below' if self.use == 'tools' else 'threshold':<14} | hit | wrong | miss | extra | right |"
        yield "|----------------|----:|------:|-----:|------:|------:|"
        for row in self._table():
            mark = " (default)" if row["threshold"] == DEFAULT_THRESHOLDS.get(self.use) else ""
            threshold = f"{row['threshold']:.2f}{mark}"
            counts = " | ".join(f"{row[count]:>{len(count)}}" for count in _COUNTS)
            yield f"| {threshold:<14} | {counts} | {row['hit'] / max(1, len(self.cases)):>5.0%} |"
        latency = ", ".join(f"{name} {seconds:.3g} s" for name, seconds in self._latency_s().items())
        yield f"\nLatency: {latency or 'none measured'}." + (f" Cost: ${self.cost_usd:.6f}." if self.cost_usd else "")
        if self.errors:
            yield f"{len(self.errors)} got no answer, and count as doing nothing. The first: {self.errors[0]}"
        for title, case in self.cases if each_case else ():
            answered = f"{case.answer or 'nothing'} {case.confidence:.2f}".removesuffix(" nan")
            yield f"- expected {case.expected or 'nothing'}, got {answered}: {clip(' '.join(title.split()), 100)}"

    def _table(self) -> list[dict[str, Any]]:
        """Tool routing's threshold is a chance of being needed, so its scale runs the other way."""
        return [
            {"threshold": round(1 - line.threshold, 6) if self.use == "tools" else line.threshold}
            | {count: getattr(line, count) for count in _COUNTS}
            for line in table([case for _, case in self.cases])
        ]

    def _latency_s(self) -> dict[str, float]:
        ordered = sorted(self.latencies_s)
        if not ordered:
            return {}
        return {"median": median(ordered), "p90": ordered[round(0.9 * (len(ordered) - 1))], "max": ordered[-1]}
