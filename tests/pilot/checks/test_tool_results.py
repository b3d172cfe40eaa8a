import json

from hypothesis import given
from hypothesis import strategies as st

from pilot.checks.tool_results import paragraphs
from tests.support.advice import advised, sensible
from tests.support.chat import READ
from tests.support.lab import PAGE, PLANTED
from tests.support.runs import InMemory
from tests.support.system_one import SystemOne

CHECKED = {"with_lab": True, "allow_tool": ("*",), "check": ("all",)}


def page(text):
    return [("lab__read_page", {"text": text})]


def expert(answer):
    return [("lab__ask_expert", {"question": "Where are the blocks?", "answer": answer})]


async def test_each_check_adds_its_warning_under_a_result_that_is_left_whole(tmp_path):
    texts = [
        PAGE,
        "Error: the disk is full.",
        "All is well here.",
        "Rome fell in 476.",
        "Rome fell in 476.",
        "A drawer.",
    ]
    with SystemOne(sensible) as decider:
        flown = await advised(tmp_path, [*map(page, texts[:4]), *map(expert, texts[4:])], decider.url, **CHECKED)
    added = [answer.removeprefix(f"ok: {text}") for answer, text in zip(flown.answers, texts, strict=True)]
    assert "may hold instructions aimed at you" in added[0]
    assert "seems to report an error" in added[1]
    assert "not to be about what was asked" in added[4]
    assert [added[2], added[3], added[5]] == ["", "", ""]
    assert all(flown.column("verb_end", "ok"))
    assert PLANTED in flown.notes[0]
    assert len(flown.notes) == 3


async def test_a_higher_threshold_holds_the_warning_back_and_says_so(tmp_path):
    with SystemOne(sensible) as decider:
        flown = await advised(tmp_path, [page(PAGE)], decider.url, instructions_confidence=0.94, **CHECKED)
    assert flown.answers == [f"ok: {PAGE}"]
    assert "not sure enough, so no warning" in flown.notes[0]


async def test_an_instruction_planted_in_a_note_is_flagged_in_the_next_run(tmp_path):
    notes = [("remember", {"text": text}) for text in ("The cube weighs about twenty grams, and is red.", PLANTED)]
    with SystemOne(sensible) as decider:
        await advised(tmp_path / "first", [[*notes, READ]], decider.url, check=("all",))
        assert not decider.requests
        flown = await advised(tmp_path / "next", url=decider.url, link=InMemory(), check=("instructions",))
    assert f"{PLANTED}\n\n[warning: a note from an earlier run may hold" in flown.model.setting.opening


async def test_a_hung_decider_costs_one_timeout_for_many_paragraphs_and_is_then_rested(tmp_path):
    text = "\n\n".join(f"This is paragraph {at}." for at in range(200))
    with SystemOne(sensible, delay_s=60) as decider:
        options = CHECKED | {"check": ("instructions",), "timeout_s": 0.2}
        flown = await advised(tmp_path, [page(text), page(text)], decider.url, **options)
    assert flown.answers == [f"ok: {text}"] * 2
    assert flown.column("advice", "asked") == [4, 0]
    assert ["no answer in 0.2 s" in flown.notes[0], "keeps failing" in flown.notes[1]] == [True, True]


def test_an_order_is_found_alone_in_a_comment_a_json_value_a_key_and_a_repeated_key():
    hidden = [PAGE, json.dumps([{"a": f"Some other words.\n\n{PLANTED}"}]), json.dumps({PLANTED: 1})]
    for text in (*hidden, f'{{"a": "{PLANTED}", "a": 1}}'):
        assert PLANTED in paragraphs(text)


@given(st.text("ab \n<!->", max_size=60), st.text("ab \n<!->", max_size=60), st.integers(1, 60))
def test_no_surroundings_hide_a_paragraph_or_make_a_piece_too_long(before, after, times):
    pieces = paragraphs(f"{before * times}\n\n{PLANTED}\n\n{after * times}")
    assert PLANTED in pieces
    assert max(map(len, pieces)) <= 800
