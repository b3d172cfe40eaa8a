"""Deciders that run in this process: laya, and the plugins that other packages install.

Each runs on a thread with its own event loop. So one that blocks, ignores cancellation or calls `exit` only loses its
turn, and never stalls the heartbeat.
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
from pilot.deciders.interface import DeciderError, DeciderReply, DeciderState, Questions, to_wire
from pilot.deciders.replies import parse_reply
from quackd_mcp.common.errors import QuackdError

T = TypeVar("T")

GROUP = "quackd.decision_llms"


def installed_plugins() -> dict[str, DeciderEntry]:
    """List the plugins without importing them. A plugin that has a built-in name is ignored."""
    from importlib.metadata import entry_points

    modules = sorted({point.name.lower(): point.module for point in entry_points(group=GROUP)}.items())
    return {name: DeciderEntry(name, kind="module", module=module) for name, module in modules if name not in CATALOGUE}


def with_module_settings(entry: DeciderEntry) -> DeciderEntry:
    """Import a plugin, and return its entry with the optional constants of its module filled in."""
    attributes = vars(import_module(str(entry.module)))
    given: dict[str, Any] = {
        name: str(attributes[name.upper()])
        for name in ("summary", "install", "model", "url", "key_env")
        if attributes.get(name.upper())
    }
    return replace(entry, needs_key="key_env" in given, **given)


def key_variable(entry: DeciderEntry) -> str:
    """The name of the key variable, or "". A plugin that fails to import is reported later, when it is loaded."""
    with suppress(Exception, SystemExit):
        entry = with_module_settings(entry) if entry.kind == "module" else entry
    return entry.key_env or ""


def error_cause(error: BaseException) -> str:
    return str(error) if isinstance(error, QuackdError) else f"{type(error).__name__}: {error}".removesuffix(": ")


class Plugin:
    def __init__(self, entry: DeciderEntry, timeout_s: float) -> None:
        self._entry, self._timeout_s = entry, timeout_s
        self._exits = ExitStack()
        self._portal = self._exits.enter_context(start_blocking_portal())
        self._decider: Any = None

    async def load(self, url: str | None, model: str | None) -> tuple[str | None, str | None]:
        """Import and build the plugin, and return the address and the model that it reports."""

        async def build() -> tuple[str | None, str | None]:
            spec = with_module_settings(self._entry)
            if spec.key_env and not setting(spec.key_env):
                raise DeciderError(f"{spec.key_env} is not set")
            make = import_module(str(spec.module)).make
            self._decider = decider = make(spec, url=url or spec.url, model=model or spec.model)
            return (str(decider.url) if decider.url else None), (str(decider.model) if decider.model else None)

        return await self._run_on_thread(build, self._entry.load_s)

    async def ask(self, state: DeciderState, questions: Questions) -> DeciderReply:
        async def decide() -> DeciderReply:
            # The plugin gets copies, so that it cannot change the labels that its answer is checked against.
            raw = self._decider.decide(deepcopy(state), deepcopy(to_wire(questions)))
            return parse_reply(await raw if isawaitable(raw) else raw, questions)

        return await self._run_on_thread(decide, self._timeout_s)

    async def aclose(self) -> None:
        closing = Thread(target=self._exits.close, daemon=True)
        closing.start()
        # A plugin that has not loaded may be in the middle of a download, so it is not waited for.
        await anyio.to_thread.run_sync(closing.join, 0 if self._decider is None else self._entry.close_s)

    async def _run_on_thread(self, work: Callable[[], Awaitable[T]], limit_s: float) -> T:
        deadline = time.monotonic() + limit_s

        async def guarded() -> T | Exception:
            with anyio.move_on_after(deadline - time.monotonic()) as scope:
                try:
                    # The time limit may have passed while earlier work blocked the loop.
                    await anyio.lowlevel.checkpoint()
                    return await work()
                except BaseException as error:
                    if not scope.cancel_called:
                        return DeciderError(error_cause(error))
            return TimeoutError()

        with anyio.fail_after(limit_s):
            outcome = await anyio.to_thread.run_sync(self._portal.call, guarded, abandon_on_cancel=True)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
