"""A model behind an HTTP API.

Its libraries run on a thread with an event loop of its own. They import and build for seconds, some of it at the first
request, and none of that may hold up a heartbeat.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from anyio import from_thread, to_thread

from pilot.common.price import Price
from pilot.models.catalogue import ModelChoice
from pilot.models.interface import Chat, ChatSetup, ModelReply, Observation
from pilot.models.prices import price_of

if TYPE_CHECKING:
    from pilot.models.conversation import Conversation


class ApiModel:
    def __init__(self, choice: ModelChoice, price: Price | None = None) -> None:
        self.provider, self.name, self.price = choice.provider.name, choice.model, price
        self._choice = choice

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with from_thread.start_blocking_portal() as self._portal:
            self._loaded = self._portal.start_task_soon(self._load)
            yield

    async def ready(self) -> None:
        await to_thread.run_sync(self._loaded.result, abandon_on_cancel=True)

    def chat(self, setup: ChatSetup) -> Chat:
        return _Chat(self._portal, self._loaded.result()(setup))

    def _load(self) -> Callable[[ChatSetup], "Conversation"]:
        from pilot.models.conversation import Conversation
        from pilot.models.providers import build

        model = build(self._choice)
        self.price = self.price or price_of(self._choice)
        return lambda setup: Conversation(model, self._choice, setup)


class _Chat:
    def __init__(self, portal: from_thread.BlockingPortal, conversation: "Conversation") -> None:
        self._portal, self._conversation = portal, conversation

    async def ask(self, observation: Observation) -> ModelReply:
        future = self._portal.start_task_soon(self._conversation.ask, observation)
        try:
            return await to_thread.run_sync(future.result, abandon_on_cancel=True)
        finally:
            future.cancel()
