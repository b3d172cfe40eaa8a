"""The two `abort_when` phrases that the server enforces, at their strictest. Other lines are only for the model."""

import re
from collections.abc import Iterable

_BATTERY = re.compile(r"battery\s*(?:is\s+|drops\s+|falls\s+)?(?:below|under|<)\s*(\d{1,3}(?:[.,]\d+)?)\s*%", re.I)
_FAILURES = re.compile(r"same\s+verb\s+fails\s+(\d{1,9})\s+times?\s+in\s+a\s+row", re.I)


def battery_minimum(lines: Iterable[str]) -> float | None:
    return max((float(found.replace(",", ".")) for line in lines for found in _BATTERY.findall(line)), default=None)


def failure_limit(lines: Iterable[str]) -> int | None:
    return min((int(found) for line in lines for found in _FAILURES.findall(line)), default=None)


def only_about_battery(line: str) -> bool:
    return bool(_BATTERY.fullmatch(line.strip(" .")))


def enforced(line: str) -> bool:
    return bool(_BATTERY.search(line) or _FAILURES.search(line))
