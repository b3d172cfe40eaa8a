"""Several requests that make up one decision, and share one timeout."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import anyio

from pilot.deciders.decider import Decider, DeciderResult
from pilot.deciders.interface import Answers, DeciderState, Questions

T = TypeVar("T")

_JOBS = 4
# The first requests must reach the decider's own timeout before the group's, since only that counts as its failure.
_GRACE_S = 0.05


async def for_each(items: Iterable[T], jobs: int, work: Callable[[int, T], Awaitable[None]]) -> None:
    """Call `work` with each index and item, starting them in order and running at most `jobs` at a time."""
    waiting = enumerate(items)

    async def worker() -> None:
        for index, item in waiting:
            await work(index, item)

    async with anyio.create_task_group() as workers:
        for _ in range(jobs):
            workers.start_soon(worker)


class RequestGroup:
    def __init__(self, decider: Decider, *, ignore_cooldown: bool = False) -> None:
        self.decider = decider
        self.error: str | None = None
        """Why the first request that failed has no answers."""
        self._skipped = decider.cooling_down and not ignore_cooldown
        self._started = self._ended = anyio.current_time()
        self._results: list[DeciderResult] = []

    async def ask(self, state: DeciderState, questions: Questions) -> Answers | None:
        """The answers if they may be acted on. Otherwise None, and `error` gives the reason."""
        decider, started = self.decider, anyio.current_time()
        deadline = self._started + decider.timeout_s
        if self._skipped or started >= deadline:
            skipped = f"{decider.entry.name} keeps failing, and is not being asked for now"
            result = DeciderResult(None, skipped if self._skipped else decider.timeout_text, sent=False)
        else:
            with anyio.move_on_at(deadline + _GRACE_S) as scope:
                result = await decider.ask(state, questions)
            self._ended = anyio.current_time()
            if scope.cancelled_caught:
                result = decider.priced(state, questions, self._ended - started, None, decider.timeout_text)
        self._results.append(result)
        self.error = self.error or (result.reply and result.reply.doubt) or result.fault()
        return result.answers

    async def ask_each(self, requests: Sequence[tuple[DeciderState, Questions]]) -> list[Answers | None]:
        """Send a few requests at a time, in order, so that it is the last ones that miss the timeout."""
        answers: list[Answers | None] = [None] * len(requests)

        async def ask(index: int, request: tuple[DeciderState, Questions]) -> None:
            answers[index] = await self.ask(*request)

        await for_each(requests, 1 if self.decider.entry.one_at_a_time else _JOBS, ask)
        return answers

    def row(self) -> dict[str, Any]:
        return {
            "asked": sum(result.sent for result in self._results),
            "latency_s": round(self._ended - self._started, 6),
            "cost_usd": sum(result.cost_usd for result in self._results),
            **({"error": self.error} if self.error else {}),
        }
