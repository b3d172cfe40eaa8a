"""The saved routines, for the operator to read and approve."""

from typing import Any

from quackd_mcp.contract.routines import ROUTINES

_SHOWN = ("digest", "signature", "robot", "description", "code", "approved")


def listed_routines() -> list[dict[str, Any]]:
    return [{name: getattr(routine, name) for name in _SHOWN} for routine in ROUTINES.read().routines]


def set_approval(digest: object, approved: bool) -> bool:
    """The digest is that of the routine as it was shown. False means that it has changed since, or is gone."""
    with ROUTINES.update() as saved:
        routine = next((each for each in saved.routines if each.digest == digest), None)
        if routine:
            changed = routine.model_copy(update={"approval": routine.digest if approved else None})
            saved.routines[saved.routines.index(routine)] = changed
    return routine is not None
