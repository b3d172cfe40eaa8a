"""Asking which skill a goal calls for, and which groups of tools it needs."""

from collections.abc import Iterator, Mapping

from pilot.checks.findings import Finding
from pilot.deciders.interface import MAX_QUESTIONS, Question, size
from pilot.deciders.request_group import RequestGroup
from quackd_mcp.common.text import clip

NO_SKILL = "no_skill"
"""No skill can have this name, because of its underscore."""

_MAX_DESCRIPTION_CHARS = 400


async def pick_skill(requests: RequestGroup, goal: str, skills: Mapping[str, str]) -> Finding:
    """If one question cannot hold all the skills, ask in batches, and then choose among the batches' winners."""
    candidates = {name: one_line(description) for name, description in skills.items()}
    confidences = dict.fromkeys(skills, 1.0)
    while True:
        max_chars = requests.decider.context_chars - size(goal)
        batches = _batches(candidates, requests.decider.entry.most_options - 1, max_chars)
        replies = await requests.ask_each([(goal, {"skill": _skill_question(batch)}) for batch in batches])
        if requests.error:
            return Finding()
        answers = [reply["skill"] for reply in replies if reply]
        # A skill's confidence is the lowest that it had in any round.
        confidences = {
            answer.choice: min(answer.confidence, confidences[answer.choice])
            for answer in answers
            if answer.choice in candidates
        }
        if not confidences:
            return Finding(None, min(answer.confidence for answer in answers))
        if len(confidences) == 1:
            return Finding(*confidences.popitem())
        candidates = {name: candidates[name] for name in confidences}


def _skill_question(skills: Mapping[str, str]) -> Question:
    criteria = {**skills, NO_SKILL: "Something else, which none of these skills covers."}
    return Question("choice", "Which skill does this request ask for?", criteria)


def _batches(skills: Mapping[str, str], max_skills: int, max_chars: int) -> Iterator[dict[str, str]]:
    batch: dict[str, str] = {}
    for name, description in skills.items():
        # A batch holds at least two skills, so that each round is smaller than the last.
        if len(batch) >= 2 and (
            len(batch) >= max_skills or size(_skill_question(batch | {name: description}).wire()) > max_chars
        ):
            yield batch
            batch = {}
        batch[name] = description
    yield batch


async def need_probabilities(
    requests: RequestGroup, task: str, groups: Mapping[str, Mapping[str, str]]
) -> dict[str, float]:
    """The probability that the task needs each group of tools, or an empty mapping if any request failed.

    A group with too many tools to name is not asked about, since the one left unnamed could be the one needed.
    """
    max_chars = requests.decider.context_chars // 3
    asked = {name: question for name, tools in groups.items() if (question := _need_question(tools, max_chars))}
    numbered = [(f"group_{at}", question) for at, question in enumerate(asked.values())]
    batches = [(task, dict(numbered[at : at + MAX_QUESTIONS])) for at in range(0, len(asked), MAX_QUESTIONS)]
    probabilities = [answer.noul for reply in await requests.ask_each(batches) if reply for answer in reply.values()]
    return {} if requests.error else dict(zip(asked, probabilities, strict=True))


def _need_question(tools: Mapping[str, str], max_chars: int) -> Question | None:
    described = (f"{name} ({one_line(text).partition('. ')[0].removesuffix('.')})" for name, text in tools.items())
    for listed in (", ".join(described), ", ".join(tools)):
        if len(listed) <= max_chars:
            # Without a description of "false", a classifier gives a low probability to whatever a task leaves unsaid.
            sides = {"true": f"The task involves one of these: {listed}.", "false": "The task involves none of them."}
            return Question("noul", "Does this task need any of these tools?", sides)
    return None


def one_line(text: str) -> str:
    return clip(" ".join(text.split()), _MAX_DESCRIPTION_CHARS)
