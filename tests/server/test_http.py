import json
import signal
import ssl
import subprocess
import sys

import anyio
import httpx
import pytest
import trustme
from mcp import MCPError

from quackd_mcp.contract import wire
from quackd_mcp.server import tokens
from quackd_mcp.server.rate import RateLimit, rate_bucket
from tests.support.commands import ROOT, call, clear_to_move, on_asyncio, quackd
from tests.support.ducks import duck_text
from tests.support.remote import http_client, http_server, new_token, post_call
from tests.support.watching import calls, channel, journal, moving, slow_move, until

CONTROLLER = """
import sys, anyio
from quackd_mcp.contract import wire
from tests.support.ducks import duck_text
from tests.support.remote import http_client
from tests.support.watching import moving

async def main(url, token, mode, beats):
    meta = {wire.HEARTBEAT: beats == "beats"}
    async with http_client(url, token, mode=mode) as client:
        await client.call_tool("assess_task", {"verdict": "feasible", "reason": "a test"})
        async with moving(client, meta=meta):
            print("moving", flush=True)
            while True:
                await client.read_resource(wire.HEARTBEAT_URI, meta=meta)
                await anyio.sleep(wire.HEARTBEAT_S)

anyio.run(main, *sys.argv[1:])
"""


def test_the_door_checks_tokens_hosts_origins_size_and_rate(home):
    token = quackd("token", "add", "desk").stdout.strip()
    with http_server("--max-rate", 20) as served, httpx.Client(trust_env=False) as http:

        def status(tool="report_state", token=token, arguments=None, **headers):
            return http.post(served.url, **post_call(token, tool, arguments, **headers)).status_code

        assert [status(), status(token=None), status(token="qk_wrong"), status(token=channel().secret)] == [
            200,
            401,
            401,
            401,
        ]
        assert [status(Origin="https://evil.example"), status(Origin="null"), status(Host="evil.example")] == [
            403,
            403,
            421,
        ]
        assert status(Origin=served.url.removesuffix("/mcp")) == 200
        assert status("remember", arguments={"text": "x" * 2**20}) == 413
        assert 429 in (status() for _ in range(3000))
        assert {status("stop") for _ in range(30)} == {200}
        operator = f"http://127.0.0.1:{channel().port}/resume"
        assert http.post(operator, headers={"Authorization": f"Bearer {token}"}).status_code == 401
        secret = channel().secret
        assert oct((home / "servers" / f"{channel().id}.json").stat().st_mode)[-3:] == "600"
    stored = "".join(path.read_text() for path in home.rglob("*") if path.is_file())
    assert token not in stored and secret not in stored and "desk" in stored
    turned_away = " ".join(row["summary"] for row in journal() if row["kind"] == "turned_away")
    assert all(why in turned_away for why in ("token is missing", "1 MiB", "requests a second"))


def test_a_flood_of_calls_starves_neither_heartbeats_nor_other_tokens():
    limit = RateLimit(per_second=8)
    assert sum(limit.allows("a", rate_bucket("tools/call", {}), 0) for _ in range(100)) == 40
    assert limit.allows("a", rate_bucket("resources/read", {"uri": wire.HEARTBEAT_URI}), 0)
    assert limit.allows("a", rate_bucket("initialize", {}), 0) and limit.allows("b", rate_bucket("tools/call", {}), 0)
    assert sum(limit.allows("a", rate_bucket("tools/call", {}), 1) for _ in range(100)) == 8


@on_asyncio
async def test_off_loopback_it_needs_tls_and_still_checks_hosts(tmp_path):
    refused = quackd("serve-mcp", "--robot", "lerobot:mock", "--http", "0.0.0.0:0")
    assert (refused.returncode, "--tls-cert" in refused.stderr) == (2, True)
    authority, pem, token = trustme.CA(), tmp_path / "server.pem", new_token("desk")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust := ssl.create_default_context())
    with http_server("--tls-cert", pem, "--tls-key", pem, at="0.0.0.0:0") as served:
        url = f"https://127.0.0.1:{httpx.URL(served.url).port}/mcp"
        async with http_client(url, token, verify=trust) as client:
            assert (await call(client, "report_state"))["ok"]
        async with httpx.AsyncClient(verify=trust, trust_env=False) as http:
            assert (await http.post(url, **post_call(token, "stop", Host="evil.example"))).status_code == 421


@on_asyncio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_killed_frozen_or_revoked_controller_loses_its_motion(mode):
    other = new_token("other")
    with http_server(robot="lerobot:mujoco") as served:
        cases = [
            ("silent", signal.SIGKILL, "went away"),
            ("beats", signal.SIGSTOP, "heartbeats"),
            ("silent", None, "revoked"),
        ]
        for number, (beats, blow, cause) in enumerate(cases):
            command = [sys.executable, "-c", CONTROLLER, served.url, new_token(f"c{number}"), mode, beats]
            async with await anyio.open_process(command, cwd=ROOT, stderr=subprocess.DEVNULL) as controller:
                try:
                    assert (await controller.stdout.receive()).startswith(b"moving")
                    controller.send_signal(blow) if blow else tokens.revoke(f"c{number}")
                    ended = await until(lambda: calls("move_joints")[number:])  # noqa: B023
                finally:
                    if blow != signal.SIGKILL and controller.returncode is None:
                        controller.kill()
            assert ended[0]["gate"] == "stopped" and cause in ended[0]["summary"]
        async with http_client(served.url, other, mode=mode) as client:
            await clear_to_move(client)
            async with moving(client) as results, http_client(served.url, new_token("eye", True), mode=mode) as eye:
                assert (await call(eye, "move_joints", **slow_move()))["gate"] == "allowlist"
                assert (await call(eye, "stop"))["state"]["halted"] == "eye"
            assert results[0]["gate"] == "stopped"


@on_asyncio
async def test_fifty_racers_give_one_winner_and_a_2026_cancel_ends_its_move():
    names = {f"racer{number}": new_token(f"racer{number}") for number in range(50)}
    results = {}
    with http_server(robot="lerobot:mujoco") as served:
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http, anyio.create_task_group() as group:

            async def race(name):
                results[name] = (
                    await http.post(served.url, **post_call(names[name], "move_joints", slow_move()))
                ).json()

            for token in names.values():
                await http.post(served.url, **post_call(token, "assess_task", {"verdict": "feasible", "reason": "r"}))
            for name in names:
                group.start_soon(race, name)
            await until(lambda: len(results) == 49)
            (winner,) = set(names) - set(results)
            for lost in results.values():
                refusal = lost["result"]["structuredContent"]
                assert (refusal["gate"], refusal["summary"].split()[0]) == ("lease", winner)
            cancel = post_call(names[winner], "move_joints")
            cancel["json"] = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
            cancel["headers"]["Mcp-Method"] = "notifications/cancelled"
            await http.post(served.url, **cancel)
    assert "cancelled" in json.dumps(results[winner])
    assert calls("move_joints")[-1]["gate"] == "stopped"


@on_asyncio
async def test_the_console_can_answer_over_a_hosts_open_form_but_not_for_a_revoked_client():
    results = []

    async def never(context, params):
        await anyio.sleep_forever()

    async def shut():
        try:
            results.append(await call(client, "gripper", open=False))
        except MCPError:
            results.append("cancelled")

    token = new_token("desk")
    with http_server() as served:
        async with http_client(served.url, token, mode="legacy", elicitation_callback=never) as client:
            await call(client, "start_task", duck=duck_text(["gripper"], ["gripper"]))
            await clear_to_move(client)
            for overtaken in ("stop", "cancel"):
                async with anyio.create_task_group() as group:
                    group.start_soon(shut)
                    await until(lambda: channel().get("/status")["waiting"])
                    await call(client, "stop") if overtaken == "stop" else group.cancel_scope.cancel()
            assert "withdrawn" in results.pop()["summary"]
            assert not [row for row in journal() if row["kind"] == "motion"]
            await call(client, "stop")
            for revoked in (False, True):
                async with anyio.create_task_group() as group:
                    group.start_soon(shut)
                    (asked,) = await until(lambda: channel().get("/status")["waiting"])
                    if revoked:
                        tokens.revoke("desk")
                        await until(lambda: len(results) == 2)
                    assert channel().post("/answer", {"id": asked["id"], "yes": True})["ok"] != revoked
    assert (results[0]["ok"], results[1]) == (True, "cancelled")
