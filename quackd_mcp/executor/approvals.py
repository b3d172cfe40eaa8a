"""Questions for a person. An answer covers one client's one call with those arguments, once, and expires."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quackd_mcp.contract.verbs import ASK_PERSON
from quackd_mcp.executor.lease import Client

QUESTION_S = 300.0
# Long enough to click in the console, go back to a chat and have the model call again.
ANSWER_S = 120.0
MAX_QUESTIONS = 50
# Far longer than a lease lasts, so that a busy machine does not make a question flicker.
SILENCE_S = 2.0


@dataclass
class PersonQuestion:
    id: str
    client: Client
    tool: str
    arguments: Mapping[str, Any]
    text: str
    expires_at: float
    heard_at: float
    """When its client last sent anything."""
    answer: bool | str | None = None
    """A yes or a no. A question that wants text is answered with words, or declined with a no."""

    @property
    def wants_text(self) -> bool:
        return self.tool == ASK_PERSON

    def abandoned(self, now: float) -> bool:
        """Whether its client has died. That can be told only of a client that sends heartbeats."""
        return self.client.heartbeats and now > self.heard_at + SILENCE_S

    def covers(self, client: Client, tool: str, arguments: Mapping[str, Any]) -> bool:
        return (self.client.id, self.tool, self.arguments) == (client.id, tool, arguments)


class Approvals:
    def __init__(self) -> None:
        self._questions: list[PersonQuestion] = []

    def waiting(self, now: float) -> list[PersonQuestion]:
        return [question for question in self._live(now) if question.answer is None]

    def ask(self, client: Client, tool: str, arguments: Mapping[str, Any], text: str, now: float) -> PersonQuestion:
        for question in self.waiting(now):
            if question.covers(client, tool, arguments):
                return question
        question = PersonQuestion(secrets.token_hex(6), client, tool, arguments, text, now + QUESTION_S, now)
        self._questions = [*self._questions, question][-MAX_QUESTIONS:]
        return question

    def heard(self, client: Client, now: float) -> None:
        for question in self._questions:
            if question.client.id == client.id:
                question.heard_at = now

    def find(self, question_id: str, now: float) -> PersonQuestion | None:
        return next((question for question in self._live(now) if question.id == question_id), None)

    def answer(self, question_id: str, given: bool | str, now: float) -> PersonQuestion | None:
        """Record an answer, unless the question has one already or has expired. Words are never a yes."""
        question = self.find(question_id, now)
        if question is None or question.answer is not None:
            return None
        words = given.strip() if isinstance(given, str) else ""
        question.answer = (words or False) if question.wants_text else given is True
        question.expires_at = now + ANSWER_S
        return question

    def take(self, client: Client, tool: str, arguments: Mapping[str, Any], now: float) -> bool | str | None:
        """Use up the answer to this call, if there is one."""
        for question in self._live(now):
            if question.answer is not None and question.covers(client, tool, arguments):
                self._questions.remove(question)
                return question.answer
        return None

    def void(self, client: Client | None = None, tool: str | None = None) -> None:
        """Drop questions and answers: all of them, or those of one client, of one tool, or of both."""
        self._questions = [
            kept for kept in self._questions if (client and kept.client.id != client.id) or (tool and kept.tool != tool)
        ]

    def _live(self, now: float) -> list[PersonQuestion]:
        self._questions = [question for question in self._questions if now < question.expires_at]
        return self._questions
