import json
import os
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest
from mcp import Client, StdioServerParameters

from quackd_mcp import __version__
from tests.interop.tools import MCPB, needs_tools, node
from tests.support.commands import ROOT, call, on_asyncio


@pytest.fixture
def bundle(tmp_path):
    subprocess.run([sys.executable, ROOT / "bundle" / "build.py", tmp_path / "quackd.mcpb"], check=True)
    return tmp_path / "quackd.mcpb"


def test_the_bundle_is_this_version_and_holds_its_entry_point(bundle):
    with ZipFile(bundle) as packed:
        manifest = json.loads(packed.read("manifest.json"))
        assert (manifest["version"], manifest["server"]["entry_point"] in packed.namelist()) == (__version__, True)
    # Claude Desktop refuses a bundle whose `runtimes` the system's Python does not meet, although uv fetches its own.
    assert "runtimes" not in manifest.get("compatibility", {})


@needs_tools
@on_asyncio
@pytest.mark.timeout(600)
async def test_mcpb_accepts_it_and_its_command_serves_the_simulator(bundle, tmp_path):
    folder = tmp_path / "un packed"
    for words in (["unpack", bundle, folder], ["validate", folder / "manifest.json"]):
        done = node(MCPB, *words)
        assert done.returncode == 0, done.stdout + done.stderr
    if not shutil.which("uv"):
        pytest.skip("the bundle is valid, but running it needs uv")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    launch, robot = manifest["server"]["mcp_config"], manifest["user_config"]["robot"]["default"]
    words = [
        word.replace("${__dirname}", str(folder)).replace("${user_config.robot}", robot) for word in launch["args"]
    ]
    # The bundle is not installed as a package, so the relay's server finds it only through its variables.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {name: value.replace("${__dirname}", str(folder)) for name, value in launch["env"].items()}
    server = StdioServerParameters(command=launch["command"], args=words, env=env, cwd=tmp_path)
    async with Client(server, mode="legacy") as client:
        assert "run_plan" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await call(client, "start_task", duck="arm-grip-check"))["ok"]
        assert "joints" in (await call(client, "report_state"))["state"]
