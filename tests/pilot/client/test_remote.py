"""The pilot against a real HTTP server, through a cable that the test can cut."""

import time
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import anyio
import pytest
import trustme

from pilot.cli.decision import StepperOptions
from pilot.client.robot import connect
from pilot.client.transports import HttpTransport
from pilot.runtime.run import RunConfig, RunContext, run_once
from quackd_mcp.common.errors import QuackdError, leaves
from tests.support.chat import ASSESS, SUCCESS, ChatServer, in_turn, move, news
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.programs import program
from tests.support.remote import http_server, new_token
from tests.support.runs import api_model, runs_in
from tests.support.system_one import SystemOne, in_order
from tests.support.watching import journal

pytestmark = on_asyncio
WAVE = {"duck": duck_text(["report_state", "move_joints"])}


class Cable:
    """Carries TCP to a server. It can lose the reply to one move, and call `on_loss` when it has."""

    def __init__(self, url):
        self.url, self.armed, self.on_loss = url, False, None

    async def carry(self, near):
        address = urlsplit(self.url)
        with suppress(OSError):
            async with near, await anyio.connect_tcp(address.hostname, address.port) as far:
                await self._both_ways(near, far, address.netloc.encode())

    async def _both_ways(self, near, far, host):
        doomed = False

        async def pump(source, sink):
            nonlocal doomed
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for chunk in source:
                    if source is near and self.armed and b'"move_joints"' in chunk:
                        self.armed, doomed = False, True
                    if source is far and doomed and b"structuredContent" in chunk:
                        if self.on_loss:
                            self.on_loss()
                        break
                    await sink.send(chunk.replace(self.host, host))
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            group.start_soon(pump, near, far)
            group.start_soon(pump, far, near)


@asynccontextmanager
async def cable_to(url):
    cable = Cable(url)
    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with listener, anyio.create_task_group() as group:
        cable.host = b"127.0.0.1:%d" % listener.extra(anyio.abc.SocketAttribute.local_port)
        group.start_soon(listener.serve, cable.carry)
        yield cable, HttpTransport(f"http://{cable.host.decode()}")
        group.cancel_scope.cancel()


async def run_wave(runs_dir, transport, script, stepper=None):
    runs_dir.mkdir()
    with ChatServer(script) as llm:
        async with api_model(llm.url) as model, connect(transport) as robot:
            await run_once(
                RunContext(robot, model, stepper), RunConfig(task=WAVE, runs_dir=runs_dir, narrate=False, wait_s=60)
            )
    return runs_in(runs_dir)[0], llm.requests


def motions():
    return [row["arguments"]["positions"]["shoulder_pan"] for row in journal() if row["kind"] == "motion"]


async def test_a_move_whose_reply_was_lost_runs_once_even_across_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("QUACKD_TOKEN", new_token("pilot"))
    with http_server() as server, http_server() as successor:
        async with cable_to(server.url) as (cable, transport):
            cable.armed = True
            replies = in_turn([ASSESS, move(shoulder_pan=10), move(shoulder_pan=20)], [SUCCESS])
            run, requests = await run_wave(tmp_path / "dropped", transport, replies)
            assert (run.summary["outcome"], motions()) == ("success", [10])
            for told in ("reached shoulder_pan 10", "NOT RUN", "connection to the robot dropped"):
                assert told in news(requests[1])

            cable.armed, code = (
                True,
                'try:\n    move_joints({"shoulder_pan": 15})\nfinally:\n    move_joints({"shoulder_pan": 25})',
            )
            run, requests = await run_wave(tmp_path / "in a program", transport, in_turn([program(code)], [SUCCESS]))
            assert motions() == [10, 15] and "connection to the robot dropped" in news(requests[1])

            def restart():
                server.process.kill()
                cable.url = successor.url

            cable.armed, cable.on_loss = True, restart
            run, _ = await run_wave(
                tmp_path / "restarted", transport, in_turn([ASSESS, move(shoulder_pan=30)], [SUCCESS])
            )
    assert (run.summary["outcome"], motions()) == ("error", [10, 15, 30])
    assert "was restarted" in run.summary["reason"]


async def test_two_pilots_take_turns_and_a_slow_model_keeps_its_lease(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    token, runs = new_token("lab"), {}

    async def pilot(pan, transport):
        def thinks_slowly(request):
            if len(request["messages"]) > 2:
                time.sleep(1)  # twice the time in which a lease lapses
                return [SUCCESS]
            return [ASSESS, move(shoulder_pan=pan), move(shoulder_pan=pan + 1)]

        with SystemOne(in_order("report_state")) as decider:
            stepper = StepperOptions(decision_llm="local", decision_url=decider.url, decision_timeout=30).stepper()
            async with stepper:
                await stepper.load()
                runs[pan], _ = await run_wave(tmp_path / str(pan), transport, thinks_slowly, stepper)

    with http_server("--tls-cert", pem, "--tls-key", pem) as server:
        monkeypatch.setenv("QUACKD_TOKEN", "not-the-token")
        assert "does not accept QUACKD_TOKEN" in await refusal(HttpTransport(server.url, ca))
        monkeypatch.setenv("QUACKD_TOKEN", token)
        assert "--ca FILE" in await refusal(HttpTransport(server.url))
        async with anyio.create_task_group() as group:
            group.start_soon(pilot, 10, HttpTransport(server.url, ca))
            group.start_soon(pilot, 20, HttpTransport(server.url, ca))
    assert [(run.summary["outcome"], run.summary["decision"]["taken"]) for run in runs.values()] == [("success", 1)] * 2
    tools = [row["tool"] for row in journal() if row["kind"] == "call" and row["ok"]]
    assert tools == ["start_task", "report_state", "assess_task", "move_joints", "move_joints", "declare_success"] * 2
    assert token not in "".join(file.read_text() for run in runs.values() for file in run.folder.iterdir())
    assert "cannot reach" in await refusal(HttpTransport(server.url, ca))


async def refusal(transport):
    with pytest.raises((QuackdError, ExceptionGroup)) as raised:
        async with connect(transport):
            pass
    return str(leaves(raised.value)[0])
