"""One program in a pydantic-monty worker process. Every method blocks, so `Sandbox` calls them on a thread."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from typing import Any

import pydantic_monty as monty

from pilot.programs import messages
from pilot.programs.functions import declared_keys
from pilot.programs.messages import FunctionCall, ProgramExit
from quackd_mcp.common.errors import QuackdError, near_miss
from quackd_mcp.common.text import clip
from quackd_mcp.contract.verify import LOCATE, LOCATING_FUNCTIONS

_LIMITS = monty.ResourceLimits(
    max_feed_duration_secs=messages.MAX_COMPUTE_S,
    max_memory=messages.MAX_MEMORY_BYTES,
    max_recursion_depth=messages.MAX_DEPTH,
    max_suspensions=messages.MAX_CALLS,
)
_PROGRAM_FILE = "<python-input-1>"
"""Monty's name for a session's second piece of code. The prelude is the first."""

# Monty cannot leave the sandbox from inside a builtin, as in min(names, key=position). These do that in Python.
_PRELUDE = """
import math
_min, _max, _sorted = min, max, sorted
def _best(builtin, args, key, options):
    items = list(args[0] if len(args) == 1 else args)
    if key is None or not items:
        return builtin(items, **options)
    keys = [key(item) for item in items]
    return items[builtin(range(len(items)), key=lambda at: keys[at])]
def min(*args, key=None, **options):
    return _best(_min, args, key, options)
def max(*args, key=None, **options):
    return _best(_max, args, key, options)
def sorted(iterable, key=None, reverse=False):
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    return [items[at] for at in _sorted(range(len(items)), key=lambda at: keys[at], reverse=reverse)]
def map(function, *iterables):
    return iter([function(*args) for args in zip(*iterables)])
def filter(function, iterable):
    return iter([item for item in iterable if (item if function is None else function(item))])
"""
_CLOCK_FUNCTIONS = {"time.sleep": "wait", "time.time": "now"}

# The type checker also objects to code that would run well. Only these findings, by rule and message, are sure to fail.
_CERTAIN = {
    "invalid-syntax": "",
    "import-not-found": "",
    "unresolved-reference": "",
    "unknown-argument": "",
    "missing-argument": "",
    "too-many-positional-arguments": "",
    "parameter-already-assigned": "",
    "invalid-await": r"^`(Result|Position)`",
    "call-non-callable": r"^Object of type `(Result|Position|float|list\[.*|dict\[.*)` is not callable",
    "invalid-key": r"^Unknown key|type `Literal\[\d",
    "invalid-argument-type": r"^(Argument to function `(?P<function>\w+)`|Invalid argument to).* `Literal\[[^]]*]`$",
    "unresolved-attribute": r"^Module |^Object of type `(Result|Position|dict\[str, Any])` has no",
}
_MAX_FINDINGS = 5
_EXPLANATIONS = {
    "feed time limit exceeded": f"it computed past the limit of {messages.MAX_COMPUTE_S:g} s, as an endless loop does",
    "memory limit exceeded": f"it needs more than the limit of {messages.MAX_MEMORY_BYTES >> 20} MiB of memory",
    "maximum recursion depth": f"its calls nest deeper than the limit of {messages.MAX_DEPTH}",
    "suspension limit": f"it made more than the limit of {messages.MAX_CALLS:,} calls, as an endless loop does",
    "cannot suspend": "the robot cannot be called from inside list.sort or a library; use sorted() or a loop",
    "Permission denied": "a program has no files",
}


class Interpreter:
    def __init__(self, code: str, stubs: str | None, functions: Collection[str], inputs: Mapping[str, Any]) -> None:
        """With no `stubs`, the code is not type-checked."""
        self._code, self._stubs, self._functions, self._inputs = code, stubs, functions, dict(inputs)
        self._stack = ExitStack()
        self._waiting: monty.FunctionSnapshot | None = None
        self._line: int | None = None
        self._room = messages.MAX_PRINTED_CHARS
        self.printed = ""
        """What has been printed since the caller last cleared it."""
        self.worker_pid: int | None = None

    def start(self) -> FunctionCall | ProgramExit:
        return self._run(self._open)

    def resume(self, reply: object) -> FunctionCall | ProgramExit:
        """Return `reply` from the call that is waiting, or raise it there if it is an exception."""
        waiting = self._waiting
        assert waiting, "no call is waiting"
        if isinstance(reply, Exception):
            return self._run(lambda: waiting.resume({"exception": reply}))
        return self._run(lambda: waiting.resume({"return_value": reply}))

    def close(self) -> None:
        self._stack.close()

    def _open(self) -> monty.SyncSnapshot:
        try:
            pool = self._stack.enter_context(monty.Monty(min_processes=0, max_processes=1))
        except FileNotFoundError as error:
            raise QuackdError(f"programs cannot run: {error}") from None
        session = pool.checkout(
            limits=_LIMITS,
            type_check=self._stubs is not None,
            type_check_stubs=self._stubs,
            type_check_format="json",
            os_policy={"sleep": "call_host", "datetime": "call_host"},
        )
        self._session = self._stack.enter_context(session)
        self._session.feed_run(_PRELUDE, skip_type_check=True)
        self.worker_pid = self._session.worker_pid
        return self._feed(type_check=True)

    def _feed(self, type_check: bool) -> monty.SyncSnapshot:
        return self._session.feed_start(
            self._code, inputs=self._inputs, print_callback=self._print, skip_type_check=not type_check
        )

    def _run(self, step: Callable[[], monty.SyncSnapshot]) -> FunctionCall | ProgramExit:
        try:
            return self._until_call(step())
        except monty.MontyTypingError as error:
            return self._refusal(json.loads(error.display())) or self._run(lambda: self._feed(type_check=False))
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            lines = [frame.line for frame in error.traceback() if frame.filename == _PROGRAM_FILE]
            said = error.display("type-msg")
            why = next((why for words, why in _EXPLANATIONS.items() if words in said), said)
            return ProgramExit(clip(why, 600), lines[-1] if lines else None)
        except monty.MontyError as error:
            return ProgramExit(f"the sandbox ended: {clip(str(error), 300)}")

    def _until_call(self, snapshot: monty.SyncSnapshot) -> FunctionCall | ProgramExit:
        while not isinstance(snapshot, monty.MontyComplete):
            if isinstance(snapshot, monty.FutureSnapshot):
                return ProgramExit("a program has nothing to await", self._line)
            if isinstance(snapshot, monty.NameLookupSnapshot):
                name = snapshot.variable_name
                snapshot = snapshot.resume(value=_named(name)) if name in self._functions else snapshot.resume()
                continue
            try:
                if call := self._call(snapshot):
                    self._waiting = snapshot
                    return call
            except (NameError, TypeError) as error:
                snapshot = snapshot.resume({"exception": error})
            else:
                snapshot = snapshot.resume_not_handled()
        value = snapshot.output
        return ProgramExit(value=value if isinstance(value, bool) else None)

    def _call(self, snapshot: monty.FunctionSnapshot) -> FunctionCall | None:
        """None for a call to the operating system, which is never served."""
        name, args, position, text = str(snapshot.function_name), snapshot.args, snapshot.position, ""
        if snapshot.is_os_function:
            name = _CLOCK_FUNCTIONS.get(name, "")
            args = () if name == "now" else args
            if name not in self._functions:
                return None
        if name not in self._functions:
            raise NameError(f"name '{name}' is not defined")
        if position.filename == _PROGRAM_FILE:
            code = self._code.encode()
            self._line, text = code.count(b"\n", 0, position.start) + 1, code[position.start : position.end].decode()
        plain_args, plain_kwargs = _plain(name, [args, snapshot.kwargs])
        return FunctionCall(name, plain_args, plain_kwargs, self._line or 1, text)

    def _refusal(self, findings: list[dict[str, Any]]) -> ProgramExit | None:
        # After a syntax error, the other findings are mostly its echoes.
        findings = [each for each in findings if each["code"] == "invalid-syntax"][:1] or findings
        certain = [(each["location"]["row"], self._worded(each)) for each in findings if self._is_certain(each)]
        if not certain:
            return None
        (line, first), *others = certain[:_MAX_FINDINGS]
        said = [first, *(f"line {at}: {text}" for at, text in others)]
        if unknown := [each["message"].split("`")[1] for each in findings if each["code"] == "unresolved-reference"]:
            said.append(
                f"{unknown[0]} needs the verb {LOCATE}, which the task does not allow or the robot lacks"
                if unknown[0] in LOCATING_FUNCTIONS
                else f"for a function, {near_miss(unknown[0], self._functions)}"
            )
        return ProgramExit("; ".join(said), line, started=False)

    def _is_certain(self, finding: Mapping[str, Any]) -> bool:
        found = finding["code"] in _CERTAIN and re.search(_CERTAIN[finding["code"]], finding["message"])
        return bool(found and found.groupdict().get("function") in (None, *self._functions))

    def _worded(self, finding: Mapping[str, Any]) -> str:
        said = clip(finding["message"], 300)
        if self._stubs and (found := re.match(r'Unknown key "(.*?)" for TypedDict `(Keys\d+)`', said)):
            return f'Unknown key "{found[1]}"; {near_miss(found[1], declared_keys(self._stubs, found[2]))}'
        return re.sub(r" (for|on) TypedDict `Keys\d+`", "", said)

    def _print(self, stream: str, text: str) -> None:
        self.printed += text[: self._room]
        self._room = max(0, self._room - len(text))


def _named(name: str) -> Callable[[], None]:
    """Stands for a function that is passed as a value. Monty reports a call to it by this name, and never runs it."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _plain(name: str, value: object) -> Any:
    """`value` as JSON data. It is measured piece by piece, since a small list that holds itself twice can be vast."""
    text = ""
    try:
        for piece in json.JSONEncoder(ensure_ascii=False, default=_listed).iterencode(value):
            text += piece
            if len(text) > messages.MAX_ARGUMENT_CHARS:
                raise ValueError(f"they are longer than the limit of {messages.MAX_ARGUMENT_CHARS:,} characters")
        return json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"{name} cannot take these arguments: {error}") from None


def _listed(value: object) -> list[Any]:
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError("give only numbers, text, lists and dicts")
