"""Laya, a decider in this process. It is written as a plugin, so that it runs off the event loop."""

from importlib.util import find_spec
from typing import Any

from pilot.deciders.catalogue import DeciderEntry
from pilot.deciders.interface import DeciderError


class Laya:
    url = None

    def __init__(self, model: str) -> None:
        import laya

        self.model = model
        self._agent = laya.load(model)
        # The first pass is far slower than the rest, and would use up a turn's time.
        self.decide("ready", {"ready": {"type": "noul", "instructions": "It is ready."}})

    def decide(self, state: Any, questions: dict[str, Any]) -> Any:
        return self._agent.predict(state, questions)


def make(spec: DeciderEntry, *, url: str | None, model: str) -> Laya:
    if find_spec("laya") is None:
        raise DeciderError(f"it is not installed; {spec.install}")
    return Laya(model)
