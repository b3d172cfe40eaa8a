import anyio
import anyio.lowlevel

from pilot.client.robot import connect
from pilot.common.calls import ToolCall
from pilot.records.events import Events
from pilot.runtime.sources import CallSource, Plan
from pilot.runtime.turns import TurnRunner
from tests.support.chat import ASSESS
from tests.support.commands import on_asyncio
from tests.support.runs import ChangingBody, InMemory, go

NO_RULES = (lambda *_: None, lambda *_: anyio.lowlevel.checkpoint())


class Retrying(CallSource):
    """Chooses each call from the last result, and lets no failure end it."""

    def __init__(self):
        super().__init__()
        self.upcoming = ToolCall(*ASSESS)

    async def next_call(self, state, step):
        return self.upcoming

    def receive(self, finished):
        self.upcoming = ToolCall(*go(len(self.finished), "badly" if finished.result.ok else "well"))


async def test_a_source_may_go_on_after_a_failure_but_not_after_a_surprise():
    body, source = ChangingBody({3: {"warnings": ["elbow is hot"]}}), Retrying()
    async with connect(InMemory(body), heartbeats=False) as robot:
        await TurnRunner(robot, await robot.state(), Events()).run(source, *NO_RULES)
    assert [each.result.gate for each in source.finished] == [None, "failed", None, "failed"]
    assert (body.sent, source.broken) == ([1, 2, 3], "elbow is hot")


@on_asyncio
async def test_nothing_is_written_or_shown_while_a_call_is_at_the_robot():
    rows, during = [], []
    events = Events(rows.append)

    class Watched(ChangingBody):
        async def read(self):
            if runner and runner.in_flight:
                events.note("a shadow answer")
                during.append(len(rows))
            return await super().read()

    runner = None
    async with connect(InMemory(Watched()), heartbeats=False) as robot:
        runner = TurnRunner(robot, await robot.state(), events)
        await runner.run(Plan([ToolCall("look")]), lambda *_: None, lambda *_: anyio.lowlevel.checkpoint())
    assert set(during) == {1}
    assert [row.kind for row in rows] == ["verb_start", *["note"] * len(during), "verb_end"]
