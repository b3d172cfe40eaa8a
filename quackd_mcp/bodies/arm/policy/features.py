"""What a checkpoint takes in and gives out, read from its config and processors. Nothing here needs torch."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from quackd_mcp.bodies.arm.models.joints import JOINTS
from quackd_mcp.bodies.arm.policy.units import Statistics
from quackd_mcp.common.errors import QuackdError

STATE, ACTION = "observation.state", "action"
_PLACEHOLDER = "observation.images.empty_camera_"


def check_joint_count(config: Any) -> None:
    for what, feature in (("state", config.robot_state_feature), ("action", config.action_feature)):
        if feature and tuple(feature.shape) != (len(JOINTS),):
            raise QuackdError(f"its {what} has the shape {tuple(feature.shape)}, and this arm has {len(JOINTS)} joints")


def joint_statistics(steps: list[Any], key: str) -> Statistics:
    """The training data's statistics for the state or the action.

    LeRobot's normalizer passes a feature through unscaled when it has none, and the policy then acts on nonsense.
    """
    for step in steps:
        if not hasattr(step, "norm_map"):
            continue
        if found := (step.stats or {}).get(key):
            return {name: np.ravel(values).tolist() for name, values in found.items()}
        if key in step.features and step.norm_map.get(step.features[key].type, "IDENTITY") != "IDENTITY":
            raise QuackdError(f"it has no statistics to scale {key} by; a base model must be fine-tuned first")
    return {}


def trained_cameras(config: Any, steps: list[Any]) -> dict[str, tuple[str, tuple[int, int] | None]]:
    """For each camera's name: its key in the training data, and its width and height where they are known.

    A fine-tuned policy declares its base model's cameras, and most such policies run without complaint on any subset
    of them. The statistics show which ones the training data had.
    """
    renames: dict[str, str] = {old: new for step in steps for old, new in getattr(step, "rename_map", {}).items()}
    recorded = {key for step in steps if hasattr(step, "norm_map") for key in step.stats or ()}
    declared = {key: feature for key, feature in config.image_features.items() if not key.startswith(_PLACEHOLDER)}
    sources = _sources(declared, renames, recorded)
    # Either shows that the declared sizes are a base model's, and resizing to those could stretch the picture.
    inherited = renames or len(sources) < len(declared)
    cameras: dict[str, tuple[str, tuple[int, int] | None]] = {}
    for key, source in sources.items():
        if (name := source.rpartition(".")[2]) in cameras:
            raise QuackdError(f"its cameras {cameras[name][0]} and {source} would both be named {name}")
        _, height, width = declared[key].shape
        cameras[name] = source, None if inherited else (width, height)
    return cameras


def _sources(declared: Collection[str], renames: Mapping[str, str], recorded: Collection[str]) -> dict[str, str]:
    """Each declared camera that the training data filled, and the key that it had there."""
    old_keys = {new: old for old, new in renames.items()}
    # A camera that the map does not name passes through, and one that it only renames away is never filled.
    sources = {key: old_keys.get(key, key) for key in declared if key in old_keys or key not in renames}
    # LeRobot has saved the statistics under either key. With none for any camera, all are required.
    return {key: old for key, old in sources.items() if key in recorded or old in recorded} or sources
