from collections.abc import Sequence

from pilot.common.calls import ToolCall
from pilot.models.scripts import Script, call
from quackd_mcp.contract.results import State


def look_out(state: State, stops: Sequence[ToolCall], *last: ToolCall) -> Script:
    """Every mobile robot's lookout: a picture after each of `stops`, where there is a camera."""
    observe = [call("observe")] * ("observe" in state.callable)
    plan = [*(each for stop in stops for each in (stop, *observe)), *last]
    results = yield plan
    labels = dict.fromkeys(seen["label"] for each in results for seen in (each.data or {}).get("detections", ()))
    saw = f"Detected: {', '.join(labels) or 'nothing'}." if observe else "It has no camera."
    return f"{saw} Now: {results[-1].state.reading}."


def script(state: State) -> Script:
    return look_out(state, [call("report_state")])
