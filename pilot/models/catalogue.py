"""The providers, as data, and what `--llm` means."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from pilot.common.environment import check_destination, credential, setting
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.redact import redact_url
from quackd_mcp.common.text import clip

FAKE = "fake"
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Provider:
    name: str
    keys: tuple[str, ...]
    """The variables that may hold its key. No other key is ever sent to it."""
    url_variable: str
    url: str | None = None
    model: str | None = None
    priced_as: str | None = None
    """Its id in genai-prices. None for a server of the user's own, which needs no key."""


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("anthropic", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", None, "claude-sonnet-5-6", "anthropic"),
        Provider("openai", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", None, "gpt-6.1-terra", "openai"),
        Provider("gemini", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "GEMINI_BASE_URL", None, "gemini-3.8-flash", "google"),
        Provider("ollama", ("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", "http://127.0.0.1:11434"),
        Provider("local", ("QUACKD_LLM_API_KEY",), "QUACKD_BASE_URL"),
    )
}


@dataclass(frozen=True)
class ModelChoice:
    provider: Provider
    model: str
    url: str | None
    key: str | None
    effort: Effort | None = None
    """How hard the model reasons. None leaves it to the provider."""


def choose(spec: str, base_url: str | None, effort: Effort | None = None) -> ModelChoice:
    """Read `PROVIDER[:MODEL]`. Every mistake is found here, before anything is imported or connected."""
    name, _, model = (part.strip() for part in spec.partition(":"))
    provider = PROVIDERS.get(name.lower())
    if provider is None:
        raise UsageError(f"unknown --llm '{clip(name, 60)}'; {near_miss(name, [*PROVIDERS, FAKE])}")
    if not (chosen := model or provider.model):
        raise UsageError(f"--llm {name} needs the name that the server gives its model: --llm {name}:MODEL")
    url = base_url or setting(provider.url_variable) or provider.url
    if url is None and provider.priced_as is None:
        raise UsageError(f"--llm {name} needs --base-url, such as http://127.0.0.1:8080/v1")
    variable = next(filter(setting, provider.keys), provider.keys[0])
    if not base_url and url != provider.url:
        # These libraries add the headers that the environment names, and a gateway's key is often among them.
        by_provider = {"anthropic": ["ANTHROPIC_CUSTOM_HEADERS"], "gemini": []}
        headers = by_provider.get(provider.name, ["OPENAI_CUSTOM_HEADERS"])
        check_destination(provider.url_variable, [variable, *headers], "--base-url")
    key = credential(variable)
    if key is None and provider.priced_as:
        raise UsageError(f"--llm {name} needs {provider.keys[0]}, in the environment or in a .env file here")
    return ModelChoice(provider, chosen, url and _base_url(url, provider), key, effort)


def _base_url(url: str, provider: Provider) -> str:
    """People give a host and port alone, the API's root, or the whole address of a request."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            path = re.sub("/(chat/completions|responses)$", "", parts.path.rstrip("/"))
            return parts._replace(path=path or ("/v1" if provider.name == "local" else "")).geturl()
    except ValueError:
        pass
    raise UsageError(f"--base-url '{clip(redact_url(url), 100)}' is no address; write it as http://HOST:PORT/v1")
