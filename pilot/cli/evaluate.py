"""`quackd eval`."""

import json
from collections.abc import Mapping
from typing import Annotated

import anyio
from cyclopts import Parameter

from pilot.cli.decision import NO_DECIDER, DeciderFlags
from pilot.cli.progress import Progress
from pilot.common.environment import load_env
from pilot.deciders.decider import Decider
from pilot.evaluation.case_sets import CaseSet
from pilot.evaluation.loading import CASE_SETS, read_cases
from pilot.evaluation.scores import Scores
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.text import printable

_FORMAT = 1
_TIMEOUT_S = 60


def evaluate(
    *cases: str,
    show_cases: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    decision: DeciderFlags = NO_DECIDER,
) -> int:
    """Score a decider on labelled cases: hit, wrong, miss and extra at each threshold. Exits 1 if any went unanswered.

    Example: `quackd eval skills triage --decision-llm kev`

    Args:
        cases: Files of cases, or bundled sets: skills, tools, triage, instructions, errors, topic, stepper, or all.
        show_cases: Also list each case with its answer.
        as_json: Print one JSON object for each set.
    """
    load_env()
    if not cases:
        raise UsageError(f"give a file of cases, or a bundled set: {', '.join(CASE_SETS)} or all")
    sets = {name: read_cases(name) for given in cases for name in (CASE_SETS if given == "all" else [given])}
    decider = decision.decider(_TIMEOUT_S)
    if decider is None:
        raise UsageError("name the decider to score: --decision-llm NAME (or QUACKD_DECISION_LLM)")
    decider.require_free_questions()
    return anyio.run(_score, sets, decider, as_json, show_cases)


async def _score(sets: Mapping[str, CaseSet], decider: Decider, as_json: bool, show_cases: bool) -> int:
    progress, unanswered = Progress(), False
    async with decider:
        await decider.load()
        for name, cases in sets.items():
            scores = Scores(name, cases.use, progress.show)
            await cases.score(decider, scores)
            progress.clear()
            # The table of a decider that never answered would look like that of a cautious one.
            if scores.errors and not scores.latencies_s:
                raise QuackdError(f"{decider.entry.name} answered no case of {name}: {scores.errors[0]}")
            unanswered |= bool(scores.errors)
            if as_json:
                print(json.dumps({"format": _FORMAT, "decider": decider.identity(), **scores.data()}), flush=True)
            else:
                print(printable("\n".join(scores.markdown(show_cases))), end="\n\n", flush=True)
    return int(unanswered)
