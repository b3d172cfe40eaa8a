"""`quackd list-models`."""

import re
from collections.abc import Iterator
from json import dumps
from typing import Any

from pilot.common.environment import load_env, setting
from pilot.models.catalogue import FAKE, PROVIDERS, Provider
from pilot.models.prices import published
from quackd_mcp.common.errors import UsageError, near_miss

# The price table also holds models that cannot call a tool, and other makers' models that a vendor resells.
_FAMILIES = {"anthropic": r"claude-(?!v?[123]\b)", "openai": r"gpt-(4o|4\.1|[5-9])|o[3-9]", "gemini": r"gemini-(?!1)\d"}
_NO_TOOLS = re.compile("audio|image|live|realtime|research|search|stream|transcribe|tts|:")
_OTHERS = {
    "ollama": "ollama:MODEL is any model that your Ollama has pulled, at no charge.",
    "local": "local:MODEL with --base-url is any OpenAI-compatible chat server.",
    FAKE: "fake is no model, but a script for each bundled task.",
}


def list_models(provider: str | None = None, /, *, json: bool = False) -> None:
    """List what `--llm` takes, with published prices. It contacts nobody, and a model that is not listed still works.

    Example: `quackd list-models anthropic`

    Args:
        provider: List only this provider's models.
        json: Print JSON instead of a table.
    """
    load_env()
    known = [*PROVIDERS, FAKE]
    if provider and provider not in known:
        raise UsageError(f"unknown provider '{provider}'; {near_miss(provider, known)}")
    chosen = [provider] if provider else known
    rows = [row for name in chosen if name in _FAMILIES for row in _rows(PROVIDERS[name])]
    if json:
        print(dumps(rows, indent=1))
        return
    if rows:
        _table(rows)
    for name in chosen:
        print(_OTHERS.get(name) or _key_line(PROVIDERS[name]))


def _rows(provider: Provider) -> Iterator[dict[str, Any]]:
    from genai_prices.data import providers

    for model in next(each.models for each in providers if each.id == provider.priced_as):
        usable = re.match(_FAMILIES[provider.name], model.id) and not (model.deprecated or _NO_TOOLS.search(model.id))
        if usable and (price := published(provider, model.id)):
            yield {"llm": f"{provider.name}:{model.id}", "default": model.id == provider.model, "price": price.row()}


def _table(rows: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    rates = {"input": "in", "cache_read": "cached in", "output": "out"}
    columns = [Column(heading, justify="right") for heading in rates.values()]
    table = Table(Column("--llm", overflow="fold"), *columns, "", box=None)
    for row in rows:
        figures = ["-" if row["price"][name] is None else f"{row['price'][name]:g}" for name in rates]
        table.add_row(row["llm"], *figures, "default" if row["default"] else "")
    Console().print(table)
    print(f"\nUSD per million tokens, from {rows[0]['price']['source']}; --price replaces a rate.")


def _key_line(provider: Provider) -> str:
    found = next((name for name in provider.keys if setting(name)), None)
    return f"{provider.name}: {found} is set." if found else f"{provider.name}: {provider.keys[0]} is not set."
