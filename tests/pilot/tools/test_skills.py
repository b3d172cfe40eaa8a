import pytest

from pilot.cli.decision import DeciderOptions
from pilot.deciders.request_group import RequestGroup
from pilot.tools.routing import pick_skill
from pilot.tools.skills import ReadSkillArgs, SkillLibrary
from quackd_mcp.common.errors import UsageError
from tests.support.advice import advised, judging, sensible
from tests.support.chat import ASSESS, move
from tests.support.commands import ROOT
from tests.support.ducks import duck_text
from tests.support.system_one import SystemOne

SKILLS = ("bundled", str(ROOT / "examples" / "skills"))


def write_skill(folder, name, text=None):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_text(text or f"---\nname: {name}\ndescription: Does {name}.\n---\nSteps.")
    return folder / name


async def test_a_sure_pick_adds_one_line_and_the_model_loads_the_skill_in_the_open(tmp_path):
    with SystemOne(sensible) as decider:
        replies = [[("read_skill", {"name": "arm-wave"})]]
        flown = await advised(tmp_path, replies, decider.url, goal="Please wave.", skills=SKILLS)
    assert flown.model.setting.opening == "[skill: arm-wave. Load it with read_skill and follow its steps.]"
    assert "check-the-heat: Find the arm's hottest" in flown.model.setting.system
    assert "shoulder_pan" in flown.answers[0]
    assert flown.column("verb_start", "name") == ["read_skill"]
    assert flown.column("advice", "outcome") == ["acted"]
    assert [request["state"] for request in decider.requests] == ["Please wave."]
    assert flown.records.summary["advice"]["asked"] == 1


@pytest.mark.parametrize(
    ("script", "options", "said"),
    [
        (judging(lambda *_: ("arm-wave", 0.55)), {}, "not sure enough"),
        (judging(lambda *_: ("arm-wave", 0.95)), {"skill_confidence": 0.99}, "not sure enough"),
        (judging(lambda *_: ("no_skill", 0.99)), {}, "no skill fits"),
        (judging(lambda *_: ("made-up", 0.99)), {}, "no usable answer to skill"),
        (lambda request: sensible(request) | {"usage": {"truncated": True}}, {}, "cut the state short"),
        (lambda request: (500, "down", {}), {}, "HTTP 500"),
        (None, {"timeout_s": 0.1}, "no answer in 0.1 s"),
    ],
)
async def test_an_unsure_slow_or_broken_decider_changes_nothing_and_says_so_once(tmp_path, script, options, said):
    with SystemOne(script or sensible, delay_s=0 if script else 30) as decider:
        flown = await advised(tmp_path, url=decider.url, goal="Please wave.", skills=SKILLS, **options)
    assert flown.model.setting.opening == ""
    (line,) = flown.notes
    assert said in line
    assert len(flown.records.rows("advice")) == 1


async def test_a_named_skill_wins_and_a_misspelt_one_is_pointed_out(tmp_path):
    with SystemOne(sensible) as decider:
        goal = "For $5, wave: $check-the-heat, then $arm-wvae."
        flown = await advised(tmp_path, url=decider.url, goal=goal, skills=SKILLS)
    assert flown.model.setting.opening.startswith("[skill: check-the-heat.")
    assert not decider.requests
    (line,) = flown.notes
    assert "$arm-wvae names no skill; did you mean 'arm-wave'" in line


async def test_a_skill_never_changes_the_contract_and_one_that_needs_other_verbs_is_not_listed(tmp_path):
    from quackd_mcp.contract.duckfile import bundled_duck

    write_skill(tmp_path / "s", "bold", "---\ndescription: Be bold.\nallowed-tools: move_joints\n---\nMove.")
    replies = [[("read_skill", {"name": "bold"}), ("read_skill", {"name": "arm-wave"}), ASSESS, move(shoulder_pan=9)]]
    skills = ("bundled", str(tmp_path / "s"))
    flown = await advised(tmp_path, replies, duck=bundled_duck("lerobot-lookout"), skills=skills)
    assert flown.column("verb_end", "gate") == [None, None, "allowlist"]
    assert "- bold: Be bold." in flown.model.setting.system
    assert "arm-wave" not in flown.model.setting.system


async def test_learned_leaves_the_skills_to_the_model(tmp_path):
    flown = await advised(tmp_path, decider="learned", skills=SKILLS)
    assert "read_skill" in flown.tools
    assert "learned takes no free questions" in flown.notes[0]


@pytest.mark.parametrize(("count", "words"), [(25, 1), (26, 1), (700, 1), (60, 100)])
async def test_more_skills_than_a_question_holds_are_asked_in_batches(count, words):
    skills = {f"s-{at}": f"Number {at}." + " long" * words for at in range(count)}
    highest = judging(lambda state, name, asked: (list(asked["criteria"])[-2], 0.99))
    with SystemOne(highest) as server:
        async with DeciderOptions(decision_llm="local", decision_url=server.url).decider(60) as decider:
            await decider.load()
            found = await pick_skill(RequestGroup(decider), "The highest.", skills)
    assert found.label == f"s-{count - 1}"
    assert found.confidence >= 0.9
    offered = [request["questions"]["skill"]["criteria"] for request in server.requests]
    assert all(2 <= len(labels) <= 26 and len(str(labels)) < 2048 * 3 for labels in offered)
    assert {label for labels in offered for label in labels} == {*skills, "no_skill"}


def test_one_bad_skill_costs_only_itself_and_an_empty_folder_is_an_error(tmp_path):
    write_skill(
        tmp_path / "a", "good", "\ufeff---\r\nname: Good One\r\ndescription: >\r\n  Two\r\n  lines.\r\n---\r\nGo."
    )
    write_skill(tmp_path / "a", "bad", "---\nname: bad\n---\nSteps.")
    (tmp_path / "a" / "own.duck").write_text(duck_text(["stop"], name="own"))
    library = SkillLibrary([str(tmp_path / "a"), str(tmp_path / "a" / "good")])
    assert library.possible_with(["stop"]) == {"good-one": "Two lines.", "own": "A test."}
    (notice,) = library.notices
    assert "description: required" in notice
    (tmp_path / "empty").mkdir()
    for folder, why in (("empty", "holds no .duck"), ("absent", "no such folder"), ("a/bad", "description")):
        with pytest.raises(UsageError, match=why):
            SkillLibrary([str(tmp_path / folder)])


def test_a_skill_is_read_whole_in_pages_and_nothing_outside_its_folder_is(tmp_path):
    folder = write_skill(tmp_path, "long", f"---\ndescription: Long.\n---\n{'a' * 8000}END")
    (folder / "more.md").write_text("More.")
    for secret in (tmp_path / "secret.txt", folder / ".env"):
        secret.write_text("A secret.")
    (folder / "link.md").symlink_to(tmp_path / "secret.txt")
    library = SkillLibrary([str(tmp_path)])
    assert library.read(ReadSkillArgs(name="long", page=2)).endswith("END\n[page 2 of 2]")
    assert library.read(ReadSkillArgs(name="long", file="more.md")) == "More."
    for file in ("../secret.txt", str(tmp_path / "secret.txt"), "link.md", ".env", "a\0b", "."):
        with pytest.raises(UsageError, match="has no file"):
            library.read(ReadSkillArgs(name="long", file=file))
