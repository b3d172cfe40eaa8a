"""Keeping a run of timed motions to a beat, so that the gaps between their calls do not add up."""

from math import inf

# A motion that begins within this time of the last, and within this share of its own duration, continues the run.
_GAP_S, _GAP_SHARE = 0.15, 0.25
# Lateness beyond this share of a motion's duration is given up, and not made up.
_MOST_LATE_SHARE = 0.5


class Beat:
    """Times are on the controller's clock."""

    def __init__(self) -> None:
        self._due_s = self._ended_s = -inf

    def begin(self, now_s: float, duration_s: float) -> float:
        """When a motion that begins now is due. In a run it counts from when the one before it was due."""
        in_a_run = now_s - self._ended_s <= min(_GAP_S, duration_s * _GAP_SHARE)
        self._due_s = (max(self._due_s, now_s - duration_s * _MOST_LATE_SHARE) if in_a_run else now_s) + duration_s
        return self._due_s

    def end(self, now_s: float, *, kept: bool) -> None:
        """A motion has ended. Only one that was timed, and arrived, has `kept` the run going."""
        self._ended_s = now_s if kept else -inf
