"""A confirmation binds the effect, whichever verb has it."""

import pytest

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.contract.duckfile import parse_duck
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.server_state import ServerState
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.rig import ANN

pytestmark = on_asyncio

VERBS = ["gripper", "move_joints", "move_to", "go_to_pose", "pick"]
CALLS = {
    "jaw": ("gripper", {"open": False}),
    "jaw by angle": ("move_joints", {"positions": {"gripper": 0}}),
    "pan": ("move_joints", {"positions": {"shoulder_pan": 10}}),
    "reach": ("move_to", {"x": 0.2, "y": 0, "z": 0.15}),
    "home": ("go_to_pose", {"pose": "home"}),
    "pick": ("pick", {"x": 0.22, "y": 0}),
}


@pytest.mark.parametrize("task_leaves_it_out", [False, True])
@pytest.mark.parametrize(
    ("gated", "asked"),
    [("gripper", {"jaw", "jaw by angle", "pick"}), ("move_joints", {"jaw by angle", "pan", "reach", "home", "pick"})],
)
async def test_gating_a_verb_gates_every_call_with_its_effect(gated, asked, task_leaves_it_out):
    body = make_body(Setup("lerobot:mock", "mock"))
    executor = Executor(ServerState(body, parse_duck(duck_text(VERBS, [gated]), "contract"), dry_run=True))
    allowed = [verb for verb in VERBS if verb != gated or not task_leaves_it_out]
    await executor.call(ANN, "start_task", {"duck": duck_text(allowed)})
    state = (await executor.call(ANN, "assess_task", {"verdict": "feasible", "reason": "r"})).result.state
    for name, (verb, arguments) in CALLS.items():
        gate = (await executor.call(ANN, verb, arguments)).result.gate
        assert gate == ("allowlist" if verb not in allowed else "confirm" if name in asked else "dry_run"), name
        assert gate != "confirm" or verb in state.confirm
    await body.close()
