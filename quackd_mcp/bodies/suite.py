"""The promises of the `Body` seam, as tests that any body can inherit. pytest collects them; no plugin is needed.

class TestTurntable(BodySuite):
    spec = "turntable:mock"
    move = ("turn", {"degrees": 90})
"""

import json
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

import anyio

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Body, Outcome, Setup
from quackd_mcp.common.schema import Args
from quackd_mcp.contract.results import State
from quackd_mcp.contract.verbs import ALIASES, TASK_TOOL_NAMES, VerbClass

_RESERVED = {"stop", "report_state", *TASK_TOOL_NAMES, *ALIASES}
_JPEG = b"\xff\xd8"


class _Caller:
    policy_s, limit_s = 0.0, float("inf")
    plan: Any = None

    def __init__(self) -> None:
        self.under_way = anyio.Event()

    def progress(self, fraction: float, message: str) -> None:
        if fraction > 0:
            self.under_way.set()

    async def nested(self, verb: str, arguments: Mapping[str, Any]) -> Outcome:
        raise AssertionError("give the suite a `move` that nests no other verb")


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, int | float):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _numbers(inner)


def _on_a_body(test: Callable[["BodySuite", Body], Awaitable[None]]) -> Callable[["BodySuite"], None]:
    """Run an async test on a new body, which lives as it would in a server."""

    async def serve(suite: "BodySuite") -> None:
        body = suite.make()
        assert suite.hardware_is_safe or not body.hardware, (
            "the suite moves the robot; set hardware_is_safe to allow it"
        )
        failure = None
        body.setup.interlock.motion_allowed = True
        async with anyio.create_task_group() as group:
            group.start_soon(body.run)
            try:
                with anyio.fail_after(60):
                    await test(suite, body)
            except Exception as error:
                # Raised outside the group, which would wrap it.
                failure = error
            finally:
                body.halt()
                await body.close()
                group.cancel_scope.cancel()
        if failure:
            raise failure

    def run(suite: "BodySuite") -> None:
        anyio.run(serve, suite)

    return run


class BodySuite:
    spec: str
    move: tuple[str, Mapping[str, Any]]
    """A verb and its arguments. From the start it must succeed, last about a second and change the reading."""
    noise = 0.01
    """How much a number in the reading may change while the robot is still."""
    hardware_is_safe = False

    def make(self) -> Body:
        """Override this to give options, or to test a body that is not installed."""
        return make_body(Setup(self.spec, "suite"))

    async def _run_move(self, body: Body, caller: _Caller) -> Outcome:
        verb = {verb.name: verb for verb in body.verbs}[self.move[0]]
        args = verb.args.model_validate(self.move[1])
        objection = verb.check and verb.check(args, await body.read())
        assert not objection, f"{verb.name} was refused: {objection}"
        caller.plan = await verb.plan(args) if verb.plan else None
        return await verb.run(args, caller)

    async def _changes(self, body: Body, during: Callable[[], Awaitable[object]]) -> bool:
        before = list(_numbers((await body.read()).values))
        await during()
        after = list(_numbers((await body.read()).values))
        return len(before) != len(after) or any(abs(a - b) > self.noise for a, b in zip(before, after, strict=True))

    def test_its_verbs_can_be_published(self) -> None:
        body = self.make()
        names = [verb.name for verb in body.verbs]
        assert 0 < len(body.guide) < 700, "the guide must have from 1 to 699 characters"
        assert len(set(names)) == len(names), "two verbs share a name"
        assert not _RESERVED & set(names), f"the server owns the names {sorted(_RESERVED & set(names))}"
        assert body.has_camera == ("observe" in names), "has_camera and an observe verb go together"
        for verb in body.verbs:
            assert re.fullmatch("[a-z0-9][a-z0-9_-]{0,63}", verb.name), f"no task file could allow '{verb.name}'"
            assert verb.description, f"{verb.name} has no description"
            assert verb.kind is not VerbClass.BRAKE, f"{verb.name} would skip the gates; only stop is a brake"
            assert issubclass(verb.args, Args), f"{verb.name}'s arguments must extend Args, which is strict"
            json.dumps(verb.args.model_json_schema(), allow_nan=False)

    @_on_a_body
    async def test_reading_gives_plain_json_and_moves_nothing(self, body: Body) -> None:
        reading = await body.read()
        assert reading.fault is None, reading.fault
        assert reading.summary and "\n" not in reading.summary, "the summary must be one line"
        assert not (taken := State.model_fields.keys() & reading.values), f"the server owns the fields {sorted(taken)}"
        json.dumps(dict(reading.values), allow_nan=False)
        assert not await self._changes(body, lambda: anyio.sleep(0.05)), "it moves with nothing asked of it"

    @_on_a_body
    async def test_halt_is_safe_at_any_time_and_never_blocks(self, body: Body) -> None:
        body.halt()
        await body.read()
        began = time.monotonic()
        for _ in range(10):
            body.halt()
        assert time.monotonic() - began < 0.5, "halt blocks"
        assert (settled := await body.settle()).ok, settled.summary

    @_on_a_body
    async def test_a_move_that_succeeds_shows_in_the_reading(self, body: Body) -> None:
        async def move() -> None:
            assert (outcome := await self._run_move(body, _Caller())).ok, outcome.summary

        began = body.now()
        assert await self._changes(body, move), "the move succeeded, but the reading did not change"
        assert body.now() > began, "the robot's clock did not advance, so no budget of minutes would bind"

    @_on_a_body
    async def test_a_halt_in_mid_move_leaves_it_still_and_fit_to_move(self, body: Body) -> None:
        await body.read()
        async with anyio.create_task_group() as group:
            group.start_soon(self._run_move, body, caller := _Caller())
            with anyio.move_on_after(0.3):
                await caller.under_way.wait()
            body.halt()
            group.cancel_scope.cancel()
        assert (settled := await body.settle()).ok, settled.summary
        assert not await self._changes(body, lambda: anyio.sleep(0.15)), "it still moves after a halt"
        assert (again := await self._run_move(body, _Caller())).ok, again.summary

    @_on_a_body
    async def test_its_pictures_are_jpegs_and_it_can_be_closed_twice(self, body: Body) -> None:
        await body.read()
        if body.has_camera:
            assert (await body.picture()).jpeg.startswith(_JPEG), "the picture is no JPEG"
        assert (await body.drawing() or _JPEG).startswith(_JPEG), "the drawing is no JPEG"
        body.halt()
        await body.close()
