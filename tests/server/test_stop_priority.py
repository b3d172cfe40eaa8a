import anyio
import pytest
from trio.testing import MockClock

from quackd_mcp.server.stop_priority import StopPriority


@pytest.mark.parametrize("anyio_backend", [("trio", {"clock": MockClock(autojump_threshold=0)})])
async def test_a_stop_never_waits_and_nothing_waits_long_for_a_move_or_a_slow_stop():
    priority, began, entered = StopPriority(), anyio.current_time(), {}

    async def request(name, at, takes_s):
        await anyio.sleep(at)
        async with priority.passed(urgent=name == "stop"):
            entered[name] = anyio.current_time() - began
            await anyio.sleep(takes_s)

    async with anyio.create_task_group() as group:
        for asked in [
            ("move", 0, 9),
            ("read", 0.001, 0.002),
            ("next", 0.002, 9),
            ("stop", 0.013, 9),
            ("last", 0.014, 0),
        ]:
            group.start_soon(request, *asked)
    assert entered == pytest.approx({"move": 0, "read": 0.01, "next": 0.012, "stop": 0.013, "last": 0.263})
