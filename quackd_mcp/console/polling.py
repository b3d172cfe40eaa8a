"""The newest that each server has said. Asking never waits: it gives what is held, and fetches again behind."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.console.client import RunningServer
from quackd_mcp.contract.results import State

T = TypeVar("T")

_STALE_S = 1.0
_PICTURE_STALE_S = 2.0
_PICTURES = ("drawing", "camera")
_PAUSE_S = 0.4
# Long, because each new try would take a place in a frozen server's backlog, where a stop must find room.
_FETCH_S = 60


@dataclass
class Feed:
    fresh_for_s: float
    content: bytes = b""
    made_at: float = -math.inf
    trouble: str | None = None
    fetching: bool = False

    @property
    def stale(self) -> bool:
        return time.monotonic() - self.made_at > self.fresh_for_s


class Feeds:
    """One server's. However many pages are open, each feed has one request out at most."""

    def __init__(self, server: RunningServer, group: TaskGroup) -> None:
        self.server, self._group = server, group
        self._feeds = {name: Feed(_STALE_S) for name in ("status", "state", "journal")}
        self._feeds |= {name: Feed(_PICTURE_STALE_S) for name in _PICTURES}

    def get(self, name: str) -> Feed:
        feed = self._feeds[name]
        if not feed.fetching and self._may_fetch(name):
            feed.fetching = True
            self._group.start_soon(self._fetch, name, feed)
        return feed

    def overview(self) -> dict[str, Any]:
        feed, status = self.get("status"), self._status()
        for asked in status["waiting"] if status else ():
            # As text, because a browser would round long numbers.
            asked["arguments"] = json.dumps(asked["arguments"], indent=2, ensure_ascii=False)
        return {"id": self.server.id, "name": str(self.server), "lost": feed.stale, "status": status}

    def reading(self) -> dict[str, Any] | None:
        feed = self.get("state")
        if not feed.content:
            return None
        state = State.model_validate_json(feed.content)
        values = state.model_dump(include={"holding", "battery_percent", *(state.model_extra or ())}, exclude_none=True)
        return {"values": values, "warnings": state.warnings, "fault": state.fault, "stale": feed.stale}

    def _may_fetch(self, name: str) -> bool:
        """Hosts start spare servers, which must not be made to open a port or a camera."""
        if name == "status":
            return True
        if self._feeds["status"].stale:
            return False
        status = self._status()
        return name == "journal" or status["in_use"] or not (status["hardware"] or name == "camera")

    def _status(self) -> Any:
        return json.loads(self._feeds["status"].content or "null")

    async def _fetch(self, name: str, feed: Feed) -> None:
        began = time.monotonic()
        try:
            feed.content, age_s = await in_thread(partial(self.server.request, "GET", f"/{name}", None, _FETCH_S))
            feed.made_at, feed.trouble = time.monotonic() - age_s, None
        except QuackdError as error:
            feed.trouble = str(error)
        if name in _PICTURES:
            # Pictures are made in the process that drives the robot, so they are spaced by what they cost.
            status = self._status()
            idle = not status["moving"] and (name == "drawing" or not status["hardware"])
            await anyio.sleep(_PAUSE_S if idle else min(2 * (time.monotonic() - began), _PAUSE_S))
        feed.fetching = False


async def in_thread(work: Callable[[], T]) -> T:
    """Run a blocking call in a thread, without waiting for a place in the shared pool."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
