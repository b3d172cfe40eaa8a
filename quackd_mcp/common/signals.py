"""Handling Ctrl-C, SIGTERM and a closed terminal, so that the robot is stopped before the process ends."""

import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskStatus

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


async def on_signal(
    react: Callable[[int], Awaitable[None]],
    *,
    server: bool = False,
    task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
) -> None:
    """Run as a task: wait for the first signal, then call `react` with its number.

    A second signal acts as it did before, and one that was being ignored stays ignored. A `server` differs: no second
    signal cuts `react` short, and only SIGHUP stays ignored, as nohup asks.
    """
    handlers = {each: signal.getsignal(each) for each in _SIGNALS}
    caught = [each for each in _SIGNALS if handlers[each] != signal.SIG_IGN or (server and each.name != "SIGHUP")]

    def restore(*_: object) -> None:
        for each in caught:
            signal.signal(each, handlers[each])

    # A wake-up socket takes the place of anyio's signal receiver, which Windows lacks.
    receiver, sender = socket.socketpair()
    with receiver, sender:
        sender.setblocking(False)
        wakeup_fd = signal.set_wakeup_fd(sender.fileno())
        for each in caught:
            signal.signal(each, (lambda *_: None) if server else restore)
        try:
            task_status.started()
            number = 0
            while number not in caught:
                await anyio.wait_readable(receiver)
                number = receiver.recv(1)[0]
            await react(number)
        finally:
            signal.set_wakeup_fd(wakeup_fd)
            restore()


async def exit_on_signal(clean_up: Callable[[], Awaitable[None]]) -> None:
    """Run as a server's task. The exit is forced, because the thread that reads stdin cannot be cancelled."""

    async def leave(number: int) -> None:
        try:
            with anyio.CancelScope(shield=True):
                await clean_up()
            sys.stderr.flush()
        finally:
            os._exit(128 + number)

    await on_signal(leave, server=True)
