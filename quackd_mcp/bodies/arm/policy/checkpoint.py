"""A LeRobot checkpoint, run as LeRobot's own synchronous rollout runs it. This is the policy's process."""

import os
import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

from quackd_mcp.bodies.arm.policy.features import ACTION, STATE, check_joint_count, joint_statistics, trained_cameras
from quackd_mcp.bodies.arm.policy.weights import watch_loads
from quackd_mcp.bodies.arm.policy.worker import Actions, PolicyInputs, PolicyObservation, serve
from quackd_mcp.common.errors import QuackdError

_ROBOT_TYPE = "so_follower"


class Checkpoint:
    def __init__(self, where: str) -> None:
        import torch
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import make_pre_post_processors
        from lerobot.processor import bind_relative_anchor
        from lerobot.utils.import_utils import register_third_party_plugins

        # One core is left for the arm's controller.
        torch.set_num_threads(max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) - 1)))
        register_third_party_plugins()
        config = PreTrainedConfig.from_pretrained(where)
        check_joint_count(config)
        self._policy = load_whole(where, config)
        self._device = torch.device(config.device)
        overrides = {"device_processor": {"device": config.device}}
        self._before, self._after = make_pre_post_processors(config, where, preprocessor_overrides=overrides)
        bind_relative_anchor(self._policy, self._before)
        cameras = trained_cameras(config, self._before.steps)
        self._keys = {name: key for name, (key, _) in cameras.items()}
        self.needs = PolicyInputs(
            {name: size for name, (_, size) in cameras.items()},
            joint_statistics(self._before.steps, STATE),
            joint_statistics(self._after.steps, ACTION),
        )

    def act(self, seen: PolicyObservation) -> Actions:
        import torch
        from lerobot.policies import prepare_observation_for_inference
        from lerobot.processor import policy_output_to_transition, transition_to_policy_action

        if seen.first:
            for part in (self._policy, self._before, self._after):
                part.reset()
        frame = {self._keys[name]: np.array(image) for name, image in seen.images.items()}
        frame[STATE] = np.array(seen.position, np.float32)
        actions: Actions = []
        with torch.inference_mode():
            batch = self._before(prepare_observation_for_inference(frame, self._device, seen.task, _ROBOT_TYPE))
            # A policy that looks back over several frames must be shown each one, so its queue is not drained.
            while not actions or (self._policy.config.n_obs_steps == 1 and self._policy.count_queued_actions()):
                chosen = transition_to_policy_action(policy_output_to_transition(self._policy.select_action(batch)))
                actions.append(tuple(self._after(chosen).flatten().tolist()))
        return actions


def load_whole(where: str, config: Any) -> Any:
    """The policy with every weight loaded. An adapter goes on the base model that it names, as in LeRobot's rollout."""
    from lerobot.policies.factory import get_policy_class, has_peft_adapter_config
    from torch.nn import Module

    def load(source: str, revision: str | None = None) -> Any:
        with watch_loads(Module) as loads:
            policy = get_policy_class(config.type).from_pretrained(source, config=config, revision=revision)
        loads.check(policy)
        return policy

    if not (config.use_peft and has_peft_adapter_config(where)):
        return load(where)
    if not find_spec("peft"):
        raise QuackdError('it is a PEFT adapter, such as LoRA, which needs `pip install "lerobot[peft]"`')
    from peft import PeftConfig, PeftModel

    adapter = PeftConfig.from_pretrained(where)
    if not adapter.base_model_name_or_path:
        raise QuackdError("it is an adapter, and its adapter_config.json names no base model")
    try:
        base = load(adapter.base_model_name_or_path, adapter.revision)
    except Exception as error:
        raise QuackdError(f"it is an adapter for {adapter.base_model_name_or_path}, which failed: {error}") from None
    with watch_loads(Module) as loads:
        adapted = PeftModel.from_pretrained(base, where, config=adapter)
    loads.check(adapted, required=lambda name: adapted.active_adapter in name.split("."))
    # PEFT puts its layers into the policy itself.
    return adapted.get_base_model()


if __name__ == "__main__":
    serve(lambda: Checkpoint(sys.argv[1]))
