"""The deciders that are known by name. A new System One server is one more entry, and no code."""

from dataclasses import dataclass
from typing import Literal

from pilot.common.price import SELF_HOSTED, Price


@dataclass(frozen=True)
class DeciderEntry:
    name: str
    summary: str = ""
    install: str = ""
    """The command or step that gets the decider running."""
    kind: Literal["server", "module", "learned"] = "server"
    url: str | None = None
    model: str | None = None
    model_env: str | None = None
    needs_model: bool = False
    key_env: str | None = None
    """The variable that holds its key. No other is ever sent, and without a key a server is sent the word `local`."""
    needs_key: bool = False
    price: Price = SELF_HOSTED
    most_options: int = 26
    """The number of labels that one choice may have. Every known server takes the default."""
    context_tokens: int = 2048
    """The number of tokens that the state and one question may take together."""
    rejects_braces: bool = False
    one_at_a_time: bool = False
    """Whether requests must be sent one by one, because concurrent ones slow each other past the timeout."""
    module: str | None = None
    """For a decider in this process, the module that has its `make` function."""
    load_s: float = 60
    close_s: float = 0.5
    """Seconds that the process waits, as it exits, for an answer that is still being computed."""


_JEV_PRICE = Price(0.042, 0, "TypeSafe's list price")

_ENTRIES = (
    DeciderEntry(
        "jev",
        "TypeSafe's hosted model",
        "get a key at typesafe.ai",
        url="https://api.typesafe.ai",
        model="jev-1.13.0",
        model_env="TYPESAFE_DEFAULT_MODEL",
        key_env="TYPESAFE_API_KEY",
        needs_key=True,
        price=_JEV_PRICE,
        most_options=255,
        context_tokens=32_000,
    ),
    DeciderEntry(
        "kev",
        "jaredpalmer/kev, on your GPU",
        "in a clone of jaredpalmer/kev: uv run --extra serve python -m kev.serve --run jaredpalmer/kev-4b --port 8009",
        url="http://127.0.0.1:8009",
        model="kev-latest",
        key_env="KEV_API_KEY",
        most_options=255,
        context_tokens=65_536,
    ),
    DeciderEntry(
        "von",
        "von-sdk, on your CPU or GPU",
        "pip install von-sdk && von serve --host 127.0.0.1 --port 8000",
        url="http://127.0.0.1:8000",
        model="von-latest",
        key_env="VON_API_KEY",
        most_options=255,
        context_tokens=8192,
    ),
    DeciderEntry(
        "openjev",
        "razorback16/openjev, on your GPU",
        "docker run -d --gpus all --ipc=host -p 127.0.0.1:8080:8080 razorback16/openjev:0.3.0",
        url="http://127.0.0.1:8080",
        model="openjev-latest",
        most_options=255,
    ),
    DeciderEntry(
        "opendecision",
        "OpenDecision, a zero-shot classifier on your CPU",
        "pip install OpenDecision && opendecision serve",
        url="http://127.0.0.1:8000",
        model="opendecision",
        most_options=255,
        # It cuts a longer state without saying so, and this is the context of its smallest usual model.
        context_tokens=1024,
        rejects_braces=True,
        one_at_a_time=True,
    ),
    DeciderEntry(
        "local",
        "any other System One server",
        "give its address with --decision-url",
        model="default",
        key_env="QUACKD_DECISION_KEY",
    ),
    DeciderEntry(
        "ollama",
        "a decision model in Ollama 0.35 or later",
        "ollama pull nimble",
        url="http://127.0.0.1:11434",
        model="nimble",
    ),
    DeciderEntry(
        "llama-server",
        "a decision GGUF in llama.cpp b11361 or later",
        "llama-server -hf ggml-org/Kev-4B-GGUF --port 9931",
        url="http://127.0.0.1:9931",
        model="default",
        key_env="LLAMA_API_KEY",
        most_options=52,
    ),
    DeciderEntry(
        "llmman",
        "a model in llmman 0.1.497 or later",
        "llmman serve",
        url="http://127.0.0.1:17434",
        needs_model=True,
        key_env="LLMMAN_API_KEY",
    ),
    DeciderEntry(
        "openrouter",
        "Jev and others, hosted by OpenRouter",
        "get a key at openrouter.ai",
        url="https://openrouter.ai/api",
        model="typesafe/jev-1.13",
        key_env="OPENROUTER_API_KEY",
        needs_key=True,
        price=_JEV_PRICE,
        most_options=255,
        context_tokens=32_000,
    ),
    DeciderEntry(
        "laya",
        "an encoder that runs in this process",
        'in a clone of this project: pip install ".[laya]"',
        kind="module",
        module="pilot.deciders.laya",
        model="typed-decisions",
        most_options=100,
        context_tokens=1024,
        one_at_a_time=True,
        # Its weights download on first use.
        load_s=1800,
        # PyTorch aborts a process that exits in the middle of a pass.
        close_s=60,
    ),
    DeciderEntry(
        "learned", "built in; learns a task from your model", kind="learned", model="counts", most_options=255
    ),
)
CATALOGUE = {entry.name: entry for entry in _ENTRIES}
