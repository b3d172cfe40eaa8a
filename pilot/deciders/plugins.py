"""Deciders that run in this process: laya, and what other packages announce.

Each lives on a thread with an event loop of its own, so one that blocks, ignores cancellation or calls `exit` costs a
turn and never stalls the heartbeat.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from inspect import isawaitable
from threading import Thread
from typing import Any, TypeVar

import anyio
from anyio.from_thread import start_blocking_portal

from pilot.common.environment import setting
from pilot.deciders.catalogue import CATALOGUE, DeciderEntry
from pilot.deciders.interface import DeciderError, DeciderReply, DeciderState, Questions
from pilot.deciders.replies import parse_reply
from quackd_mcp.common.errors import QuackdError

T = TypeVar("T")

GROUP = "quackd.decision_llms"


def installed() -> dict[str, DeciderEntry]:
    """The plugins, none of them imported. A built-in name wins over a plugin that took it."""
    from importlib.metadata import entry_points

    found = {point.name.lower(): point.module for point in entry_points(group=GROUP)}
    return {
        name: DeciderEntry(name, kind="module", module=found[name]) for name in sorted(found) if name not in CATALOGUE
    }


def described(entry: DeciderEntry) -> DeciderEntry:
    """`entry`, with what its module says of itself. This imports it."""
    said = vars(import_module(str(entry.module)))
    given: dict[str, Any] = {
        name: str(said[name.upper()])
        for name in ("summary", "install", "model", "url", "key_env")
        if said.get(name.upper())
    }
    return replace(entry, needs_key="key_env" in given, **given)


def key_variable(entry: DeciderEntry) -> str:
    """The variable that holds its key, or "". This imports a plugin; one that fails is reported when it is loaded."""
    with suppress(Exception, SystemExit):
        entry = described(entry) if entry.kind == "module" else entry
    return entry.key_env or ""


def cause(error: BaseException) -> str:
    return str(error) if isinstance(error, QuackdError) else f"{type(error).__name__}: {error}".removesuffix(": ")


class Plugin:
    def __init__(self, entry: DeciderEntry, timeout_s: float) -> None:
        self._entry, self._timeout_s = entry, timeout_s
        self._exits = ExitStack()
        self._portal = self._exits.enter_context(start_blocking_portal())
        self._decider: Any = None

    async def load(self, url: str | None, model: str | None) -> tuple[str | None, str | None]:
        """Import and build it, and return the address and the model that it answers as."""

        async def build() -> tuple[str | None, str | None]:
            spec = described(self._entry)
            if spec.key_env and not setting(spec.key_env):
                raise DeciderError(f"{spec.key_env} is not set")
            made = import_module(str(spec.module)).make(spec, url=url or spec.url, model=model or spec.model)
            self._decider = made
            return (str(made.url) if made.url else None), (str(made.model) if made.model else None)

        return await self._apart(build, self._entry.load_s)

    async def ask(self, state: DeciderState, questions: Questions) -> DeciderReply:
        async def decide() -> DeciderReply:
            # Copies, so that it cannot change the options that its answer is checked against.
            raw = self._decider.decide(deepcopy(state), deepcopy(questions))
            return parse_reply(await raw if isawaitable(raw) else raw, questions)

        return await self._apart(decide, self._timeout_s)

    async def aclose(self) -> None:
        closing = Thread(target=self._exits.close, daemon=True)
        closing.start()
        # One that never loaded may be in the middle of a download.
        await anyio.to_thread.run_sync(closing.join, 0 if self._decider is None else self._entry.close_s)

    async def _apart(self, work: Callable[[], Awaitable[T]], limit_s: float) -> T:
        deadline = time.monotonic() + limit_s

        async def guarded() -> T | Exception:
            with anyio.move_on_after(deadline - time.monotonic()) as scope:
                try:
                    # Its time may have gone while earlier work blocked the loop.
                    await anyio.lowlevel.checkpoint()
                    return await work()
                except BaseException as error:
                    if not scope.cancel_called:
                        return DeciderError(cause(error))
            return TimeoutError()

        with anyio.fail_after(limit_s):
            outcome = await anyio.to_thread.run_sync(self._portal.call, guarded, abandon_on_cancel=True)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
