import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx
import psutil
import pytest
import trustme

from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.console.channel import OperatorChannel
from quackd_mcp.console.client import Gone, stop_all
from tests.support.arm import flags
from tests.support.commands import call, quackd, stdio_client
from tests.support.console import console
from tests.support.remote import new_token
from tests.support.rig import Rig
from tests.support.watching import channel, until


def operator_of(link, **options):
    base, _, secret = link.partition("#")
    return httpx.AsyncClient(base_url=base, headers={"Authorization": f"Bearer {secret}"}, trust_env=False, **options)


async def server_once(http, ready):
    """The one server in the view, once `ready` is true of it."""
    with anyio.fail_after(20):
        while not ready(server := (await http.get("api/view")).json()["robots"][0]):  # noqa: ASYNC110
            await anyio.sleep(0.02)
    return server


async def test_only_the_secret_opens_it_and_off_loopback_it_needs_tls(tmp_path):
    refused = quackd("console", "--http", "0.0.0.0:0")
    assert (refused.returncode, "--tls-cert" in refused.stderr) == (2, True)
    authority, pem = trustme.CA(), tmp_path / "console.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust := ssl.create_default_context())
    with console("--http", "127.0.0.1:0", "--tls-cert", pem, "--tls-key", pem) as served:
        async with operator_of(served.url, verify=trust) as http:
            page = await http.get("", headers={"Authorization": ""})
            assert "default-src 'none'" in page.headers["content-security-policy"]
            tries = [{"Authorization": ""}, {"Authorization": f"Bearer {new_token('desk')}"}]
            tries += [{"Origin": "https://other.example"}, {"Host": "other.example"}, {}]
            assert [(await http.post("api/stop", headers=h)).status_code for h in tries] == [401, 401, 403, 421, 202]
        served.process.send_signal(signal.SIGINT)
        assert served.url.partition("#")[2] not in "".join(served.process.communicate())


async def test_a_spare_server_is_never_made_to_open_its_port_and_a_late_resume_clears_nothing(tmp_path):
    with VirtualBus(tmp_path / "port", example_calibration()) as bus, console("--no-open") as served:
        async with stdio_client(*flags(bus), robot="lerobot:real") as client, operator_of(served.url) as http:
            process, at = psutil.Process(channel().pid), f"api/{channel().id}"
            await server_once(http, lambda server: server["status"])
            for feed in ("drawing", "camera", "journal"):
                assert (await http.get(f"{at}/{feed}")).status_code == 200
            assert (await http.post(f"{at}/command", json={"name": "limp", "arguments": {}})).status_code == 404
            await http.post("api/stop")
            spare = await server_once(http, lambda server: server["status"]["halted"])
            assert (spare["readings"], holds_a_terminal(process)) == (None, False)

            await call(client, "report_state")
            used = await server_once(http, lambda server: server["readings"])
            assert "joints" in used["readings"] and holds_a_terminal(process)
            seen = used["status"]["stops"]
            for stops, cleared in ((seen - 1, False), (seen, True)):
                assert (await http.post(f"{at}/resume", json={"stops": stops})).json()["ok"] == cleared
                assert (channel().get("/status")["halted"] is None) == cleared


def holds_a_terminal(process):
    if sys.platform != "linux":
        pytest.skip("open devices are read from /proc")
    return any(
        str(fd.resolve()).startswith("/dev/pts/")
        for fd in Path(f"/proc/{process.pid}/fd").iterdir()
        if int(fd.name) > 2
    )


async def test_the_browser_is_given_a_private_file_and_never_the_secret(tmp_path, monkeypatch):
    browser, given = tmp_path / "browser", tmp_path / "given"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{given}"\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    with console() as served:
        uri = await until(lambda: given.exists() and given.read_text().strip())
        doorway = anyio.Path(uri.removeprefix("file://"))
        assert served.url in await doorway.read_text() and (await doorway.stat()).st_mode & 0o077 == 0
        assert served.url.partition("#")[2] not in uri


async def test_a_crash_in_a_drawing_does_not_hide_the_server_from_stop():
    rig = Rig()

    async def crash():
        raise RuntimeError

    rig.body.drawing = crash
    async with anyio.create_task_group() as group:
        (listed := OperatorChannel(rig.executor)).publish()
        group.start_soon(listed.serve)
        with pytest.raises(QuackdError, match="RuntimeError"):
            await anyio.to_thread.run_sync(channel().request, "GET", "/drawing")
        await anyio.to_thread.run_sync(stop_all)
        group.cancel_scope.cancel()
    assert rig.server.halted


def test_a_request_that_is_in_flight_when_the_server_exits_logs_nothing(caplog):
    async def serve_until_a_picture_is_asked_for():
        rig, asked = Rig(), anyio.Event()

        async def slow_picture():
            asked.set()
            await anyio.sleep_forever()

        rig.body.picture, listed = slow_picture, OperatorChannel(rig.executor)
        async with anyio.create_task_group() as group:
            group.start_soon(listed.serve)
            request = pool.submit(listed.listing.request, "GET", "/camera", None, 20)
            await asked.wait()
            group.cancel_scope.cancel()
        return request

    with ThreadPoolExecutor() as pool:
        request = pool.submit(anyio.run, serve_until_a_picture_is_asked_for).result()
    assert (type(request.exception()), caplog.text) == (Gone, "")
