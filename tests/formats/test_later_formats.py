"""The stores that came after the first release, each as it was first written. Add to them; never edit them."""

import json
import shutil
from pathlib import Path

from quackd_mcp.bodies.arm.commands.cli.setup_steps import SetupProgress
from quackd_mcp.bodies.arm.control.gripper_memory import SavedGripper
from quackd_mcp.bodies.arm.control.saved_camera import camera_store
from quackd_mcp.bodies.arm.control.saved_poses import library_store
from quackd_mcp.bodies.arm.perception.naming import SavedSpots
from quackd_mcp.common.store import Store
from quackd_mcp.contract.routines import ROUTINES
from quackd_mcp.executor.latch_store import LATCHES

STORES = [
    LATCHES,
    ROUTINES,
    camera_store("bench"),
    library_store("bench"),
    Store("gripper-bench", SavedGripper),
    Store("setup-bench", SetupProgress),
    Store("spots-bench", SavedSpots),
]


def test_every_store_reads_back_all_that_was_written_and_an_approval_still_holds(home):
    shutil.copytree(Path(__file__).with_name("v2") / "store", home / "store")
    assert {store.path for store in STORES} == set((home / "store").iterdir())
    for store in STORES:
        assert store.read().model_dump(mode="json", exclude_unset=True) == json.loads(store.path.read_bytes())["data"]
    assert ROUTINES.read().find("turn").approved
