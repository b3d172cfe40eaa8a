import json
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from quackd_mcp.common.schema import Args
from quackd_mcp.common.tool_schemas import decoded, input_schema
from quackd_mcp.executor import gates


class Joints(Args):
    pan: Annotated[float, Field(ge=-110, le=110)] | None = None


class Call(Args):
    joints: Joints
    label: str = "none"
    steps: Annotated[int, Field(ge=1, le=1000)] | None = None
    straight: bool = False
    path: list[list[float]] = []


ANGLES = st.floats(-110, 110)
CALLS = st.fixed_dictionaries(
    {"joints": st.fixed_dictionaries({}, optional={"pan": ANGLES})},
    optional={
        "label": st.sampled_from(["20", "true", "null", '{"a": 1}', "cube"]),
        "steps": st.integers(1, 1000),
        "straight": st.booleans(),
        "path": st.lists(st.lists(ANGLES, max_size=3), max_size=3),
    },
)
SCALARS = (
    st.none() | st.booleans() | st.integers(-200, 200) | st.floats() | st.text('0123456789.e-NaItrue" ', max_size=6)
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2), max_leaves=3)


def as_hosts_send_it(value, random):
    if isinstance(value, dict):
        value = {key: as_hosts_send_it(inner, random) for key, inner in value.items()}
    elif isinstance(value, list):
        value = [as_hosts_send_it(inner, random) for inner in value]
    elif type(value) is int:
        value = random.choice([value, float(value)])
    return json.dumps(value) if not isinstance(value, str) and random.random() < 0.5 else value


@given(CALLS, st.randoms(use_true_random=False))
def test_a_call_means_the_same_however_much_of_it_is_sent_as_text(call, random):
    blanks = {key: random.choice([None, "", " "]) for key in ("label", "steps", "straight", "path")}
    sent = blanks | {key: as_hosts_send_it(value, random) for key, value in call.items()}
    assert gates.params(Call, sent) == Call.model_validate(call)
    assert decoded(input_schema(Call), once := decoded(input_schema(Call), sent)) == once


@given(VALUES)
def test_as_text_a_value_is_an_angle_only_if_it_is_a_finite_number_in_range(value):
    found = gates.params(Call, {"joints": {"pan": json.dumps(value)}})
    if value is None or (type(value) in (int, float) and -110 <= value <= 110):
        assert found.joints.pan == value
    else:
        assert found.gate == "params"


@pytest.mark.parametrize(
    "wrong",
    [
        *({"joints": {"pan": text}} for text in ("NaN", "-Infinity", "1e999", "500", "20 deg", "0x10", "\ud800", True)),
        {"joints": ""},
        {"joints": None},
        {"joints": json.dumps('{"pan": 1}')},
        {"joints": "[" * 5000},
        {"joints": '{"pam": ""}'},
        {"steps": 20.5},
        {"steps": "true"},
        {"straight": "1"},
        {"straight": "no"},
        {"stps": ""},
    ],
)
def test_the_check_is_as_strict_after_decoding(wrong):
    assert gates.params(Call, {"joints": {}} | wrong).gate == "params"


def test_a_tool_with_no_parameters_ignores_one_dummy():
    assert gates.params(Args, {"random_string": "dummy"}) == Args()
    assert gates.params(Args, {"x": 0.2, "y": 0.1}).gate == "params"
