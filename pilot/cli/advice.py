"""The pilot's flags for skills, other servers' tools, routing, triage and checks."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from pilot.cli.decision import DeciderOptions
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.text import clip

if TYPE_CHECKING:
    from pilot.runtime.adviser import Adviser
    from quackd_mcp.contract.duckfile import DuckFile

_TIMEOUT_S = 2
_CHECKS = ("instructions", "errors", "topic")
_Many = Annotated[tuple[str, ...], Parameter(show_default=False)]


@dataclass(frozen=True, kw_only=True)
class AdviceOptions:
    skills: _Many = ()
    """A folder of task files and SKILL.md folders that the model may read, or `bundled`. A decider picks one for a
    --goal. Repeatable."""
    mcp_config: Path | None = None
    """A JSON file of mcpServers, whose tools the model gets as SERVER__TOOL. You are asked before each call."""
    allow_tool: _Many = ()
    """Another server's tool that needs no asking, such as lab__search or 'lab__read*'. Repeatable."""
    deny_tool: _Many = ()
    """Another server's tool that is never called, whatever else allows it. Repeatable."""
    route_tools: bool = False
    """Leave out each group of tools that the decider is sure the task does not need."""
    triage: bool = False
    """Skip asking you about another server's tool when the decider is sure that the call only reads."""
    check: _Many = ()
    """Warn the model of hidden `instructions`, of `errors` in a success, of an agent's answer off the `topic`, or
    `all`. Repeatable."""
    agent_tool: _Many = ()
    """A tool that is another agent, for --check topic. Else those whose names start with ask. Repeatable."""
    skill_confidence: float | None = None
    """The confidence at which a skill is suggested: 0.6."""
    drop_below: float | None = None
    """The chance of being needed below which a group of tools is left out: 0.2."""
    triage_confidence: float | None = None
    """The confidence at which a question is skipped: 0.9."""
    instructions_confidence: float | None = None
    """The confidence at which hidden instructions are warned of: 0.8."""
    errors_confidence: float | None = None
    """The confidence at which an error in a success is warned of: 0.95."""
    topic_confidence: float | None = None
    """The confidence at which an answer off the topic is warned of: 0.8."""

    def adviser(self, goal: str | None, task: "DuckFile | None", decision: DeciderOptions) -> "Adviser":
        """Reads every file that the flags name, so call it before anything connects."""
        from pilot.runtime.adviser import Adviser

        if self == NO_ADVICE:
            return Adviser()
        from pilot.tools.adviser import ToolAdviser
        from pilot.tools.mcp_config import read_config
        from pilot.tools.mcp_servers import McpServers
        from pilot.tools.permission import Permission
        from pilot.tools.skills import SkillLibrary

        thresholds, decider = self._thresholds(), decision.decider(_TIMEOUT_S)
        needing = [use for use in thresholds if use != "skills" or self.skill_confidence is not None]
        if needing and decider is None:
            raise UsageError(
                "routing, triage and checks need a decider: add --decision-llm NAME, "
                "and --decision-mode off if it should take no turns"
            )
        if goal is None:
            thresholds.pop("skills", None)
        config = read_config(self.mcp_config)
        return ToolAdviser(
            decider=decider,
            thresholds=thresholds,
            library=SkillLibrary(self.skills),
            servers=McpServers(config),
            permission=Permission((*config.allow, *self.allow_tool), (*config.deny, *self.deny_tool)),
            agents=self.agent_tool,
            goal=goal,
            required=task.duck.requires if task else (),
        )

    def _checks(self) -> list[str]:
        named = [word.strip().lower() for given in self.check for word in given.split(",")]
        for word in named:
            if word not in (*_CHECKS, "all"):
                raise UsageError(f"unknown --check '{clip(word, 40)}'; {near_miss(word, (*_CHECKS, 'all'))}")
        return list(_CHECKS) if "all" in named else named

    def _thresholds(self) -> dict[str, float]:
        """The threshold of each use that is turned on. A flag that could have no effect is refused."""
        from pilot.checks.findings import DEFAULT_THRESHOLDS

        checks = self._checks()
        for name in ("allow_tool", "deny_tool", "triage", "agent_tool"):
            if getattr(self, name) and not self.mcp_config:
                raise UsageError(f"{_flag(name)} is about other servers' tools, so it needs --mcp-config FILE")
        if self.agent_tool and "topic" not in checks:
            raise UsageError("--agent-tool needs --check topic")
        uses = {
            "skills": ("--skills", bool(self.skills), "skill_confidence"),
            "tools": ("--route-tools", self.route_tools, "drop_below"),
            "triage": ("--triage", self.triage, "triage_confidence"),
            **{check: (f"--check {check}", check in checks, f"{check}_confidence") for check in _CHECKS},
        }
        thresholds = {}
        for use, (switch, on, setting) in uses.items():
            given = getattr(self, setting)
            if given is not None and not on:
                raise UsageError(f"{_flag(setting)} needs {switch}")
            if given is not None and not 0 <= given <= 1:
                raise UsageError(f"{_flag(setting)} {given:g} must be from 0 to 1")
            if on:
                thresholds[use] = DEFAULT_THRESHOLDS[use] if given is None else given
        return thresholds


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


AdviceFlags = Annotated[AdviceOptions, Parameter(name="*", group="Advice")]
NO_ADVICE = AdviceOptions()
