"""How figures read, in the terminal and on the page alike."""

from pilot.common.price import dollars
from pilot.report.figures import CHOOSERS, SOURCES, Figures

COLUMNS = {"turns": CHOOSERS, "seconds": ("all", *SOURCES), "cost": ("model", "stepper")}


def cells(line: Figures) -> dict[str, list[str]]:
    """One run or one mean, under `COLUMNS`."""
    waits = {"all": line["wall_s"], **line["seconds"]}
    about = "~" if line["cost_estimated"] else ""
    return {
        "turns": [f"{round(line['turns'][who], 1):g}" for who in COLUMNS["turns"]],
        "seconds": [f"{waits[source]:.2f}" for source in COLUMNS["seconds"]],
        "cost": [_dollars(line["cost_usd"]["model"]), about + _dollars(line["cost_usd"]["stepper"])],
    }


def share(given: Figures) -> str:
    return f"{given['count']} of {given['of']} ({given['rate']:.0%})" if given["of"] else "no data"


def facts(decider: Figures) -> dict[str, str]:
    latency = decider["latency_s"]
    waited = f"median {duration(latency['median'])}, most {duration(latency['max'])}" if latency else "none"
    return {
        "coverage": share(decider["coverage"]),
        "agreement": share(decider["agreement"]),
        "agreement when sure": share(decider["agreement_when_acting"]),
        "time to answer": waited,
        "gates": ", ".join(f"{gate} {count}" for gate, count in decider["gates"].items()),
    }


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def _dollars(amount: float | None) -> str:
    return "unpriced" if amount is None else dollars(amount, 4 if amount >= 0.01 else 6)
