"""Several servers of one robot, as the page is told of them."""

from dataclasses import replace

import anyio
import pytest
from anyio import to_thread

from quackd_mcp.console.channel import OperatorChannel
from quackd_mcp.console.conditions import Observed
from quackd_mcp.console.status import status_of
from quackd_mcp.console.view import entries
from quackd_mcp.executor import operator
from quackd_mcp.executor.latch_store import LATCHES
from tests.support.rig import ANN, Puppet, Rig


@pytest.fixture(autouse=True)
def real_robots(monkeypatch):
    monkeypatch.setattr(Puppet, "hardware", True)


async def observed(rig, serves_clients=True):
    return Observed(status_of(rig.server, serves_clients=serves_clients), await rig.executor.state(ANN))


async def test_a_robots_button_resumes_its_spare_too_and_its_stored_halt_is_not_shown_again():
    used, spare = Rig(), Rig()
    await used.call("look")
    for rig in (used, spare):
        await operator.stop(rig.server)
    listing = OperatorChannel(used.executor).listing
    servers = {replace(listing, id="spare"): await observed(spare), replace(listing, id="used"): await observed(used)}
    shown = {each["name"]: [to["path"] for to in each["resume"]] for each in entries(servers, LATCHES.read().robots)}
    assert shown == {"puppet": ["used/resume", "spare/resume"], "puppet (spare)": []}


async def test_an_operators_command_with_no_server_is_never_called_ready():
    await (rig := Rig()).call("look")
    (entry,) = entries({OperatorChannel(rig.executor).listing: await observed(rig, serves_clients=False)}, [])
    assert [each["title"] for each in entry["conditions"]] == ["In use by you"]


async def test_a_resume_never_clears_a_halt_of_another_server_that_it_did_not_show():
    one, other = Rig(), Rig()
    channel = OperatorChannel(one.executor)
    async with anyio.create_task_group() as group:
        group.start_soon(channel.serve)

        async def shown():
            status = await to_thread.run_sync(channel.listing.get, "/status")
            return {name: status[name] for name in ("stops", "halted")}

        before = await shown()
        await operator.stop(other.server)
        assert not (await to_thread.run_sync(channel.listing.post, "/resume", before))["ok"]
        assert (await to_thread.run_sync(channel.listing.post, "/resume", await shown()))["ok"]
        await operator.stop(other.server)
        assert (await shown())["halted"] == "the operator"
        group.cancel_scope.cancel()
