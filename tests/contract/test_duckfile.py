import pytest
from hypothesis import given
from hypothesis import strategies as st

from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract.aborts import battery_minimum, failure_limit
from quackd_mcp.contract.bundled import bundled
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.duckfile import bundled_duck, find_duck, goal_duck, parse_duck
from quackd_mcp.executor.task import narrowed, open_contract
from tests.support.commands import SAMPLES, needs_samples
from tests.support.ducks import duck_text

CLEAN = """\
# A comment may come first.
---
duck: 1
name: tidy
description: Tidy the café table.
verbs:
  allow: [walk, gripper, stop]
budgets:
  max_steps: 7
success:
  - "Say this: done"
---
# Task
Tidy up.
"""


def load(tmp_path, raw):
    (path := tmp_path / "my tâche.duck").write_bytes(raw if isinstance(raw, bytes) else raw.encode())
    return find_duck(str(path))


@needs_samples
def test_every_outside_sample_loads():
    files = [find_duck(str(path)) for path in (SAMPLES / "ducks").glob("*.duck")]
    assert {file.duck.duck for file in files} >= {0, 1, 2, 3}


def test_bundled_tasks_load_under_their_own_names_and_a_path_wins(tmp_path, monkeypatch):
    assert [bundled_duck(name).duck.name for name in bundled()] == list(bundled())
    monkeypatch.chdir(tmp_path)
    assert find_duck("arm-wave.duck").duck.name == "arm-wave"
    (tmp_path / "arm-wave.duck").write_text(CLEAN, encoding="utf-8")
    assert find_duck("arm-wave").duck.name == "tidy"
    with pytest.raises(UsageError, match="did you mean 'arm-wave'"):
        find_duck("arm-wav")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace("success:", "abort_when:\nsuccess:"),
        CLEAN.replace("stop]", "stop]\n  confirm:"),
        CLEAN.replace("7", '"7"\n  max_minutes:'),
        CLEAN.replace("7", "007"),
        CLEAN.replace('"', ""),
        CLEAN.replace("name: tidy", "name: tidy\nname: tidy"),
        CLEAN.replace("walk", "move"),
        CLEAN.replace("duck: 1", "duck: true"),
        CLEAN.replace("- ", "-\xa0").replace("\n  ", "\n\xa0\xa0"),
        CLEAN.replace("max_steps: 7", "<<: [{max_steps: 7}, {max_steps: 8}]"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    clean, file = parse_duck(CLEAN, "clean"), load(tmp_path, saved)
    assert (file.duck.model_dump(), file.body) == (clean.duck.model_dump(), clean.body)
    assert (clean.duck.verbs.allow, clean.duck.budgets.max_steps) == (["move", "gripper", "stop"], 7)


def test_an_unquoted_on_is_the_word():
    file = parse_duck(CLEAN.replace("success:", "flock: {frame_hints: on}\nsuccess:"), "f")
    assert file.duck.flock.frame_hints == "on"
    with pytest.raises(UsageError, match="f:10: flock: a flock needs several robots"):
        file.fit(["move"], Datasheet())


BOMB = "a: &a0 [x, x]\n" + "".join(f"b{n}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_steps", "max_step", r":9: budgets.max_step: unknown key; did you mean 'max_steps'"),
        ("budgets:", "budget:\nbudgets:", r":8: budget: unknown key; did you mean 'budgets'"),
        ("7", "0", r":9: budgets.max_steps: .* 1 \(got '0'\)"),
        ("max_steps: 7", "max_minutes: nan", r":9: budgets.max_minutes: .*finite"),
        ("duck: 1", "duck: 5", r":3: duck: .* 4"),
        ("name: tidy\n", "", r":3: name: required"),
        ("name: tidy", "name: My Task", r":4: name: 'My Task' should be"),
        ("stop]", "stop, move]", r":7: verbs.allow.3: 'move' is already listed as 'walk'"),
        ("stop]", "stop]\n  confirm: [griper]", r":8: verbs.confirm.0: .*did you mean 'gripper'"),
        ("stop]", "stop]\n  confirm: [stop]", r":8: verbs.confirm: stop never"),
        ("stop]", "stop]\n  confirm: [gripper]\n  confirm: []", r":9: verbs.confirm: differs .* line 8"),
        ("success:", "datasheet: {reach_m: 1}\nsuccess:", r":10: datasheet: needs format 2"),
        ("duck: 1", "duck: 3\npolicy: {total_s: 30}", r":4: policy: needs manipulate"),
        ("duck: 1", "duck: 2\ndatasheet: {terrain: indor}", r":4: datasheet.terrain: .*did you mean 'indoor'"),
        ("success:", "flock: {members: 9}\nsuccess:", r":10: flock.members: .*2 to 4"),
        ("success:", "learned_verbs: [{name: a}]\nsuccess:", r":10: learned_verbs: must be empty"),
        ("café", "\x1b[1m", r":5: holds control characters"),
        ("  max_steps", "\tmax_steps", r":9: not valid YAML.*spaces"),
        ("---\n# Task\nTidy up.", "", r":2: .*closing"),
        ("# Task\nTidy up.", "", r":12: describe the task"),
        ("# A comment", "A title", r":1: a task file starts"),
        ("success:", BOMB + "success:", "aliases are expanded"),
        ("[walk", "[" * 40 + "]" * 39, "nested deeper"),
        ("[walk", "[" * 50_000, "nest"),
        ("Tidy up.", "x" * 300_000, "larger than the limit of 256 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_file_the_line_and_the_key(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=rf"my tâche\.duck.*{message}"):
        load(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    with pytest.raises(UsageError, match="not UTF-8"):
        load(tmp_path, CLEAN.encode(encoding))


def test_a_verb_that_the_body_lacks_is_dropped_unless_it_is_required():
    def fit(**header):
        return parse_duck(duck_text(["observe", "gripper"], **header), "f").fit(["gripper", "stop"], Datasheet())

    assert fit(requires=["gripper"]) == ["'observe' is dropped: this robot lacks it"]
    for header in ({"requires": ["get_frame"]}, {"duck": 0}):
        with pytest.raises(UsageError, match="requires 'observe'"):
            fit(**header)
    with pytest.raises(UsageError, match="no manipulator"):
        fit(datasheet={"payload_kg": 1})


def test_the_strictest_abort_rule_binds():
    lines = [
        "Battery below 15%",
        "same verb fails 5 times in a row",
        "battery < 30 %",
        "Same verb fails 2 times in a row",
    ]
    assert (battery_minimum(lines), failure_limit(lines)) == (30, 2)


PIECES = st.sampled_from(
    [*"\n\t:-[]{}&*!|>?#'\"\0\ud800", "---", "...", "<<: ", "*a", "&a ", "\n  ", "null", "\nflock: "]
)


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 8), PIECES | st.text(max_size=3)), max_size=4))
def test_a_damaged_file_loads_or_gets_a_message(edits):
    text = CLEAN
    for at, cut, piece in edits:
        text = text[:at] + piece + text[at + cut :]
    try:
        said = parse_duck(text, "f").duck.verbs.allow
    except UsageError as error:
        assert str(error).startswith("f:")
    else:
        assert said


@pytest.mark.parametrize(
    "pasted",
    ["```yaml\n{head}{body}\n```\n", "\n~~~\n{head}{body}\n~~~", "```md\n{head}```\n{body}", "````\n{head}{body}"],
)
@pytest.mark.parametrize("body", ["Do it.", "Like this:\n```python\nwave()\n```\nThen stop.", "As:\n```\nwave()\n```"])
def test_a_task_pasted_in_a_markdown_fence_reads_as_the_task_itself(pasted, body):
    head = duck_text(["stop"], body="").removesuffix("\n")
    read = parse_duck(pasted.format(head=head, body=body).replace("\n", "\r\n"), "t")
    assert (read.duck, read.body) == (parse_duck(head + body, "t").duck, body)


def test_a_fence_does_not_move_the_line_that_an_error_names():
    with pytest.raises(UsageError, match=r"t:4: name"):
        parse_duck(f"```yaml\n{duck_text(['stop'], name='Not A Slug')}```", "t")


def test_keywords_ignore_case_and_a_joined_emoji_is_text():
    cook = "hand it to the \U0001f9d1\u200d\U0001f373"
    text = duck_text(["manipulate"], datasheet={"mobility": "NONE"}, policy={"instructions": [cook]})
    duck = parse_duck(text, "t").duck
    assert (duck.datasheet.mobility, duck.policy.instructions) == ("none", [cook])


@pytest.mark.parametrize("tethered", [True, False, None])
def test_only_a_tethered_robots_task_leaves_out_the_battery(tethered):
    sheet = Datasheet(tethered=tethered)
    contract = narrowed(open_contract({}, sheet), goal_duck("Wave.", ["stop"]).duck, sheet)
    assert (battery_minimum(contract.abort_when), failure_limit(contract.abort_when)) == (None if tethered else 15, 3)
