"""What a report knows of one run, and where runs are found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pilot.evaluation.thresholds import Case
from pilot.stepper.gates import FLOORS, Floors
from quackd_mcp.common.errors import UsageError
from quackd_mcp.contract.transcript import TRANSCRIPT

CUT_OFF = "cut off"


@dataclass
class RunEvent:
    """One line of a run's story: a call with its result, or something that was said, seen or checked."""

    start_s: float
    who: str
    text: str
    is_turn: bool = False
    """Whether it is a call. `who` is then its chooser."""
    result: str = ""
    ok: bool = True
    line: int | None = None
    picture: str | None = None
    """The path of a camera frame, as the transcript gives it."""


@dataclass(frozen=True)
class Span:
    source: str
    """What was waited for; or shadow, for an answer that nothing waited for."""
    start_s: float
    seconds: float
    what: str


@dataclass
class RecordedProgram:
    title: str
    lines: list[str]
    ending: str = "no ending was recorded"
    broken_at: int | None = None


@dataclass(frozen=True)
class RecordedCheck:
    by: str
    claim: str
    passed: bool | None
    readings: str

    @property
    def verdict(self) -> str:
        return {True: "passed", False: "failed", None: "could not be told"}[self.passed]


@dataclass
class RecordedDecision:
    """One turn that the stepper saw."""

    turn: float
    step: float
    gate: str
    shadow: bool
    choice: str | None
    confidence: float | None
    verb_class: str | None
    for_program: bool
    """Whether it answered a program's `choose`, which is no turn of a streak."""
    case: Case | None = None
    """Its answer beside the model's, if they were compared."""


@dataclass
class RecordedRun:
    path: Path
    setup: dict[str, str] = field(default_factory=lambda: dict.fromkeys(("task", "robot", "model", "decider"), ""))
    digest: str = ""
    goal: str = ""
    started_at: str = ""
    floors: Floors = field(default_factory=lambda: FLOORS)
    outcome: str = CUT_OFF
    reason: str = "Its record has no ending: it was killed, or is still going."
    checked_by: str | None = None
    wall_s: float = 0
    llm_calls: int = 0
    events: list[RunEvent] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    programs: list[RecordedProgram] = field(default_factory=list)
    checks: list[RecordedCheck] = field(default_factory=list)
    decisions: list[RecordedDecision] = field(default_factory=list)
    model_usd: float | None = 0
    """None when the model has no price."""
    stepper_usd: float = 0
    advice_usd: float = 0
    estimated: bool = False
    damaged: int = 0
    """Lines that could not be read."""

    @property
    def turns(self) -> list[RunEvent]:
        return [event for event in self.events if event.is_turn]

    @property
    def finished(self) -> bool:
        """False if it was killed or interrupted, so that its time and cost are those of a part of a run."""
        return self.outcome != CUT_OFF and (self.outcome, self.reason) != ("aborted", "interrupted")

    @property
    def checked(self) -> bool:
        return self.checked_by in ("task", "program")


def transcripts(paths: Sequence[Path]) -> list[Path]:
    """The transcripts in run folders, in folders of runs, or named themselves. Each appears once."""
    found: dict[Path, Path] = {}
    for path in paths:
        own = path if path.is_file() and path.suffix == ".jsonl" else path / TRANSCRIPT
        inside = [own] if own.is_file() else sorted(path.glob(f"*/{TRANSCRIPT}"))
        # A shell's `runs/*` also matches the page that an earlier report left there.
        if not inside and not (path.suffix == ".html" and path.is_file() and len(paths) > 1):
            why = f"holds no {TRANSCRIPT}, and no run folders" if path.exists() else "no such folder"
            raise UsageError(f"{path}: {why}")
        found |= {each.resolve(): each for each in inside}
    if not found:
        raise UsageError("give a run's folder, or a folder of runs")
    return list(found.values())
