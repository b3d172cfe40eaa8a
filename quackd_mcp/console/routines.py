"""The saved routines, for the operator to read and approve."""

from typing import Any

from quackd_mcp.contract.routines import ROUTINES

_SHOWN = ("digest", "signature", "robot", "description", "code", "approved")


def listed_routines() -> list[dict[str, Any]]:
    return [{name: getattr(routine, name) for name in _SHOWN} for routine in ROUTINES.read().routines]
