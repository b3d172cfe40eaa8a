"""The docs, followed as a user would."""

import os
import re
import shlex
import subprocess
import sys
from importlib import import_module

import pytest

from pilot.cli.commands import COMMANDS
from pilot.cli.main import parser
from tests.support.commands import QUACKD, ROOT, quackd

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
# These need a key, a device, a network address, a person, a file of the reader's own or more time than the suite has.
ELSEWHERE = re.compile(
    r"--llm (?!fake)|--decision-llm (?!learned)|arm-01|://|--http|install|console|my-task|runs/|arm find|record|"
    r"routine (save|approve)|arm-(sort|stack|pick-place|tidy|pen-in-cup)|turntable|doctor"
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [
        shlex.split(found[1], comments=True)
        for line in lines
        if (found := re.match(r" *(?:\w+=\S+ )?quackd (.*)", line))
    ]


def helps(words, target):
    """The help of a command, and of each command under it."""
    if not hasattr(target, "default_command"):
        yield words, target.__doc__
    elif target.default_command:
        yield words, target.default_command.__doc__
    else:
        for name in (name for name in target if not name.startswith("-")):
            yield from helps([*words, name], target[name])


def parses(words):
    return parser(words[0]).parse_args(words, exit_on_error=False)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], page.name


def test_each_promise_names_a_test_that_exists():
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"^\| \d \|.*`(test_\w+)` \|$", (ROOT / "docs" / "safety.md").read_text(encoding="utf-8"), re.M)
    assert [f"def {name}(" in tests for name in named] == [True] * 9


def test_every_command_in_the_docs_is_one_that_quackd_takes():
    assert all(parses(words) for page in PAGES for words in commands(page))


def test_every_commands_help_has_an_example_that_quackd_takes():
    for name, target in COMMANDS.items():
        module, _, attribute = target.partition(":")
        for words, text in helps([name], getattr(import_module(module), attribute)):
            example = re.search(r"Example: `(?:\w+=\S+ )?quackd ([^`]*)`", text)
            assert example and parses(shlex.split(example[1])), words


@pytest.mark.parametrize("name", ["README.md", "task-files.md", "server.md", "bodies.md", "manipulation.md"])
def test_a_pages_commands_that_need_nothing_else_run_in_order(name, tmp_path):
    (page,) = (page for page in PAGES if page.name == name)
    (tmp_path / "nod.duck").write_text(blocks(ROOT / "docs" / "task-files.md", "yaml")[0], encoding="utf-8")
    runnable = [words for words in commands(page) if not ELSEWHERE.search(" ".join(words))]
    assert runnable
    for words in runnable:
        done = quackd(*words, cwd=tmp_path)
        assert done.returncode == 0, (words, done.stderr)


def test_the_first_program_in_the_manual_puts_a_cube_on_the_pad(tmp_path):
    (tmp_path / "nearest.py").write_text(blocks(ROOT / "docs" / "programs.md", "python")[0], encoding="utf-8")
    done = quackd("pilot", "--program", "nearest.py", cwd=tmp_path)
    assert "checked by the program" in done.stdout, done.stderr


def as_pattern(shown):
    """Matches the output that a page shows. `...` stands for anything, and times and dates may differ."""
    # The camera needs GL, which not every machine has.
    parts = (re.escape(part.strip("\n")) for part in shown.replace(", with a picture", "...").split("..."))
    return re.sub(r"\d+\\\.\d+|\d{8}\\-\d{6}", "[0-9.-]+", ".*".join(parts))


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    page = ROOT / "docs" / "tutorial.md"
    (tmp_path / "nod.duck").write_text(blocks(page, "yaml")[0], encoding="utf-8")
    (tmp_path / "nod.py").write_text(blocks(page, "python")[0], encoding="utf-8")
    # In place of the .venv that dev.py would install, one whose commands run this checkout.
    tools = tmp_path / ".venv" / "bin"
    tools.mkdir(parents=True)
    for name, command in {"quackd": QUACKD, "python": [sys.executable]}.items():
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
        (tools / name).chmod(0o755)
    (tools / "activate").write_text(f'PATH={shlex.quote(str(tools))}:"$PATH"\n', encoding="utf-8")
    (tmp_path / "dev.py").write_bytes((ROOT / "dev.py").read_bytes())
    (tmp_path / "pyproject.toml").touch()
    (tools.parent / "installed").touch()

    # The console runs until it is interrupted. Its own tests cover it, and the bundled tasks' cover arm-stack.
    lines = "".join(blocks(page, "sh")).splitlines()
    script = "\n".join(line for line in lines if line not in ("quackd console", "quackd pilot arm-stack"))
    done = subprocess.run(
        ["sh", "-ec", script.replace("~/.local/share/quackd-mcp", '"$QUACKD_HOME"')],
        cwd=tmp_path,
        env=os.environ | {"QUACKD_HOME": str(tmp_path / "home")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=100,
    )
    assert done.returncode == 0, done.stdout
    assert (tmp_path / "runs" / "report.html").exists()
    for shown in blocks(page, "text"):
        assert re.search(as_pattern(shown), done.stdout, re.S), f"{shown}\nis not in\n{done.stdout}"
