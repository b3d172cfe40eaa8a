"""Finding a set of cases, and reading it in the shape of its use."""

from pathlib import Path

from pilot.evaluation.case_sets import CaseSet, SkillCases, TextCases, ToolCases, TopicCases, TriageCases
from pilot.evaluation.stepper_cases import TurnCases
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.files import read_text
from quackd_mcp.common.text import clip
from quackd_mcp.common.yamlfile import MAX_BYTES, Document

SHAPES: dict[str, type[CaseSet]] = {
    "skills": SkillCases,
    "tools": ToolCases,
    "triage": TriageCases,
    "instructions": TextCases,
    "errors": TextCases,
    "topic": TopicCases,
    "stepper": TurnCases,
}
"""By use. The package holds one set for each, under that name."""


def read_cases(name: str) -> CaseSet:
    """A file first, then a bundled set."""
    path = Path(name).expanduser()
    if path.is_dir() or not path.exists():
        if name not in SHAPES:
            raise UsageError(f"no file or bundled set '{clip(name, 200)}'; {near_miss(name, [*SHAPES, 'all'])}")
        path = Path(__file__).parent / "cases" / f"{name}.yaml"
    document = Document(read_text(path, MAX_BYTES), str(path))
    use = str(document.value.get("use") or "") if isinstance(document.value, dict) else ""
    if use not in SHAPES:
        raise UsageError(document.at(("use",), f"say what these cases test; {near_miss(use, SHAPES)}"))
    return document.as_model(SHAPES[use])
