"""Real LeRobot policy classes, with random weights, through a real server."""

import json

import anyio
import pytest
from PIL import Image

from quackd_mcp.bodies.arm.policy.checkpoint import Checkpoint, load_whole
from quackd_mcp.bodies.arm.policy.worker import PolicyObservation
from quackd_mcp.common.errors import QuackdError
from tests.support.commands import call, clear_to_move, on_asyncio, stdio_client

pytest.importorskip("lerobot.policies")
pytestmark = pytest.mark.timeout(600)

# What the policy's actions are spread about, once its own postprocessor has scaled them.
MEAN = (15.0, -60.0, 60.0, 10.0, 0.0, 50.0)


def saved_act(folder, joints=6):
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    torch.manual_seed(0)
    seen = {
        "observation.state": PolicyFeature(FeatureType.STATE, (joints,)),
        "observation.images.laptop": PolicyFeature(FeatureType.VISUAL, (3, 96, 128)),
    }
    small = {"dim_model": 64, "dim_feedforward": 64, "chunk_size": 30, "n_action_steps": 30}
    acts = {"action": PolicyFeature(FeatureType.ACTION, (joints,))}
    config = ACTConfig(input_features=seen, output_features=acts, pretrained_backbone_weights=None, **small)
    spread = {"mean": torch.tensor((MEAN * 2)[:joints]), "std": torch.full((joints,), 2.0)}
    stats = {"action": spread, "observation.state": spread}
    for part in (ACTPolicy(config), *make_pre_post_processors(config, dataset_stats=stats)):
        part.save_pretrained(folder)
    return folder


async def once_loaded(client, tool, **arguments):
    while (result := await call(client, tool, **arguments)).get("gate") == "stopped":
        assert "loading the policy" in result["summary"]
    return result


@on_asyncio
async def test_act_drives_the_simulator_from_its_camera_and_a_stop_ends_it(tmp_path):
    policy = f"{saved_act(tmp_path / 'act')}?units=degrees"
    async with stdio_client("--yes", "--policy", policy, robot="lerobot:mujoco") as client:
        await clear_to_move(client)
        picked = await once_loaded(client, "pick", target="the cube", max_s=8)
        assert (picked["gate"], picked["summary"][:15]) == ("failed", "nothing is held")
        assert picked["data"]["actions"] > 10
        assert list(picked["state"]["joints"].values()) == pytest.approx(MEAN, abs=8)

        assert (await call(client, "go_to_pose", pose="home"))["ok"]
        assert (await call(client, "manipulate", instruction="wave"))["ok"]

        async def stop(*_):
            group.start_soon(call, client, "stop")

        async with anyio.create_task_group() as group:
            ended = await client.call_tool("manipulate", {"instruction": "wave"}, progress_callback=stop)
        assert ended.structured_content["gate"] == "stopped"


@on_asyncio
async def test_a_policy_for_another_robot_is_refused_by_its_shape(tmp_path):
    async with stdio_client("--yes", "--policy", saved_act(tmp_path / "two-arms", joints=12)) as client:
        await clear_to_move(client)
        refused = await once_loaded(client, "manipulate", instruction="fold")
        assert refused["gate"] == "precondition"
        assert "this arm has 6 joints" in refused["summary"]


def first_action(folder):
    checkpoint = Checkpoint(str(folder))
    images = {name: Image.new("RGB", (128, 96), "red") for name in checkpoint.needs.cameras}
    return checkpoint.act(PolicyObservation("wave", MEAN, images, first=True))[0]


def drop_tensors(file, part):
    from safetensors.torch import load_file, save_file

    save_file({name: tensor.clone() for name, tensor in load_file(file).items() if part not in name}, file)


def test_weights_or_statistics_that_are_partly_there_are_refused(tmp_path):
    for pattern, part, said in (
        ("model.safetensors", "action_head", "lack 2 of .* such as model.action_head"),
        ("model.safetensors", "backbone", "such as model.backbone"),
        ("policy_postprocessor*.safetensors", "action", "no statistics to scale action"),
        ("policy_preprocessor*.safetensors", "state", "no statistics to scale observation.state"),
    ):
        folder = saved_act(tmp_path / part)
        drop_tensors(next(folder.glob(pattern)), part)
        with pytest.raises(QuackdError, match=said):
            Checkpoint(str(folder))


def test_a_renamed_camera_goes_by_its_name_in_the_training_data(tmp_path):
    plain = first_action(folder := saved_act(tmp_path))
    pipeline = json.loads((file := folder / "policy_preprocessor.json").read_text())
    pipeline["steps"][0]["config"]["rename_map"] = {"observation.images.top": "observation.images.laptop"}
    file.write_text(json.dumps(pipeline))
    assert Checkpoint(str(folder)).needs.cameras == {"top": None}
    assert first_action(folder) == plain


def test_an_adapter_is_applied_to_its_base_or_refused(tmp_path):
    peft = pytest.importorskip("peft")
    from lerobot.policies.act.modeling_act import ACTPolicy

    base, folder = saved_act(tmp_path / "base"), saved_act(tmp_path / "adapter")
    (folder / "model.safetensors").unlink()
    policy = ACTPolicy.from_pretrained(base)
    policy.config.pretrained_path = base
    lora = peft.LoraConfig(target_modules=["action_head", "linear1"], init_lora_weights=False)
    adapted = policy.wrap_with_peft(lora)
    adapted.save_pretrained(folder)
    policy.config.save_pretrained(folder)
    adapted.merge_and_unload().save_pretrained(merged := saved_act(tmp_path / "merged"))
    assert first_action(folder) == pytest.approx(first_action(merged), abs=1e-3)
    assert first_action(folder) != pytest.approx(first_action(base), abs=0.05)

    drop_tensors(folder / "adapter_model.safetensors", "action_head")
    with pytest.raises(QuackdError, match=r"lack 2 of .*action_head.lora_A"):
        Checkpoint(str(folder))
    (base / "model.safetensors").unlink()
    with pytest.raises(QuackdError, match=r"an adapter for .*base, which failed"):
        Checkpoint(str(folder))


@pytest.mark.parametrize("name", ["pi0", "pi05", "pi0_fast"])
def test_the_pi_loaders_cannot_return_an_untrained_model(tmp_path, monkeypatch, name):
    pytest.importorskip("transformers")
    import torch
    from lerobot.policies.factory import get_policy_class, make_policy_config
    from safetensors.torch import save_file

    def tiny(policy, config, **_):
        torch.nn.Module.__init__(policy)
        policy.config, policy.model = config, torch.nn.Linear(2, 2)

    # LeRobot's own loader, around one layer in place of billions of weights.
    monkeypatch.setattr(get_policy_class(name), "__init__", tiny)
    config, weight = make_policy_config(name), {"model.weight": torch.ones(2, 2)}
    with pytest.raises(QuackdError, match="none of its weights"):
        load_whole(str(tmp_path), config)
    save_file(weight, tmp_path / "model.safetensors")
    with pytest.raises(QuackdError, match=r"model\.bias"):
        load_whole(str(tmp_path), config)
    save_file(weight | {"model.bias": torch.ones(2)}, tmp_path / "model.safetensors")
    assert load_whole(str(tmp_path), config).model.bias.tolist() == [1, 1]
