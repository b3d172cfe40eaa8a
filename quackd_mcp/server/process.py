"""A server's life: the transport, the operator's channel and the body side by side, then a safe exit."""

import logging
from functools import partial
from threading import Thread

import anyio

from quackd_mcp.common.listen import Listener
from quackd_mcp.common.signals import exit_on_signal
from quackd_mcp.common.stdio import serve_stdio
from quackd_mcp.console.channel import OperatorChannel
from quackd_mcp.console.client import running_servers
from quackd_mcp.executor import journal, operator
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.results import explained
from quackd_mcp.executor.server_state import ServerState
from quackd_mcp.server.app import mcp_server

log = logging.getLogger(__name__)

# A client that has not listed tools by now is not waiting for them.
_UNUSED_S = 0.5
# Lets the tool list reach the wire before imports compete with it.
_HEAD_START_S = 0.01
_MAINTENANCE_EVERY_S = 0.5


class ServerProcess:
    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._executor = Executor(server)
        self._channel = OperatorChannel(self._executor)
        self._channel.publish()

    async def serve(self, listener: Listener | None, per_second: float) -> None:
        """Serve HTTP on `listener`, or else stdio."""
        used = anyio.Event()
        self._exit_scope, self._exit_lock = anyio.CancelScope(), anyio.Lock()
        mcp = mcp_server(self._executor, used.set)
        async with anyio.create_task_group() as group:
            group.start_soon(exit_on_signal, self._interrupted)
            group.start_soon(self._start_body_and_channel, used)
            asked = False
            try:
                if listener:
                    from quackd_mcp.server.http import AuthMiddleware

                    await AuthMiddleware(mcp, self._server, per_second).serve(listener)
                else:
                    await serve_stdio(mcp, partial(self._server.journal.turn_away, "stdio"))
                    asked = True
            finally:
                with anyio.CancelScope(shield=True), self._exit_scope:
                    await self._exit(asked)
            group.cancel_scope.cancel()

    async def _start_body_and_channel(self, used: anyio.Event) -> None:
        with anyio.move_on_after(_UNUSED_S):
            await used.wait()
        await anyio.sleep(_HEAD_START_S)
        async with anyio.create_task_group() as group:
            group.start_soon(self._channel.serve)
            group.start_soon(self._maintain)
            try:
                await self._server.body.run()
            except Exception as error:
                # The server stays up, so that clients and the operator can still read why.
                self._server.close(f"a fault in the robot's driver ({explained(error)})", "the robot's driver failed")

    async def _maintain(self) -> None:
        await anyio.sleep(_MAINTENANCE_EVERY_S)
        Thread(target=_tidy_home, daemon=True).start()
        while True:
            self._server.journal.tally()
            self._server.latches.save()
            await anyio.to_thread.run_sync(self._channel.stay_listed, abandon_on_cancel=True)
            await anyio.sleep(_MAINTENANCE_EVERY_S)

    async def _interrupted(self) -> None:
        """A signal cuts short an orderly exit too, so that an arm which is parking holds where it is."""
        self._exit_scope.cancel()
        await self._exit(asked=False)

    async def _exit(self, asked: bool) -> None:
        async with self._exit_lock:
            if said := await operator.shut_down(self._server, asked):
                log.warning("%s", said)
            self._channel.withdraw()


def _tidy_home() -> None:
    # Asking after the other servers unlists those that were killed.
    running_servers(on_silence=log.debug)
    journal.warn_if_large()
