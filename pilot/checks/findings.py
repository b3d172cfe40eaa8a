"""What a check, triage or routing concludes, and the confidence at which each acts by default."""

import math
from dataclasses import dataclass

from pilot.deciders.interface import DeciderState, Question
from pilot.deciders.request_group import RequestGroup

DEFAULT_THRESHOLDS = {"skills": 0.6, "tools": 0.2, "triage": 0.9, "instructions": 0.8, "errors": 0.95, "topic": 0.8}


@dataclass(frozen=True)
class Finding:
    label: str | None = None
    """What to act on, or None to do nothing."""
    confidence: float = math.nan


async def look_for(label: str, requests: RequestGroup, state: DeciderState, name: str, choice: Question) -> Finding:
    """Ask one choice question. The finding has a label only if the decider chose `label`."""
    if (answers := await requests.ask(state, {name: choice})) is None:
        return Finding()
    return Finding(label if answers[name].choice == label else None, answers[name].confidence)
