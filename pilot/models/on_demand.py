"""Models for a run that starts from a program or a routine, and may never need one."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

import anyio
from anyio.abc import TaskStatus

from pilot.common.price import Price
from pilot.models.interface import Chat, ChatSetup, Model
from quackd_mcp.common.errors import QuackdError

NO_MODEL = "none"


class NoModel:
    provider = name = NO_MODEL
    price: Price | None = None

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def ready(self) -> None:
        raise QuackdError("no model was named")

    def chat(self, setup: ChatSetup) -> Chat:
        raise QuackdError("no model was named")


class OnDemandModel:
    """Loads nothing until `ready` is first called. Loading beside a motion could delay its heartbeats."""

    def __init__(self, model: Model) -> None:
        self._model, self._started = model, False
        self.provider, self.name, self.price = model.provider, model.name, model.price

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as self._background:
            yield
            self._background.cancel_scope.cancel()

    async def ready(self) -> None:
        if not self._started:
            self._started = True
            await self._background.start(self._hold)
        await self._model.ready()
        self.price = self._model.price

    def chat(self, setup: ChatSetup) -> Chat:
        return self._model.chat(setup)

    async def _hold(self, task_status: TaskStatus[None]) -> None:
        async with self._model.running():
            task_status.started()
            await anyio.sleep_forever()
