"""A model behind an HTTP API.

Its libraries run on a thread with an event loop of its own. They import and build for seconds, some of it at the first
request, and none of that may hold up a heartbeat.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from anyio import from_thread, to_thread

from pilot.common.price import Price
from pilot.models.apis.interface import Api
from pilot.models.catalogue import ModelChoice
from pilot.models.conversation import Conversation
from pilot.models.interface import Chat, ChatSetup, ModelReply, Observation
from pilot.models.prices import price_of


class ApiModel:
    def __init__(self, choice: ModelChoice, price: Price | None = None) -> None:
        self.provider, self.name, self.price = choice.provider.name, choice.model, price
        self._choice = choice

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with (
            from_thread.start_blocking_portal() as self._portal,
            self._portal.wrap_async_context_manager(AsyncExitStack()) as closing,
        ):
            self._loaded = self._portal.start_task_soon(self._load, closing)
            yield

    async def ready(self) -> None:
        await to_thread.run_sync(self._loaded.result, abandon_on_cancel=True)

    def chat(self, setup: ChatSetup) -> Chat:
        return _Chat(self._portal, Conversation(self._loaded.result()(setup), self._choice, setup))

    def _load(self, closing: AsyncExitStack) -> Callable[[ChatSetup], Api]:
        api_for = load_api(self._choice, closing)
        self.price = self.price or price_of(self._choice)
        return api_for


def load_api(choice: ModelChoice, closing: AsyncExitStack) -> Callable[[ChatSetup], Api]:
    """Do the slow imports for this provider, and for no other."""
    if choice.provider.priced_as:
        from pilot.models.apis.vendors import VendorApi, vendor_model

        return partial(VendorApi, vendor_model(choice), choice)
    from pilot.models.apis import chat_completions, http, ollama

    assert choice.url
    is_ollama = choice.provider.name == "ollama"
    client = http.JsonClient(ollama.api_root(choice.url) if is_ollama else choice.url, choice.key)
    closing.push_async_callback(client.close)
    return partial(ollama.OllamaApi if is_ollama else chat_completions.ChatCompletionsApi, client, choice)


class _Chat:
    def __init__(self, portal: from_thread.BlockingPortal, conversation: Conversation) -> None:
        self._portal, self._conversation = portal, conversation

    async def ask(self, observation: Observation) -> ModelReply:
        future = self._portal.start_task_soon(self._conversation.ask, observation)
        try:
            return await to_thread.run_sync(future.result, abandon_on_cancel=True)
        finally:
            future.cancel()
