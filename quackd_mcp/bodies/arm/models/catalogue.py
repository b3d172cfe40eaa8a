"""The arms that `--arm-model` can name."""

from typing import Any

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.contract.datasheet import Datasheet, Figure


def _datasheet(**figures: Any) -> Datasheet:
    return Datasheet(
        reach_m=Figure(value=0.4, source="the links of the maker's model"),
        manipulator="gripper",
        arms=1,
        mobility="none",
        tethered=True,
        cannot=["leave its base", "use two hands", "measure grip force, or feel a thing under 5 mm thick"],
        not_rated=["liquids, blades or hot things", "contact with people or animals"],
        **figures,
    )


SO101 = ArmModel(
    "so101",
    "SO-101",
    _datasheet(
        dof=Figure(value=6, confidence="official", source="LeRobot's SO-101 documentation"),
        payload_kg=Figure(value=0.5, source="a vendor's listing", note="much less at full reach"),
        height_m=Figure(value=0.53, source="a vendor's listing"),
    ),
    folded=(0.0, -90.0, 90.0, 0.0, 0.0, 100.0),
)
SO100 = ArmModel(
    "so100",
    "SO-100",
    _datasheet(
        dof=Figure(value=6, confidence="official", source="the maker's model"),
        payload_kg=Figure(
            value=0.5, source="the SO-101's, which has the same servos and reach", note="much less at full reach"
        ),
    ),
    folded=(0.0, -90.0, 85.0, 0.0, 0.0, 100.0),
)
MODELS = {model.name: model for model in (SO101, SO100)}


def arm_model(name: str | None) -> ArmModel:
    if name is not None and name not in MODELS:
        raise UsageError(f"--arm-model: no arm is called '{name}'; {near_miss(name, MODELS)}")
    return MODELS[name or SO101.name]
