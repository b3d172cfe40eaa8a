"""Letting a stop overtake a crowd.

Answering takes dozens of turns of the event loop, and each turn serves everyone who is inside. So ordinary requests are
answered one at a time, and none enters while a stop is being answered.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

# The next request waits no longer than this for a move or a camera, or for a robot that is slow to settle.
_AFTER_A_CALL_S = 0.01
_AFTER_A_STOP_S = 0.25


class StopPriority:
    def __init__(self) -> None:
        self._queue = anyio.Lock(fast_acquire=True)
        self._inside: dict[anyio.Event, float] = {}
        """Each request that is being answered, and until when it keeps the next one out."""

    @asynccontextmanager
    async def passed(self, urgent: bool) -> AsyncIterator[None]:
        if not urgent:
            async with self._queue:
                # Twice, for a stop that came during the first wait; no more, so that a flood of stops starves no read.
                await self._wait()
                await self._wait()
        answered = anyio.Event()
        self._inside[answered] = anyio.current_time() + (_AFTER_A_STOP_S if urgent else _AFTER_A_CALL_S)
        try:
            yield
        finally:
            del self._inside[answered]
            answered.set()

    async def _wait(self) -> None:
        for answered, until in list(self._inside.items()):
            if until > anyio.current_time():
                with anyio.CancelScope(deadline=until):
                    await answered.wait()
