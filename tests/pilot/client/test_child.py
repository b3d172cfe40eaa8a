import sys

import psutil

from pilot.client.child import ChildTransport

STUBBORN = """
import json, os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("a library's banner")
print(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"pid": os.getpid(), "frame": "x" * 3_000_000}}), flush=True)
time.sleep(600)
"""


async def test_a_child_started_early_is_the_one_that_is_used_and_it_never_outlives_its_link(monkeypatch):
    monkeypatch.setattr("pilot.client.child._GRACE_S", 0.05)
    child = ChildTransport("stubborn")
    child.command = [sys.executable, "-c", STUBBORN]
    async with child.start_early():
        child.command = ["never-run"]
        async with child.open() as (incoming, _):
            result = (await incoming.receive()).message.result
    assert (len(result["frame"]), psutil.pid_exists(result["pid"])) == (3_000_000, False)
