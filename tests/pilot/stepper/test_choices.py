from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.types import Tool
from pydantic import BaseModel

from pilot.common.calls import ToolCall
from pilot.stepper.choices import ChoiceSet, closed_arguments, limit_choices
from quackd_mcp.contract.wire import CLASS
from tests.support.stepper import TOOLS, state, tool

NUMBER, NULL = {"type": "number"}, {"type": "null"}


@pytest.mark.parametrize(
    ("parameter", "required", "values"),
    [
        ({"type": "boolean"}, True, [{"p": True}, {"p": False}]),
        ({"enum": ["a", "b", "a"]}, False, [{"p": "a"}, {"p": "b"}]),
        ({"const": 3}, True, [{"p": 3}]),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, True, [{"p": "a"}, {"p": "b"}]),
        ({"anyOf": [NUMBER, NULL], "default": None}, False, [{}]),
        ({"type": ["string", "null"], "default": None}, False, [{}]),
        ({"anyOf": [{"enum": ["a"]}, NULL], "default": None}, False, [{"p": "a"}, {}]),
        ({"anyOf": [NUMBER, NULL], "default": None}, True, []),
        ({"anyOf": [NUMBER, NULL], "default": 5}, False, []),
        ({"anyOf": [NUMBER, NULL]}, False, [{}]),
        (NUMBER, False, [{}]),
        (NUMBER, True, []),
        ({"type": "number", "default": None}, False, [{}]),
        ({"type": "number", "default": 5}, False, []),
        ({"anyOf": [{"enum": ["a"]}, {"type": "string"}]}, True, []),
        ({"type": "object", "properties": {"on": {"type": "boolean"}}}, True, []),
        ({"$ref": "#/properties/p"}, True, []),
        ({"$ref": "https://elsewhere.invalid/schema"}, True, []),
        ({"enum": list(range(255))}, True, []),
        ({"enum": list(range(254))}, True, [{"p": value} for value in range(254)]),
        ({"enum": ["a", None]}, True, [{"p": "a"}, {"p": None}]),
        ({}, False, [{}]),
        (True, False, []),
    ],
)
def test_a_parameter_must_be_a_closed_set_or_inert(parameter, required, values):
    assert closed_arguments({"properties": {"p": parameter}, "required": ["p"] * required}) == values


@pytest.mark.parametrize(
    "schema",
    [{"required": ["p"]}, {"additionalProperties": NUMBER}, {"anyOf": [{}]}, {"properties": []}, {"required": 1}],
)
def test_a_schema_that_hides_its_parameters_is_no_choice(schema):
    assert closed_arguments(schema) == []


def test_closed_sets_multiply_and_references_are_followed():
    type_of_side = {"$defs": {"Side": {"enum": ["left", "right"]}}}

    class Grip(BaseModel):
        how: Literal["soft"]
        shut: bool = True
        force: float | None = None

    schema = Grip.model_json_schema() | type_of_side
    schema["properties"]["side"] = {"$ref": "#/$defs/Side"}
    found = closed_arguments(schema)
    assert len(found) == 4
    assert {"how": "soft", "shut": False, "side": "right"} in found


KEYWORDS = st.sampled_from(["type", "enum", "const", "anyOf", "$ref", "default", "properties", "required", "p"])
LEAVES = st.none() | st.booleans() | st.integers() | st.sampled_from(["boolean", "null", "number", "#", "p"])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner), max_leaves=10)


@given(JUNK, st.booleans())
def test_no_schema_crashes_the_menu_or_yields_a_value_that_it_does_not_list(parameter, required):
    menu = ChoiceSet([tool("gripper", required=["p"] * required, p=parameter)])
    for choice in menu.offer(state()).values():
        value = choice.call.arguments.get("p")
        assert value is None or isinstance(value, bool) or repr(value) in repr(parameter)


def test_only_classed_harmless_choices_that_are_callable_now_are_offered():
    menu = ChoiceSet([*TOOLS, tool("escalate"), tool("remember"), tool("odd", "new-class")])
    everything = state(callable=[*state().callable, "escalate", "remember", "odd"])
    assert list(menu.offer(everything)) == ["report_state", "stop", "gripper(open=true)", "gripper(open=false)", "leap"]
    assert list(menu.offer(state(callable=["report_state", "move"]))) == ["report_state"]


def test_a_verb_that_the_contract_gates_has_the_class_confirm():
    offer = ChoiceSet(TOOLS).offer(state(confirm=["gripper"]))
    assert [choice.kind for choice in offer.values()] == ["read", "brake", "confirm", "confirm", "confirm"]


def test_labels_that_differ_only_by_case_are_left_out():
    assert list(ChoiceSet([tool("gripper", at={"enum": ["Up", "up", "down"]})]).offer(state())) == [
        'gripper(at="down")'
    ]


def test_a_models_call_is_matched_whatever_its_order_defaults_and_nulls():
    properties = {
        "side": {"enum": ["l", "r"], "default": "r"},
        "open": {"type": "boolean", "default": True},
        "force": {"anyOf": [NUMBER, NULL], "default": None},
    }
    menu = ChoiceSet([Tool(name="observe", input_schema={"properties": properties}, meta={CLASS: "read"})])
    assert menu.label(ToolCall("get_frame")) == 'observe(side="r", open=true)'
    assert (
        menu.label(ToolCall("observe", {"open": False, "force": None, "side": "l"})) == 'observe(side="l", open=false)'
    )
    assert menu.label(ToolCall("observe", {"force": 2})) is None
    assert menu.label(ToolCall("observe", {"open": 1})) is None


def test_an_offer_too_wide_for_the_decider_loses_its_widest_verb_whole():
    offer = ChoiceSet([*TOOLS, tool("go", to={"enum": list(range(30))})]).offer(
        state(callable=["go", "gripper", "stop"])
    )
    kept, dropped = limit_choices(offer, 25)
    assert (list(kept), dropped) == (["stop", "gripper(open=true)", "gripper(open=false)"], ["go"])
    assert limit_choices(offer, 33) == (offer, [])
