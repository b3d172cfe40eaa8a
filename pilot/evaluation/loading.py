"""Finding a file of cases, and reading it with the model for its `use`."""

from pathlib import Path

from pilot.evaluation.case_sets import CaseSet, SkillCases, TextCase, TextCases, ToolCases, TopicCase, TriageCases
from pilot.evaluation.stepper_cases import StepperCases
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.files import read_text
from quackd_mcp.common.text import clip
from quackd_mcp.common.yamlfile import MAX_BYTES, Document

CASE_SETS: dict[str, type[CaseSet]] = {
    "skills": SkillCases,
    "tools": ToolCases,
    "triage": TriageCases,
    "instructions": TextCases[TextCase],
    "errors": TextCases[TextCase],
    "topic": TextCases[TopicCase],
    "stepper": StepperCases,
}
"""The model for each use. The package also bundles one set of cases for each use, under that name."""


def read_cases(name: str) -> CaseSet:
    """Read the file of that name or, if there is none, the bundled set."""
    path = Path(name).expanduser()
    if path.is_dir() or not path.exists():
        if name not in CASE_SETS:
            raise UsageError(f"no file or bundled set '{clip(name, 200)}'; {near_miss(name, [*CASE_SETS, 'all'])}")
        path = Path(__file__).parent / "cases" / f"{name}.yaml"
    document = Document(read_text(path, MAX_BYTES), str(path))
    use = str(document.value.get("use") or "") if isinstance(document.value, dict) else ""
    if use not in CASE_SETS:
        raise UsageError(document.at(("use",), f"say what these cases test; {near_miss(use, CASE_SETS)}"))
    return document.as_model(CASE_SETS[use])
