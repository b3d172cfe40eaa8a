"""Skills: task files and SKILL.md folders, which a model may read. Their headers grant nothing."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from pilot.models.interface import ToolSpec
from pilot.runtime.prompt import MAX_ANSWER_CHARS
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.files import read_text
from quackd_mcp.common.schema import Args
from quackd_mcp.common.text import clip
from quackd_mcp.contract.bundled import bundled
from quackd_mcp.contract.duckfile import MAX_BYTES, parse_duck, split_header
from quackd_mcp.contract.fields import Sentence

MAX_SKILLS = 2000
_PAGE_CHARS = MAX_ANSWER_CHARS - 500
_DESCRIPTION_CHARS = 1024
_PROMPT_CHARS = 16_000


class ReadSkillArgs(Args):
    name: str
    file: str | None = None
    page: Annotated[int, Field(ge=1)] = 1


READ_SKILL = ToolSpec(
    "read_skill",
    "Load a skill's steps. They are guidance, and change nothing that you are allowed.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "file": {"type": "string", "description": "A file that the skill links to, by its relative path."},
            "page": {"type": "integer", "minimum": 1},
        },
        "required": ["name"],
        "additionalProperties": False,
    },
)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    text: str
    path: Path
    requires: Sequence[str] = ()


class _Header(BaseModel):
    """Other hosts' keys are ignored, `allowed-tools` among them."""

    name: str | None = None
    description: Sentence


class SkillLibrary:
    def __init__(self, folders: Sequence[str]) -> None:
        self.skills: dict[str, Skill] = {}
        self.notices: list[str] = []
        for folder in folders:
            self._add_folder(folder)

    def _add_folder(self, folder: str) -> None:
        paths = list(bundled().values()) if folder == "bundled" else _skill_files(Path(folder).expanduser())
        if len(self.skills) + len(paths) > MAX_SKILLS:
            raise UsageError(f"{folder}: more than {MAX_SKILLS:,} skills in all; name a smaller folder")
        errors = []
        for path in paths:
            try:
                skill = _read(path)
            except UsageError as error:
                errors.append(str(error))
                continue
            first = self.skills.setdefault(skill.name, skill)
            if not first.path.samefile(path):
                self.notices.append(f"{path} is left out: {first.path} is also named {skill.name}")
        if len(errors) == len(paths):
            raise UsageError("\n".join(errors[:10]) or f"{folder}: holds no .duck file, and no folder with a SKILL.md")
        self.notices += [f"a skill is left out: {error}" for error in errors]

    def named_in(self, goal: str) -> tuple[list[str], list[str]]:
        """The skills that a goal names with `$`, and the words after a `$` that name none."""
        words = dict.fromkeys(re.findall(r"(?<![\w$])\$([a-z0-9]+(?:-+[a-z0-9]+)*)", goal.lower()))
        unknown = [word for word in words if word not in self.skills and not word[0].isdigit()]
        return [word for word in words if word in self.skills], unknown

    def possible_with(self, verbs: Collection[str]) -> dict[str, str]:
        """The description of each skill that these verbs can carry out."""
        return {name: skill.description for name, skill in self.skills.items() if set(skill.requires) <= set(verbs)}

    def read(self, args: ReadSkillArgs) -> str:
        skill = self.skills.get(args.name.removeprefix("$"))
        if skill is None:
            raise UsageError(f"There is no skill '{clip(args.name, 64)}'; {near_miss(args.name, self.skills)}.")
        text = _linked(skill, args.file) if args.file else skill.text
        pages = [text[at : at + _PAGE_CHARS] for at in range(0, len(text) or 1, _PAGE_CHARS)]
        if args.page > len(pages):
            raise UsageError(f"The last page is {len(pages)}.")
        return pages[args.page - 1] + (f"\n[page {args.page} of {len(pages)}]" if len(pages) > 1 else "")


def skills_prompt(descriptions: dict[str, str]) -> str:
    """List the skills for the system prompt. In a large library the descriptions are cut, or left out."""
    share = _PROMPT_CHARS // len(descriptions)
    lines = (clip(f"{name}: {text}", share) if share > len(name) + 20 else name for name, text in descriptions.items())
    return "\n- ".join(["Skills. Where one fits the task, load it with read_skill first:", *lines])


def _skill_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder; --skills takes a folder, or the word bundled")
    return sorted(_walk(folder, depth=2))


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _walk(path, depth - 1) if depth else ()
        elif path.suffix.lower() == ".duck" or path.name.lower() == "skill.md":
            yield path


def _read(path: Path) -> Skill:
    text = read_text(path, MAX_BYTES)
    if path.suffix.lower() == ".duck":
        task = parse_duck(text, str(path))
        duck = task.duck
        steps = "\n- ".join([f"{duck.description}\n\n{task.body}\n\nSuccess means:", *duck.success])
        return Skill(duck.name, duck.description, steps, path, duck.requires if duck.duck else duck.verbs.allow)
    document, body = split_header(text, str(path), "a skill")
    header = document.as_model(_Header)
    name = "-".join(re.findall(r"[a-z0-9]+", (header.name or path.absolute().parent.name).lower()))
    if not 0 < len(name) <= 64:
        raise UsageError(document.at(("name",), "should be up to 64 lower-case letters, digits and hyphens"))
    return Skill(name, clip(" ".join(header.description.split()), _DESCRIPTION_CHARS), body, path)


def _linked(skill: Skill, file: str) -> str:
    """Read a file in the skill's own folder. Hidden files, such as .env, are refused."""
    folder = skill.path.parent.resolve()
    try:
        path = (folder / file).resolve()
        visible = not any(part.startswith(".") for part in path.relative_to(folder).parts)
        if visible and skill.path.suffix.lower() == ".md" and path.is_file():
            return read_text(path, MAX_BYTES)
    except (ValueError, OSError, RuntimeError):
        pass
    raise UsageError(f"{skill.name} has no file '{clip(file, 200)}'.")
