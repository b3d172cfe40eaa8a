"""How figures read, in the terminal and on the page alike."""

from pilot.common.price import dollars
from pilot.report.trust import Figures

_RESTS_ON = {
    "task": "checked by the task's verify",
    "program": "checked by its program",
    "model": "only claimed by the model",
}


def cells(line: Figures) -> dict[str, dict[str, str]]:
    """One run or one mean, by group and column. Where a group has `all`, its other columns add up to that."""
    turns, cost = line["turns"], line["cost_usd"]
    about = "~" if line["cost_estimated"] else ""
    total = None if cost["model"] is None else sum(cost.values())
    return {
        "model": {"calls": _count(line["llm_calls"])},
        "turns": {who: _count(count) for who, count in turns.items()},
        "seconds": {name: _seconds(each) for name, each in {"all": line["wall_s"], **line["seconds"]}.items()},
        "cost": {
            name: (about if amount and name != "model" else "") + _dollars(amount)
            for name, amount in {"all": total, **cost}.items()
        },
    }


def outcome(run: Figures) -> str:
    if run["outcome"] != "success":
        return str(run["outcome"])
    return "checked success" if run["checked_by"] in ("task", "program") else "claimed success"


def rests_on(run: Figures) -> str:
    return _RESTS_ON.get(run["checked_by"], "")


def outcomes(counts: Figures) -> dict[str, int]:
    """How many runs ended in each way, leaving out the ways in which none did."""
    ways = {
        "did not succeed": counts["runs"] - counts["successes"] - counts["unfinished"],
        "cut off or interrupted": counts["unfinished"],
        "claimed success": counts["successes"] - counts["checked_successes"],
        "checked success": counts["checked_successes"],
    }
    return {way: count for way, count in ways.items() if count}


def tally(counts: Figures) -> str:
    return ", ".join(f"{way}: {count}" for way, count in outcomes(counts).items())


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


def _count(count: float) -> str:
    return f"{round(count, 1):g}"


def _seconds(seconds: float) -> str:
    """At most five characters for a day, so that seven columns fit a phone."""
    return f"{seconds:.{2 if seconds < 100 else 1 if seconds < 1000 else 0}f}"


def _dollars(amount: float | None) -> str:
    return "unpriced" if amount is None else dollars(amount, 4 if amount >= 0.01 else 6)
