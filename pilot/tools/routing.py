"""Asking which skill a goal calls for, and which groups of tools it needs."""

from collections.abc import Iterator, Mapping
from typing import Any

from pilot.deciders.decider import size
from pilot.deciders.interface import Questions
from pilot.deciders.request_group import Finding, RequestGroup, room
from quackd_mcp.common.text import clip

NO_SKILL = "no_skill"
"""No skill can have this name, because of its underscore."""

_MOST_DESCRIPTION = 400
_MOST_QUESTIONS = 64


async def pick_skill(sitting: RequestGroup, goal: str, skills: Mapping[str, str]) -> Finding:
    """More skills than one question holds are asked in heats, whose winners meet in the next round."""
    running = {name: _one_line(description) for name, description in skills.items()}
    sureness = dict.fromkeys(skills, 1.0)
    while True:
        heats = list(_heats(running, sitting.decider.entry.most_options - 1, room(sitting.decider) - size(goal)))
        replies = await sitting.ask_each([(goal, _skill_question(heat)) for heat in heats])
        if sitting.trouble:
            return Finding()
        answers = [reply["skill"] for reply in replies if reply]
        # A skill is no surer than its least sure round.
        sureness = {
            answer.choice: min(answer.confidence, sureness[answer.choice])
            for answer in answers
            if answer.choice in running
        }
        if not sureness:
            return Finding(None, min(answer.confidence for answer in answers))
        if len(sureness) == 1:
            return Finding(*sureness.popitem())
        running = {name: running[name] for name in sureness}


def _skill_question(skills: Mapping[str, str]) -> Questions:
    criteria = {**skills, NO_SKILL: "Something else, which none of these skills covers."}
    return {"skill": {"type": "choice", "instructions": "Which skill does this request ask for?", "criteria": criteria}}


def _heats(skills: Mapping[str, str], most: int, chars: int) -> Iterator[dict[str, str]]:
    heat: dict[str, str] = {}
    for name, description in skills.items():
        # Two at least, so that each round is smaller than the last.
        if len(heat) >= 2 and (len(heat) >= most or size(_skill_question(heat | {name: description})) > chars):
            yield heat
            heat = {}
        heat[name] = description
    yield heat


async def needs(sitting: RequestGroup, task: str, groups: Mapping[str, Mapping[str, str]]) -> dict[str, float]:
    """The chance that each group is needed, given its tools and their descriptions. Any trouble gives none.

    A group with too many tools to name is not asked about, since the one left unnamed could be the one needed.
    """
    most = room(sitting.decider) // 3
    asked = [(name, question) for name, tools in groups.items() if (question := _need_question(tools, most))]
    numbered = [(f"group_{at}", question) for at, (_, question) in enumerate(asked)]
    requests = [(task, dict(numbered[at : at + _MOST_QUESTIONS])) for at in range(0, len(asked), _MOST_QUESTIONS)]
    chances = [answer.noul for reply in await sitting.ask_each(requests) if reply for answer in reply.values()]
    return {} if sitting.trouble else {name: chance for (name, _), chance in zip(asked, chances, strict=True)}


def _need_question(tools: Mapping[str, str], most: int) -> dict[str, Any] | None:
    described = (f"{name} ({_one_line(text).partition('. ')[0].removesuffix('.')})" for name, text in tools.items())
    for listed in (", ".join(described), ", ".join(tools)):
        if len(listed) <= most:
            # With no opposite to weigh it against, a classifier gives a low figure to whatever a task does not state.
            sides = {"true": f"The task involves one of these: {listed}.", "false": "The task involves none of them."}
            return {"type": "noul", "instructions": "Does this task need any of these tools?", "criteria": sides}
    return None


def _one_line(text: str) -> str:
    return clip(" ".join(text.split()), _MOST_DESCRIPTION)
