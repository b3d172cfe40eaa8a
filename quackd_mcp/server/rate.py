"""The limit on a token's requests."""

from typing import Any

from quackd_mcp.contract import wire
from quackd_mcp.contract.chat_view import HALT

PER_SECOND = 200.0
BURST_S = 5.0

_OPENING = ("initialize", "notifications/initialized", "server/discover")


def rate_bucket(method: Any, params: dict[str, Any]) -> str | None:
    """Which allowance a request draws on, so that a flood of calls starves neither heartbeats nor a new connection.

    What ends a motion draws on none.
    """
    if method == "notifications/cancelled" or (method == "tools/call" and params.get("name") in ("stop", HALT)):
        return None
    if method == "resources/read" and params.get("uri") == wire.HEARTBEAT_URI:
        return "heartbeat"
    return "opening" if method in _OPENING else "other"


class RateLimit:
    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._busy_until: dict[tuple[str, str], float] = {}

    def allows(self, token: str, bucket: str | None, now: float) -> bool:
        if bucket is None:
            return True
        busy_until = max(now, self._busy_until.get((token, bucket), now))
        if busy_until - now >= BURST_S:
            return False
        self._busy_until[token, bucket] = busy_until + 1 / self.per_second
        return True
