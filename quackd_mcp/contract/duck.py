"""A task file's header, in formats 0 to 4."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.schema import Invalid, KeyPath
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.fields import Section, Sentence, Sentences, Slug, Spec, Verbs
from quackd_mcp.contract.flock import Flock
from quackd_mcp.contract.terms import Budgets, Policy
from quackd_mcp.contract.verify import LOCATE, Expressions, needs_locate

NEWEST_FORMAT = 4
NO_FLOCKS = "a flock needs several robots under one coordinator, and a server drives one robot"


class VerbLists(Section):
    allow: Annotated[Verbs, Field(min_length=1)]
    confirm: Verbs = []


class Duck(Section):
    duck: Annotated[int, Field(ge=0, le=NEWEST_FORMAT)]
    name: Slug
    description: Sentence
    author: str | None = None
    verbs: VerbLists
    budgets: Budgets = Field(default_factory=Budgets)
    success: Annotated[Sentences, Field(min_length=1)]
    # Left out when empty, so that a task without it keeps the digest under which its learned choices are stored.
    verify: Expressions = Field([], exclude_if=lambda given: not given)
    abort_when: Sentences = []
    persona: str | None = None
    providers: list[str] = []
    learned_verbs: list[Any] = []
    flock: Flock | None = None
    requires: Verbs = []
    robots: dict[Slug, Spec] = {}
    """A file that names one robot has it under the key `robot`."""
    datasheet: Datasheet = Field(default_factory=Datasheet)
    policy: Policy = Field(default_factory=Policy)
    play: bool = False

    @field_validator("duck", mode="before")
    @classmethod
    def _true_is_one(cls, given: Any) -> Any:
        return 1 if str(given).lower() in ("true", "yes", "on") else given

    @field_validator("robots", mode="wrap")
    @classmethod
    def _one_robot(cls, given: Any, check: ValidatorFunctionWrapHandler) -> Any:
        return check({"robot": given} if isinstance(given, str) else given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for path, since in self._dated_keys():
            if since > self.duck:
                raise Invalid(f"needs format {since}, but the file says `duck: {self.duck}`", *path)
        for path, verbs in self._subsets():
            for index, verb in enumerate(verbs):
                if verb not in self.verbs.allow:
                    raise Invalid(f"'{verb}' is not in verbs.allow; {near_miss(verb, self.verbs.allow)}", *path, index)
        for path, message in self._clashes():
            raise Invalid(message, *path)
        return self

    def _dated_keys(self) -> Iterator[tuple[KeyPath, int]]:
        for key, since in (("requires", 1), ("robots", 1), ("datasheet", 2), ("policy", 3)):
            if key in self.model_fields_set and getattr(self, key):
                yield (key,), since
        if self.play:
            yield ("play",), 4
        if self.flock:
            yield from ((("flock", key), 1) for key in ("roles", "frame_hints") if key in self.flock.model_fields_set)
            if not self.flock.auction:
                yield ("flock", "allocation", "method"), 1
            yield from ((("flock", "roles", name, "needs"), 2) for name, role in self.flock.roles or () if role.needs)

    def _subsets(self) -> Iterator[tuple[KeyPath, list[str]]]:
        yield ("verbs", "confirm"), self.verbs.confirm
        yield ("requires",), self.requires
        for name, role in (self.flock and self.flock.roles) or ():
            yield ("flock", "roles", name, "requires"), role.requires

    def _clashes(self) -> Iterator[tuple[KeyPath, str]]:
        if "stop" in self.verbs.confirm:
            yield ("verbs", "confirm"), "stop never waits for a confirmation; take it out"
        if LOCATE not in self.verbs.allow:
            yield from self.verify_misfits("verbs.allow lacks")
        if self.learned_verbs:
            yield ("learned_verbs",), "must be empty; serve a learned policy with --policy, and allow manipulate"
        if "policy" in self.model_fields_set and "manipulate" not in self.verbs.allow:
            yield ("policy",), "needs manipulate in verbs.allow"
        if self.policy.instructions and "pick" in self.verbs.allow:
            yield ("policy", "instructions"), "pick takes any text, so it cannot be allowed beside these"
        if self.flock:
            yield from (
                ((key,), "cannot go with flock") for key in ("datasheet", "policy") if key in self.model_fields_set
            )
            if self.flock.auction and self.verbs.confirm:
                yield ("verbs", "confirm"), "an auction flock has nobody to confirm a call"
            if self.flock.auction and self.play:
                yield ("play",), "cannot go with an auction flock"

    def verify_misfits(self, lack: str) -> Iterator[tuple[KeyPath, str]]:
        """The expressions that could never be told without `locate`."""
        for index, expression in enumerate(self.verify):
            if needs_locate(expression):
                yield ("verify", index), f"this needs the verb {LOCATE}, which {lack}"

    def misfits(self, verbs: Collection[str], sheet: Datasheet) -> Iterator[tuple[KeyPath, str]]:
        """Why a body with these verbs and this sheet cannot run the task."""
        if self.flock:
            yield ("flock",), NO_FLOCKS
        # Format 0 has no `requires`, and needs all that it allows.
        path, needed = (("requires",), self.requires) if self.duck else (("verbs", "allow"), self.verbs.allow)
        for index, verb in enumerate(needed):
            if verb not in verbs:
                yield (*path, index), f"the task requires '{verb}', which this robot lacks; {near_miss(verb, verbs)}"
        if LOCATE not in verbs:
            yield from self.verify_misfits("this robot lacks; it comes with a camera or the simulator")
        if (self.datasheet.manipulator or sheet.manipulator or "none") == "none":
            for key in ("payload_kg", "reach_m"):
                if getattr(self.datasheet, key):
                    yield ("datasheet", key), "this robot has no manipulator"
