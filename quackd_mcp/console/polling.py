"""The newest that each server has said. Asking never waits: it gives what is held, and the fetching goes on behind."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.console.client import Gone, RunningServer
from quackd_mcp.console.conditions import Observed
from quackd_mcp.console.status import ServerStatus
from quackd_mcp.contract.results import State

T = TypeVar("T")

_SILENT_S = 1.5
# A server imports its simulator, or opens its robot, before its first answer.
_FIRST_ANSWER_S = 10.0
_PICTURE_STALE_S = 3.0
_PICTURES = ("drawing", "camera")
_PAUSE_S = 0.4
_WATCHED_POLL_S, _UNWATCHED_POLL_S, _WATCHED_FOR_S = 0.1, 0.5, 5.0
# Long, because each new try would take a place in a frozen server's backlog, where a stop must find room.
_FETCH_S = 60


@dataclass
class Feed:
    content: bytes = b""
    made_at: float = -math.inf
    trouble: str | None = None
    fetching: bool = False
    unanswered_since: float = math.inf

    @property
    def stale(self) -> bool:
        return time.monotonic() - self.made_at > _PICTURE_STALE_S

    @property
    def silent(self) -> bool:
        """It counts from a request, not from the last answer, so that time in which nobody asked raises no alarm."""
        return time.monotonic() - self.unanswered_since > (_SILENT_S if self.content else _FIRST_ANSWER_S)


class Feeds:
    """One server's. However many pages are open, each feed has one request out at most.

    The status and the state are polled until the server exits, so that a page that asks rarely still gets fresh ones.
    """

    def __init__(self, server: RunningServer, group: TaskGroup) -> None:
        self.server, self._group = server, group
        self._feeds = {name: Feed() for name in ("status", "state", "journal", *_PICTURES)}
        self._watched_at = time.monotonic()
        self.gone = False
        self._missed_stop: int | None = None
        """The server's count of stops before one that it did not answer."""
        group.start_soon(self._poll)

    @property
    def status(self) -> ServerStatus | None:
        content = self._feeds["status"].content
        return ServerStatus.model_validate_json(content) if content else None

    def get(self, name: str) -> Feed:
        feed = self._feeds[name]
        if not feed.fetching and self._may_fetch(name):
            feed.fetching = True
            self._group.start_soon(self._fetch, name, feed)
        return feed

    def observed(self) -> Observed:
        self._watched_at = time.monotonic()
        status, state = self.status, self._feeds["state"]
        return Observed(
            status,
            State.model_validate_json(state.content) if state.content else None,
            server_silent=self._feeds["status"].silent,
            robot_silent=state.silent,
            stop_unanswered=self._missed_stop is not None and self.stops <= self._missed_stop,
        )

    @property
    def stops(self) -> int:
        return status.stops if (status := self.status) else 0

    def note_failed_stop(self, stops_before: int) -> None:
        """If the count has not risen, this server missed the stop. One that took it reports its own trouble."""
        self._missed_stop = stops_before

    async def _poll(self) -> None:
        while not self.gone:
            self.get("status")
            self.get("state")
            watched = time.monotonic() < self._watched_at + _WATCHED_FOR_S
            await anyio.sleep(_WATCHED_POLL_S if watched else _UNWATCHED_POLL_S)

    def _may_fetch(self, name: str) -> bool:
        """Hosts start spare servers, which must not be made to open a port or a camera."""
        if name == "status":
            return True
        if (status := self.status) is None or self._feeds["status"].silent:
            return False
        return name == "journal" or status.in_use or not (status.hardware or name == "camera")

    async def _fetch(self, name: str, feed: Feed) -> None:
        began = time.monotonic()
        feed.unanswered_since = min(feed.unanswered_since, began)
        try:
            feed.content, age_s = await in_thread(partial(self.server.request, "GET", f"/{name}", None, _FETCH_S))
            feed.made_at, feed.trouble, feed.unanswered_since = time.monotonic() - age_s, None, math.inf
        except QuackdError as error:
            feed.trouble = str(error)
            self.gone |= isinstance(error, Gone)
        if name in _PICTURES and (status := self.status):
            # Pictures are made in the process that drives the robot, so they are spaced by what they cost.
            idle = not status.moving and (name == "drawing" or not status.hardware)
            await anyio.sleep(_PAUSE_S if idle else min(2 * (time.monotonic() - began), _PAUSE_S))
        feed.fetching = False


async def in_thread(work: Callable[[], T]) -> T:
    """Run a blocking call in a thread, without waiting for a place in the shared pool."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
