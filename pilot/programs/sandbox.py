"""A running program, for asyncio and trio. All its work is on a thread, so heartbeats and Ctrl-C never wait for it."""

import os
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from anyio import to_thread

from pilot.programs.functions import Function, stubs
from pilot.programs.messages import FunctionCall, ProgramExit

if TYPE_CHECKING:
    from pilot.programs.interpreter import Interpreter


class Sandbox:
    def __init__(
        self,
        code: str,
        functions: Mapping[str, Function],
        inputs: Mapping[str, Any] | None = None,
        *,
        type_check: bool = True,
    ) -> None:
        """The type check takes ten times as long as the rest of starting, so code that cannot move skips it."""
        self._type_check = type_check
        self._code, self._functions, self._inputs = code, functions, inputs or {}
        self._thread = ThreadPoolExecutor(1, "program")
        self._interpreter: Interpreter | None = None
        self._step: Future[FunctionCall | ProgramExit] | None = None

    async def advance(self, reply: object = None) -> FunctionCall | ProgramExit:
        """Run to the next call. The last call returns `reply`, or raises it if it is an exception."""
        interpreter = self._interpreter
        return await self._on_thread((lambda: interpreter.resume(reply)) if interpreter else self._start)

    def take_printed(self) -> str:
        if self._interpreter is None:
            return ""
        printed, self._interpreter.printed = self._interpreter.printed, ""
        return printed

    def close(self) -> None:
        """End the program wherever it is, so that none of its `except` or `finally` blocks runs. It never blocks."""
        if self._step and not self._step.done() and self._interpreter and self._interpreter.worker_pid:
            with suppress(OSError):
                os.kill(self._interpreter.worker_pid, signal.SIGTERM)
        # The executor refuses more work when it is already closed, or when Python is exiting.
        with suppress(RuntimeError):
            self._thread.submit(self._close)
        self._thread.shutdown(wait=False)

    async def _on_thread(self, work: Callable[[], FunctionCall | ProgramExit]) -> FunctionCall | ProgramExit:
        self._step = self._thread.submit(work)
        return await to_thread.run_sync(self._step.result, abandon_on_cancel=True)

    def _start(self) -> FunctionCall | ProgramExit:
        # Imported here, so that no run waits for it before its first model request.
        from pilot.programs.interpreter import Interpreter

        declared = stubs(self._functions.values(), self._inputs) if self._type_check else None
        self._interpreter = Interpreter(self._code, declared, self._functions, self._inputs)
        return self._interpreter.start()

    def _close(self) -> None:
        if self._interpreter:
            self._interpreter.close()
