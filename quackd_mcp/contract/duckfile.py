"""Reading a task file: a YAML header between two `---` lines, then Markdown for the model."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.files import read_text
from quackd_mcp.common.text import clip
from quackd_mcp.common.yamlfile import MAX_ERRORS, Document, unfenced
from quackd_mcp.contract.bundled import bundled
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.duck import Duck

MAX_BYTES = 256 * 1024
# A server reads a client's header between two calls, and a stop would wait for it.
MAX_HEADER_VALUES = 2000


@dataclass(frozen=True)
class DuckFile:
    text: str
    duck: Duck
    body: str
    """The Markdown under the header."""
    header: Document
    path: Path | None = None

    @property
    def scene(self) -> Path | None:
        """The simulator's scene for this task, if one lies beside the file as NAME.scene.yaml."""
        beside = self.path and self.path.with_name(f"{self.path.stem}.scene.yaml")
        return beside if beside and beside.is_file() else None

    def fit(self, verbs: Collection[str], sheet: Datasheet) -> list[str]:
        """Raise if a body cannot run this task. Otherwise return a notice for each verb that it must drop."""
        if misfits := [self.header.at(*misfit) for misfit in islice(self.duck.misfits(verbs, sheet), MAX_ERRORS)]:
            raise UsageError("\n".join(misfits))
        return [f"'{verb}' is dropped: this robot lacks it" for verb in self.duck.verbs.allow if verb not in verbs]


def split_header(text: str, source: str, what: str = "a task file") -> tuple[Document, str]:
    """The YAML between the two `---` lines, and the Markdown under them."""
    lines = unfenced(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")).split("\n")
    top = next((at for at, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), 0)
    if lines[top].strip() != "---":
        raise UsageError(f"{source}:{top + 1}: {what} starts with a line of three hyphens, `---`, then its header")
    end = next((at for at in range(top + 1, len(lines)) if lines[at].strip() == "---"), None)
    if end is None:
        raise UsageError(f"{source}:{top + 1}: the header that opens here needs a closing `---` line")
    header = Document("\n".join([*lines[top + 1 : end], ""]), source, first_line=top + 2, most_values=MAX_HEADER_VALUES)
    body = "\n".join(map(str.rstrip, lines[end + 1 :])).strip()
    if not body:
        raise UsageError(f"{source}:{end + 1}: describe the task for the model under this line")
    return header, body


def parse_duck(text: str, source: str) -> DuckFile:
    if len(text) > MAX_BYTES:
        raise UsageError(f"{source}: larger than the limit of {MAX_BYTES // 1024} KiB")
    header, body = split_header(text, source)
    return DuckFile(text, header.as_model(Duck), body, header)


def bundled_duck(name: str) -> DuckFile:
    path = bundled().get(name.removesuffix(".duck"))
    if path is None:
        raise UsageError(f"no task named '{clip(name, 200)}'; {near_miss(Path(name).stem, bundled())}")
    return replace(parse_duck(read_text(path, MAX_BYTES), path.name), path=path)


def find_duck(name: str) -> DuckFile:
    """A path first, then a bundled name, each with or without `.duck`."""
    for path in (Path(name), Path(f"{name}.duck")):
        if path.exists() and not path.is_dir():
            return replace(parse_duck(read_text(path, MAX_BYTES), str(path)), path=path)
    if Path(name).name != name:
        raise UsageError(f"{name}: {'a folder, and no task file' if Path(name).is_dir() else 'no such file'}")
    return bundled_duck(name)


def goal_duck(goal: str, verbs: Collection[str]) -> DuckFile:
    """The task for a bare goal: these verbs, the default budgets and both abort rules."""
    duck = Duck.model_validate(
        {
            "duck": 1,
            "name": "goal",
            "description": goal,
            "verbs": {"allow": list(verbs)},
            "success": ["The goal is met, as far as the robot's own readings can show."],
            "abort_when": ["Battery below 15%", "Same verb fails 3 times in a row"],
        }
    )
    return DuckFile(goal, duck, "", Document("", "goal"))
