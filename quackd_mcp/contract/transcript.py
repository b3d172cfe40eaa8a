"""The rows of a run's `transcript.jsonl`, for everything that writes or reads them. docs/records.md explains them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, dataclass_transform

FORMAT = 1
"""The version of the transcript and the summary."""
TRANSCRIPT = "transcript.jsonl"

Json = Mapping[str, Any]
Chooser = Literal["model", "plan", "program", "stepper"]
CheckedBy = Literal["task", "program", "model"]

_KINDS: dict[str, type["Row"]] = {}


@dataclass_transform(kw_only_default=True)
class Row:
    """A row holds exactly the fields that it was given, so `vars(row)` is its line in the file.

    A field that is left out reads as its default. Without a default it raises `AttributeError`, so a reader meets only
    the damage that concerns it. Values from a file are not checked against these types.
    """

    kind: ClassVar[str]
    t: float = 0

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls.kind, _KINDS[kind] = kind, cls

    def __init__(self, /, **fields: Any) -> None:
        vars(self).update(fields)


def parse_row(fields: Json) -> Row:
    """The row for one line's JSON. A kind that this release does not know is a bare `Row`."""
    return _KINDS.get(fields["kind"], Row)(**fields)


class RunIdentity(Row):
    """What the first and the last row both say of a run."""

    format: int
    version: str
    command: Sequence[str]
    started_at: str
    connect_s: float
    duck: str = ""
    run_name: str | None = None
    robot: str = ""
    hardware: bool
    dry_run: bool
    transport: str
    provider: str = ""
    model: str = ""
    price: Json | None
    folder: str


class RunStartRow(RunIdentity, kind="run_start"):
    digest: str
    goal: str = ""
    still_verbs: Sequence[str] = ()
    """The robot's tools that move nothing."""
    contract: Json
    camera: bool
    plans: bool = True
    memory: bool
    seed: int | None = None
    decision_llm: Json | None = None
    decision_price: Json | None = None
    decision_floors: Mapping[str, float] | None = None


class RunEndRow(RunIdentity, kind="run_end"):
    outcome: str
    reason: str
    checked_by: CheckedBy | None = None
    """What a success rests on. Any other outcome has none."""
    steps: int
    wall_s: float
    elapsed_s: float
    ended_at: str
    llm_calls: int
    turns: Mapping[Chooser, int]
    llm_latency_s: float
    llm_latency_p50_s: float | None
    llm_latency_p90_s: float | None
    llm_latency_max_s: float | None
    usage: Mapping[str, int]
    cost_usd: float | None
    advice: Json | None = None
    final_state: Json
    decision: Json | None = None


class NoteRow(Row, kind="note"):
    text: str


class PromptRow(Row, kind="prompt"):
    system_prompt: str
    opening: str
    tools: Sequence[str]


class StepRow(Row):
    step: int = 0
    """How many steps had been spent before this row."""


class FrameRow(StepRow, kind="frame"):
    path: str
    age_s: float


class ModelRow(StepRow):
    provider: str
    model: str
    text: str


class ObservationRow(ModelRow, kind="observation"):
    budget: str
    has_image: bool


class LlmRow(ModelRow, kind="llm"):
    tool_calls: Sequence[Json]
    stop_reason: str | None
    latency_s: float = 0
    usage: Mapping[str, int]
    cost_usd: float | None = None
    llm_calls: int


class PlanBrokenRow(StepRow, kind="plan_broken"):
    why: str
    dropped: Sequence[str]


class ProgramRow(StepRow, kind="program"):
    """A program begins. The rows that follow give their `line` in this code."""

    code: str
    source: str = "agent"
    """Who started it: `agent`, `decision` or `operator`."""
    routine: str | None = None
    arguments: Json | None = None


class ProgramEndRow(StepRow, kind="program_end"):
    ending: Literal["finished", "broken", "paused"]
    """A paused program may go on, with no new `program` row."""
    line: int | None = None
    why: str = ""


class CheckRow(StepRow, kind="check"):
    by: Literal["program", "task"]
    claim: str
    """A program's words, or one expression of the task's `verify`."""
    passed: bool | None
    """None when it could not be told."""
    line: int | None = None
    readings: Sequence[str] = ()
    """What was read for it, or why it could not be told."""


class ChooseRow(StepRow, kind="choose"):
    question: str
    options: Sequence[str]
    answer: str
    by: Literal["stepper", "model"]
    line: int | None = None


class PrintRow(StepRow, kind="print"):
    text: str


class CallRow(StepRow):
    source: str = "agent"
    planned: bool = False
    line: int | None = None
    """For a program's call, its line in the code."""

    @property
    def chooser(self) -> Chooser:
        """Who took the call's turn. A plan's first call is the model's, because that one was waited for."""
        if self.source == "program":
            return "program"
        return "stepper" if self.source == "decision" else "plan" if self.planned else "model"


class VerbStartRow(CallRow, kind="verb_start"):
    name: str
    canonical: str
    id: str
    params: Json


class ResultRow(CallRow):
    ok: bool
    gate: str | None = None
    summary: str = ""
    elapsed_s: float = 0
    person_s: float = 0
    """How much of that was spent waiting for a person's answer."""


class VerbEndRow(ResultRow, kind="verb_end"):
    name: str
    canonical: str
    outcome: str
    data: Json | None = None
    state: Json | None = None


# These three hold a model's arguments as it sent them, even if the server refused them.
class AssessRow(ResultRow, kind="assess"):
    verdict: Any = None
    reason: Any
    needs: Any
    estimates: Any
    limits_consulted: Any


class MemoryRow(ResultRow, kind="memory"):
    text: Any
    tags: Any


class DeclareRow(ResultRow, kind="declare"):
    outcome: str = ""
    reason: Any


class DecisionRow(StepRow, kind="decision"):
    turn: int = 0
    mode: str = "on"
    llm: str
    model: str | None
    labels: Sequence[str]
    trimmed: Sequence[str]
    choice: str | None = None
    call: Json | None
    confidence: float | None
    floor: float | None
    gate: str
    why: str
    latency_s: float = 0
    beside: bool = False
    question: str | None = None
    """Present when a program's `choose` asked, and the labels are its options."""
    state_chars: int | None = None
    state_tokens_est: int | None = None
    server_confidence: float | None = None
    probabilities: Mapping[str, float] | None = None
    done: float | None = None
    need_human: float | None = None
    feasible: str | None = None
    usage: Mapping[str, int] | None = None
    usage_estimated: bool = False
    cost_usd: float | None = None
    error: str | None = None

    @property
    def verb_class(self) -> str | None:
        """The field `class`, which Python does not allow as a name."""
        return vars(self).get("class")


class ComparisonRow(StepRow, kind="decision_check"):
    """The decider's answer beside the model's."""

    turn: int = 0
    decision_choice: str | None = None
    decision_confidence: float | None = None
    decision_gate: str | None = None
    decision_latency_s: float | None
    decision_cost_usd: float | None
    model_verb: str | None
    model_arguments: Json | None
    model_label: str = "another call"
    llm_latency_s: float
    llm_usage: Mapping[str, int]
    llm_cost_usd: float | None
    agree: bool = False
    same_verb: bool
    would_have_acted: bool


class ShadowRow(ComparisonRow, kind="decision_shadow"):
    """A comparison in shadow mode."""


class AdviceRow(Row, kind="advice"):
    """Each use adds the fields of its own answer, which docs/advice.md lists."""

    use: str
    outcome: str
    answer: Any = None
    asked: int
    latency_s: float
    cost_usd: float


class PermissionRow(Row, kind="permission"):
    name: str
    id: str
    ruling: str
