"""The one running motion, and every way that it can end."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

import anyio

from quackd_mcp.bodies.seam import Body, Outcome
from quackd_mcp.executor.lease import OPERATOR, Client
from quackd_mcp.executor.results import CallResult, attempt

Report = Callable[[float, str], Awaitable[None]]

# Hosts give up on a call at 60 s without telling the server.
HOST_LIMIT_S = 45.0
SETTLE_LIMIT_S = 2.0
# After a sleep or a Ctrl-Z, nobody expects the rest of a move.
STALL_LIMIT_S = 5.0
_REPORT_EVERY_S = 0.1
_WATCH_EVERY_S = 0.02


def time_limit_s(client: Client, timeout_s: float) -> float:
    limit_s = min(timeout_s, client.time_left_s)
    return limit_s if client.heartbeats or client is OPERATOR else min(limit_s, HOST_LIMIT_S)


async def settle(body: Body) -> CallResult:
    """Read back that a halted body is still."""
    with anyio.move_on_after(SETTLE_LIMIT_S):
        return await attempt(body.settle)
    return CallResult(
        "failed", f"The halt was sent, but not read back within {SETTLE_LIMIT_S:g} s. Cut the power if it moves."
    )


class Motion:
    def __init__(self, body: Body, client: Client, name: str) -> None:
        self.client, self.name = client, name
        self.over = anyio.Event()
        self._body = body
        self._scope = anyio.CancelScope()
        self._ended_by: str | None = None
        self._result: CallResult | None = None
        self._fraction, self._message = 0.0, ""
        self._reported = -1.0
        self._news = anyio.Event()

    def progress(self, fraction: float, message: str) -> None:
        # MCP requires progress to rise.
        self._fraction, self._message = max(self._fraction, min(fraction, 1.0)), message
        self._news.set()

    def end(self, why: str) -> None:
        if self._ended_by is None and not self.over.is_set():
            self._ended_by = why
            self._body.setup.interlock.motion_allowed = False
            self._body.halt()
            self._scope.cancel()

    async def wind_down(self) -> None:
        """Wait for a motion that has been ended to report, but not for ever."""
        with anyio.move_on_after(SETTLE_LIMIT_S + 1):
            await self.over.wait()

    async def replay(self) -> CallResult:
        """How this motion ended, for a client that lost the reply and sent the call again."""
        await self.over.wait()
        result = self._result or CallResult("stopped", self._cut_short())
        return replace(result, summary=f"This call had already run, and was not repeated. {result.summary}")

    def _cut_short(self) -> str:
        left = (
            f" at {self._fraction:.0%}, with {1 - self._fraction:.0%} left ({self._message})" if self._message else ""
        )
        return f"{self.name} was stopped{left}: {self._ended_by}."

    async def run(
        self,
        work: Callable[[], Awaitable[Outcome]],
        timeout_s: float,
        silent: Callable[[], bool],
        report: Report | None,
    ) -> CallResult:
        """Run `work` until it returns, is ended, runs out of time, or `silent` says that its client is gone."""
        async with anyio.create_task_group() as helpers:
            helpers.start_soon(self._watch, timeout_s, silent)
            if report:
                helpers.start_soon(self._report, report)
            try:
                with self._scope:
                    self._result = await attempt(work, on_error=self._body.halt)
            except BaseException:
                self.end("its client cancelled it or went away")
                raise
            helpers.cancel_scope.cancel()
        if self._result is None:
            # Shielded, so that the journal has the true cause even if the client leaves meanwhile.
            with anyio.CancelScope(shield=True):
                settled = await settle(self._body)
            return CallResult("stopped", f"{self._cut_short()} {settled.summary}")
        if report and self._message and self._fraction > self._reported:
            with anyio.move_on_after(_REPORT_EVERY_S):
                await report(self._fraction, self._message)
        return self._result

    async def _watch(self, timeout_s: float, silent: Callable[[], bool]) -> None:
        limit_s = time_limit_s(self.client, timeout_s)
        with anyio.move_on_after(limit_s):
            # Silence must be seen twice, so that heartbeats which queued while this process stalled are read first.
            suspected = False
            while not ((now_silent := silent()) and suspected):
                # The wall clock, because the monotonic one stands still while a computer sleeps.
                suspected, slept_at = now_silent, time.time()
                await anyio.sleep(_WATCH_EVERY_S)
                if time.time() - slept_at > STALL_LIMIT_S:
                    return self.end("the server was frozen or asleep")
            return self.end("its client's heartbeats ceased")
        return self.end(f"a call may run for {limit_s:g} s. Call again for the rest")

    async def _report(self, report: Report) -> None:
        while True:
            await self._news.wait()
            self._news = anyio.Event()
            if self._fraction > self._reported:
                self._reported = self._fraction
                await report(self._fraction, self._message)
                await anyio.sleep(_REPORT_EVERY_S)
