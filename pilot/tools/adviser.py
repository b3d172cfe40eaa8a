"""Adds skills and other servers' tools to a run: it extends the prompt, answers their calls, and adds warnings."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace

import anyio
from mcp import types
from pydantic import ValidationError

from pilot.checks.tool_results import strings
from pilot.common.calls import FinishedCall, ToolCall
from pilot.deciders.decider import Decider
from pilot.models.interface import ChatSetup
from pilot.records.events import Events
from pilot.runtime.adviser import Adviser
from pilot.runtime.prompt import MAX_ANSWER_CHARS
from pilot.tools.decisions import AdviceDecisions
from pilot.tools.mcp_servers import McpServers, McpTool
from pilot.tools.permission import GRANTS, REFUSALS, Permission, matches
from pilot.tools.skills import READ_SKILL, ReadSkillArgs, SkillLibrary, skills_prompt
from quackd_mcp.common.errors import QuackdError, UsageError, near_miss
from quackd_mcp.common.schema import explain
from quackd_mcp.common.text import clip
from quackd_mcp.contract.datasheet import RobotInfo
from quackd_mcp.contract.results import Gate, Result, State
from quackd_mcp.contract.terms import Briefing
from quackd_mcp.contract.transcript import AdviceRow, PermissionRow
from quackd_mcp.contract.verbs import TASK_TOOL_NAMES, VerbClass
from quackd_mcp.contract.wire import CLASS, GRIPS

_SERVERS_PROMPT = (
    "Tools named SERVER__TOOL belong to other servers, not to the robot. A person may be asked before each call."
)
_NOTES_SOURCE = "a note from an earlier run"
_DROPPABLE = (VerbClass.INTENT, VerbClass.CONFIRM, VerbClass.DANGEROUS)
# Results are cut to this length here, so that the checks read exactly what the model will.
_RESULT_CHARS = MAX_ANSWER_CHARS - 100


@dataclass(kw_only=True)
class ToolAdviser(Adviser):
    decider: Decider | None
    thresholds: Mapping[str, float]
    library: SkillLibrary
    servers: McpServers
    permission: Permission
    agents: Sequence[str] = ()
    goal: str | None = None
    required: Collection[str] = ()
    """The verbs that the task file says it needs."""

    def __post_init__(self) -> None:
        self._tools: dict[str, McpTool] = {}
        self._robot_tools: dict[str, types.Tool] = {}
        self._notices = list(self.library.notices)
        self._dry_run = False
        self._decisions = AdviceDecisions(None, {}, Events())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self.decider or nullcontext(), self.servers.running(), anyio.create_task_group() as background:
            self._loading = background.create_task(self._load())
            yield
            background.cancel_scope.cancel()

    async def _load(self) -> None:
        try:
            if self.decider and self.thresholds:
                self.decider.require_free_questions()
                await self.decider.load()
        except QuackdError as error:
            self._notices.append(f"running without routing, triage or checks: {error}")
            self.decider = None

    async def ready(self, info: RobotInfo, tools: Sequence[types.Tool]) -> list[str]:
        self._robot_tools, self._dry_run = {tool.name: tool for tool in tools}, info.dry_run
        for tool in await self.servers.tools():
            if tool.name in self._robot_tools or self._tools.setdefault(tool.name, tool) is not tool:
                self._notices.append(f"{tool.name} of {tool.server} is left out, since another tool has that name")
        await self._loading.wait()
        rules = self.permission.check_rules([*self._tools, *self.servers.turned_off], self.servers.unavailable())
        return [*self._notices, *self.servers.notices, *rules, *self._no_effect_notices()]

    def _no_effect_notices(self) -> list[str]:
        """Notices about options that can have no effect in this run."""
        unmatched = [name for name in self._tools if not matches(name, (*self.permission.allow, *self.permission.deny))]
        notices = []
        if unmatched and self.permission.ask is None:
            named = clip(", ".join(unmatched), 200)
            notices.append(f"nobody is at the terminal, so these are refused unless --allow-tool names them: {named}")
        if "topic" in self.thresholds and self._tools and not any(map(self._is_agent, self._tools)):
            notices.append("no tool is taken for an agent, so the topic check is idle; name one with --agent-tool")
        if skills := self.library.skills:
            unknown = self.library.named_in(self.goal or "")[1]
            notices += [f"${word} names no skill; {clip(near_miss(word, skills), 200)}" for word in unknown]
        return notices

    async def prepare(self, setup: ChatSetup, briefing: Briefing, events: Events) -> ChatSetup:
        self._decisions = decisions = AdviceDecisions(self.decider, self.thresholds, events)
        skills = self.library.possible_with(briefing.contract.allow)
        tools = [*setup.tools, *(tool.spec for name, tool in self._tools.items() if not self.permission.denies(name))]
        groups = self._groups({tool.name: tool.description for tool in tools})
        # These run concurrently, so that a decider that hangs costs only one timeout.
        async with anyio.create_task_group() as asking:
            routed = asking.create_task(self._skills(skills))
            unneeded = asking.create_task(decisions.unneeded_groups(self.goal or briefing.brief, groups))
            warning = asking.create_task(decisions.check("instructions", _NOTES_SOURCE, "\n\n".join(briefing.notes)))
        chosen = [self.library.skills[name] for name in routed.return_value]
        needed = {*self.required, *(verb for skill in chosen for verb in skill.requires)}
        dropped = {name for group in unneeded.return_value for name in groups[group]} - needed
        tools = [tool for tool in tools if tool.name not in dropped]
        servers_prompt = _SERVERS_PROMPT if any(tool.name in self._tools for tool in tools) else None
        reader = [READ_SKILL] if (skills or chosen) and READ_SKILL.name not in self._robot_tools else []
        # A denied tool stays in this list, so that a call to it gets the reason for its refusal.
        self.own_tools = [*(name for name in self._tools if name not in dropped), *(tool.name for tool in reader)]
        lines = [f"[skill: {skill.name}. Load it with read_skill and follow its steps.]" for skill in chosen]
        system = _joined(setup.system, servers_prompt, skills_prompt(skills) if skills else None)
        opening = _joined(setup.opening, warning.return_value, *lines)
        return replace(setup, system=system, opening=opening, tools=[*tools, *reader])

    async def _skills(self, skills: Mapping[str, str]) -> list[str]:
        if named := self.library.named_in(self.goal or "")[0]:
            row = AdviceRow(use="skills", outcome="named", answer=named, asked=0, latency_s=0, cost_usd=0)
            self._decisions.events.emit(row)
            return named
        picked = await self._decisions.pick_skill(self.goal, skills) if self.goal else None
        return [picked] if picked else []

    def _groups(self, descriptions: Mapping[str, str]) -> dict[str, dict[str, str]]:
        """Group the tools that routing may drop: by server, and the robot's into gripping and moving verbs."""
        groups: dict[str, dict[str, str]] = {}
        for name, description in descriptions.items():
            if name in self._tools:
                groups.setdefault(f"server {self._tools[name].server}", {})[name] = description
            elif name not in self.required and (meta := self._robot_tools[name].meta or {}).get(CLASS) in _DROPPABLE:
                groups.setdefault("gripping" if meta.get(GRIPS) else "moving", {})[name] = description
        return groups

    async def serve(self, call: ToolCall, state: State) -> Result:
        gate, summary = self._read_skill(call) if call.name == READ_SKILL.name else await self._call(call, state)
        return Result(ok=gate is None, gate=gate, summary=clip(summary, _RESULT_CHARS), state=state)

    def _read_skill(self, call: ToolCall) -> tuple[Gate | None, str]:
        try:
            return None, self.library.read(ReadSkillArgs.model_validate(dict(call.arguments)))
        except ValidationError as error:
            return "params", explain(error)
        except UsageError as error:
            return "params", str(error)

    async def _call(self, call: ToolCall, state: State) -> tuple[Gate | None, str]:
        tool = self._tools[call.name]
        if state.halted:
            return "halted", f"Halted by {state.halted}."
        if self._dry_run:
            return "dry_run", f"This is a dry run, so nothing was sent to {tool.server}."

        async def only_reads() -> bool:
            return not tool.declares_writing and await self._decisions.only_reads(call, tool.spec.description)

        ruling = await self.permission.decide(call, only_reads)
        self._decisions.events.emit(PermissionRow(name=call.name, id=call.id, ruling=ruling))
        if ruling not in GRANTS:
            return "allowlist" if ruling == "denied" else "confirm", REFUSALS[ruling]
        ok, text = await self.servers.call(tool, call.arguments)
        return None if ok else "failed", text

    async def warning(self, finished: FinishedCall) -> str | None:
        call, result, decisions = finished.call, finished.result, self._decisions
        source = f"the result of {call.name}"
        if call.name in self._robot_tools and call.name not in TASK_TOOL_NAMES:
            # The robot's server wrote `ok` and the summary. Only the data can hold text from a stranger.
            sentences = [text for text in strings(result.data) if " " in text]
            return await decisions.check("instructions", source, "\n\n".join(sentences))
        if call.name not in self._tools or result.gate not in (None, "failed"):
            return None
        question = "\n".join(strings(dict(call.arguments)))
        uses = ["instructions", "errors"] if result.ok else ["instructions"]
        if result.ok and question and self._is_agent(call.name):
            uses.append("topic")
        async with anyio.create_task_group() as asking:
            found = [asking.create_task(decisions.check(use, source, result.summary, question)) for use in uses]
        return "\n".join(filter(None, (each.return_value for each in found))) or None

    def _is_agent(self, name: str) -> bool:
        return matches(name, self.agents or ["*__ask*"])


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
