"""The file of questions that `quackd decide` reads."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from pilot.deciders.interface import MAX_QUESTIONS, Question, QuestionType
from quackd_mcp.common.schema import Invalid
from quackd_mcp.contract.fields import Section, Sentence, shaped

_NOUL_KEYS = {"true": "true", "yes": "true", "false": "false", "no": "false"}


class QuestionSpec(Section):
    type: QuestionType
    instructions: Any
    criteria: Any = None

    @model_validator(mode="after")
    def _valid(self) -> Self:
        self.question().validate()
        return self

    def question(self) -> Question:
        criteria = self.criteria
        if self.type == "noul" and isinstance(criteria, dict):
            criteria = {_NOUL_KEYS.get(key.lower(), key): text for key, text in criteria.items()}
        return Question(self.type, self.instructions, criteria)


class QuestionFile(Section):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    name: Annotated[str, shaped(r"[A-Za-z][A-Za-z0-9_-]{0,63}", "up to 64 letters, digits, _ and -")] | None = None
    description: Sentence | None = None
    decider: str | None = None
    url: str | None = None
    timeout_s: Annotated[float, Field(gt=0, le=3600)] | None = None
    questions: Annotated[dict[str, QuestionSpec], Field(min_length=1, max_length=MAX_QUESTIONS)]

    @model_validator(mode="before")
    @classmethod
    def _no_tools(cls, data: Any) -> Any:
        for key in ("tools", "mcpServers", "verbs"):
            if isinstance(data, dict) and key in data:
                raise Invalid("a decider only answers questions and never calls a tool; take this out", key)
        return data

    @field_validator("url")
    @classmethod
    def _http(cls, url: str) -> str:
        if not url.startswith(("http://", "https://")):
            raise ValueError("write it as http://HOST:PORT")
        return url
