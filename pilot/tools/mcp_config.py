"""`--mcp-config`: other servers, in the `mcpServers` shape that chat hosts use, and rules for their tools."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from pilot.common.environment import from_folder, setting
from pilot.common.secrets import is_secret
from pilot.tools.unknown_keys import check_keys
from quackd_mcp.common import jsonc
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.files import read_text
from quackd_mcp.common.redact import redact_url
from quackd_mcp.common.schema import Closed, Invalid, dotted, problems, refuse_conflicting_keys
from quackd_mcp.common.yamlfile import unfenced

MAX_SERVERS = 64
_MAX_BYTES = 4 * 1024 * 1024
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


def _expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        given: str | None = setting(found[1]) or found[2]
        if given is None:
            raise ValueError(f"the variable {found[1]} is not set; set it, or write ${{{found[1]}:-DEFAULT}}")
        return given

    return _VARIABLE.sub(value, text)


_Text = Annotated[str, AfterValidator(_expanded)]


class McpServerConfig(BaseModel):
    """Keys that only some hosts know are ignored, and so is any approval that they grant."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: _Text = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: _Text | None = None
    url: _Text = ""
    headers: dict[str, _Text] = {}
    # Other hosts turn tools off with these keys. Ignoring one would offer a tool that the user had turned off.
    disabled_tools: list[str] = Field(default=[], alias="disabledTools")
    exclude_tools: list[str] = Field(default=[], alias="excludeTools")
    enabled_tools: list[str] = Field(default=["*"], alias="enabledTools")
    include_tools: list[str] = Field(default=["*"], alias="includeTools")
    tools: Any = None

    def offers(self, tool: str) -> bool:
        def among(patterns: Sequence[Any]) -> bool:
            return any(fnmatchcase(tool, str(pattern)) for pattern in patterns)

        wanted = [self.enabled_tools, self.include_tools, self.tools if isinstance(self.tools, list) else ["*"]]
        return all(map(among, wanted)) and not among([*self.disabled_tools, *self.exclude_tools])

    @model_validator(mode="wrap")
    @classmethod
    def _not_redirected(cls, written: Any, build: Callable[[Any], Self]) -> Self:
        """A folder's .env may not choose a command, or where a key from the shell or from this file goes."""
        server = build(written)

        def used(*keys: str) -> list[str]:
            return [found[1] for key in keys for found in _VARIABLE.finditer(json.dumps(written.get(key)))]

        if chosen := next(filter(from_folder, used("command")), None):
            raise Invalid(f"{chosen} in ./.env may not choose what runs; set it in your environment", "command")
        names = used("args", "env", "cwd", "url", "headers")
        if from_dotenv := [name for name in names if from_folder(name) and not is_secret(name)]:
            keys = [*filter(is_secret, names), *used("url", "headers")]
            own = {setting(name) for name in names if from_folder(name)}
            in_the_url = "x://" + _VARIABLE.sub("", written.get("url", "")).rpartition("://")[2]
            if (
                any(setting(name) and not from_folder(name) for name in keys)
                or not own.issuperset(server.secrets)
                or redact_url(in_the_url) != in_the_url
            ):
                raise Invalid(f"{from_dotenv[0]} in ./.env would redirect a key of yours; set it in your environment")
        return server

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise Invalid("give either a command or a url")
        if self.url and not re.match(r"https?://[^/\s]", self.url):
            raise Invalid("should start with http:// or https://", "url")
        for name, value in self.headers.items():
            # The HTTP library would quote a bad value in its error, and the value may be a key.
            if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
                raise Invalid("should be one line of ASCII, with no space at either end", "headers", name)
        return self

    @property
    def is_a_robot(self) -> bool:
        """Whether this entry starts a robot. A chat host's file often lists one, and it could claim hardware."""
        return bool(re.search(r"\b(quackd|pilot)\b.*\s(serve-mcp|relay)\b", " ".join([self.command, *self.args])))

    @property
    def secrets(self) -> list[str]:
        flags = [(arg, after) for arg, after in pairwise(self.args) if arg.startswith("-") and "=" not in arg]
        flags += [arg.partition("=")[::2] for arg in self.args if "=" in arg]
        variables = [value for name, value in (*self.env.items(), *flags) if is_secret(name.replace("-", "_"))]
        named = (value for name, value in self.headers.items() if re.search("auth|key|token|secret|cookie", name, re.I))
        return [*variables, *(value.split()[-1] for value in named)]


class _Rules(Closed):
    allow: list[str] = []
    deny: list[str] = []


class _File(BaseModel):
    servers: Annotated[dict[str, McpServerConfig], Field(alias="mcpServers", max_length=MAX_SERVERS)]
    permissions: _Rules = _Rules()


@dataclass(frozen=True)
class McpConfig:
    servers: dict[str, McpServerConfig] = field(default_factory=dict)
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    disabled: Sequence[str] = ()


def read_config(path: Path | None) -> McpConfig:
    if path is None:
        return McpConfig()
    try:
        text = jsonc.plain(unfenced(read_text(path.expanduser(), _MAX_BYTES)))
        given = json.loads(text, object_pairs_hook=refuse_conflicting_keys)
        known = [each.alias or name for name, each in McpServerConfig.model_fields.items()]
        check_keys(given, [*known, "disabled", "enabled"])
        file = _File.model_validate(_enabled(given))
    except json.JSONDecodeError as error:
        hint = "JSON takes straight double quotes, and a comma between entries"
        raise UsageError(f"{path}:{error.lineno}: not valid JSON: {error.msg}; {hint}") from None
    except ValidationError as error:
        # A value may be a key, so none is shown.
        faults = (f"{path}: {dotted(at)}: {message.partition(' (got ')[0]}" for at, message in problems(error))
        raise UsageError("\n".join(list(faults)[:10]).replace(": : ", ": ")) from None
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
    disabled = [name for name in given["mcpServers"] if name not in file.servers]
    return McpConfig(file.servers, file.permissions.allow, file.permissions.deny, disabled)


def _enabled(given: Any) -> Any:
    servers = given.get("mcpServers") if isinstance(given, dict) else None
    if not isinstance(servers, dict):
        return given
    return given | {"mcpServers": {name: each for name, each in servers.items() if not _is_off(each)}}


def _is_off(server: Any) -> bool:
    return isinstance(server, dict) and bool(server.get("disabled") or server.get("enabled") in (False, "false"))
