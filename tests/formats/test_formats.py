"""Files that a release wrote, which every later release must open whole. Add to them; never edit them."""

import json
import re
import shutil
from pathlib import Path

import pytest

from pilot.deciders.learned import stored_tables
from quackd_mcp.bodies.arm.control.joint_mapping import profile_store
from quackd_mcp.bodies.arm.control.saved_camera import camera_store
from quackd_mcp.bodies.arm.control.saved_poses import KEEP_OUTS, library_store
from quackd_mcp.cli import robots
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.executor.notes import Notes
from quackd_mcp.server import tokens
from tests.support.commands import call, on_asyncio, quackd, stdio_client
from tests.support.watching import journal

V1 = Path(__file__).with_name("v1")


@pytest.fixture(autouse=True)
def stored(home):
    shutil.copytree(V1 / "store", home / "store")


@pytest.fixture
def stores(stored):
    arm = [profile_store("bench"), library_store("bench"), camera_store("bench"), KEEP_OUTS]
    return [tokens.STORE, robots.STORE, Notes("bench").store, *arm, *stored_tables()]


def set_keys(found):
    """An option that was added since is read as null."""
    return {key: value for key, value in found.items() if value is not None}


def test_every_store_reads_back_all_that_was_written(home, stores):
    assert {store.path for store in stores} == set((home / "store").rglob("*.json"))
    for store in stores:
        read = store.read().model_dump_json(exclude_unset=True)
        assert (
            json.loads(read, object_hook=set_keys) == json.loads(store.path.read_bytes(), object_hook=set_keys)["data"]
        )


def test_every_store_names_an_unknown_key_at_any_depth(stores):
    for store in stores:
        text = store.path.read_text()
        for brace in re.finditer(r'\{(?=\s*")', text):
            store.path.write_text(f'{text[: brace.end()]}"Boxes": [], {text[brace.end() :]}')
            with pytest.raises(QuackdError, match=r"is damaged \(.*Boxes"):
                store.read()


@on_asyncio
async def test_a_saved_robot_serves_its_poses_motions_and_notes_and_the_journal_keeps_its_fields():
    async with stdio_client(robot="bench") as client:
        assert (await call(client, "start_task", goal="g"))["data"]["notes"] == ["The jaw shuts at 2."]
        await call(client, "assess_task", verdict="feasible", reason="r")
        assert (await call(client, "go_to_pose", pose="up"))["ok"]
        assert (await call(client, "perform", motion="wave"))["ok"]
    fields = {row["kind"]: set(row) for row in journal()}
    for row in map(json.loads, next((V1 / "journal").iterdir()).read_text().splitlines()):
        assert set(row) <= fields[row["kind"]]


def test_a_run_still_reports():
    (run,) = json.loads(quackd("report", V1 / "run", "--json").stdout)["runs"]
    assert (run["outcome"], run["llm_calls"]) == ("success", 2)
