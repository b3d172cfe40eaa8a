"""The `--decision-*` flags and their variables, for every command that uses a decider."""

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from cyclopts import Parameter

from pilot.common.environment import check_destination, from_folder, setting
from quackd_mcp.common.errors import UsageError, near_miss
from quackd_mcp.common.redact import redact_url
from quackd_mcp.common.text import clip

if TYPE_CHECKING:
    from pilot.deciders.catalogue import DeciderEntry
    from pilot.deciders.decider import Decider
    from pilot.stepper.stepper import Stepper

_MODES = ("off", "shadow", "on")
_MAX_TIMEOUT_S = 3600


@dataclass(frozen=True, kw_only=True)
class DeciderOptions:
    decision_llm: str | None = None
    """The decider, as NAME[:MODEL]; `quackd doctor` lists them. Or set QUACKD_DECISION_LLM."""
    decision_url: str | None = None
    """Where its server listens, such as http://127.0.0.1:8000. Or set QUACKD_DECISION_URL."""
    decision_timeout: float | None = None
    """Seconds that one answer may take; raise it for a server on a CPU. Or set QUACKD_DECISION_TIMEOUT."""

    def argv(self) -> list[str]:
        """The flags that give another command these options."""
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        each = ((name, one) for name, value in given for one in (value if isinstance(value, tuple) else [value]))
        return [f"--{name.replace('_', '-')}={value}" for name, value in each if value is not None]

    def decider(self, timeout_s: float = 1) -> "Decider | None":
        """The decider that is named, not yet loaded. `timeout_s` applies where the user gave none."""
        spec, source = self._setting("decision_llm")
        name, _, model = (part.strip() for part in spec.partition(":"))
        if not spec or spec.lower() == "off":
            return None
        from pilot.common.price import parse_price
        from pilot.deciders.decider import Decider, find_decider

        entry = find_decider(name.lower(), source)
        if entry.needs_model and not model:
            raise UsageError(f"{entry.name} needs a model: {source} {entry.name}:MODEL")
        if entry.kind == "learned" and model:
            raise UsageError(f"learned has no models to choose from: {source} learned")
        rate = setting("QUACKD_DECISION_PRICE")
        price = parse_price(rate, "QUACKD_DECISION_PRICE") if rate else None
        return Decider(entry, model=model, url=self._url(entry), timeout_s=self._timeout_s(timeout_s), price=price)

    def _setting(self, name: str) -> tuple[str, str]:
        """A setting and where it came from. The flag beats the variable."""
        if (given := getattr(self, name)) is not None:
            return str(given).strip(), f"--{name.replace('_', '-')}"
        variable = f"QUACKD_{name.upper()}"
        return setting(variable) or "", variable

    def _url(self, entry: "DeciderEntry") -> str | None:
        url, source = self._setting("decision_url")
        if entry.name in ("laya", "learned"):
            if self.decision_url:
                raise UsageError(f"{entry.name} runs in this process, so it takes no --decision-url")
            return None
        if entry.kind == "server" and not (url or entry.url):
            raise UsageError(f"{entry.name} needs an address: --decision-url http://HOST:PORT (or QUACKD_DECISION_URL)")
        if entry.kind == "server" and url and not _is_http(url):
            raise UsageError(f"{source} '{clip(redact_url(url), 80)}' is no address; write it as http://HOST:PORT")
        if from_folder(source) and url != entry.url:
            from pilot.deciders.plugins import key_variable

            check_destination(source, [key_variable(entry)], "--decision-url")
        return url or None

    def _timeout_s(self, default: float) -> float:
        given, source = self._setting("decision_timeout")
        try:
            seconds = float(given or default)
        except ValueError:
            seconds = math.nan
        if not 0 < seconds <= _MAX_TIMEOUT_S:
            raise UsageError(f"{source} '{clip(given, 40)}' must be seconds, above 0 and at most {_MAX_TIMEOUT_S}")
        return seconds


@dataclass(frozen=True, kw_only=True)
class StepperOptions(DeciderOptions):
    decision_mode: str | None = None
    """on: the stepper takes the turns it is sure of (the default once a decider is named). shadow: it is only compared
    with the model. off. Or set QUACKD_DECISION_MODE."""
    decision_floor: Annotated[tuple[str, ...], Parameter(negative=())] = ()
    """Raise the confidence that a class of verb needs, as CLASS=VALUE, such as intent=0.95. Repeat it for more
    classes. Or set QUACKD_DECISION_FLOOR."""

    def stepper(self) -> "Stepper | None":
        """The stepper, or None when it is off. In that case none of its code is imported."""
        given, source = self._setting("decision_mode")
        mode = given.lower()
        if mode and mode not in _MODES:
            raise UsageError(f"unknown {source} '{clip(given, 40)}'; {near_miss(mode, _MODES)}")
        turned_off = self._setting("decision_llm")[0].lower() == "off" and self.decision_mode is None
        if mode == "off" or turned_off:
            return None
        if (decider := self.decider()) is None:
            if mode:
                raise UsageError(
                    f"{source} {mode} needs a decision LLM to run: --decision-llm NAME (or QUACKD_DECISION_LLM)"
                )
            if self.decision_url or self.decision_timeout or self.decision_floor:
                raise UsageError(f"{self.argv()[0].partition('=')[0]} needs a decision LLM: add --decision-llm local")
            return None
        from pilot.stepper.floors import parse_floors
        from pilot.stepper.stepper import Stepper

        # A flag for one class does not undo the variable's floor for another.
        variable = "QUACKD_DECISION_FLOOR"
        floors = {**parse_floors([setting(variable) or ""], variable), **parse_floors(self.decision_floor)}
        return Stepper(decider, "shadow" if mode == "shadow" else "on", floors)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in url
    except ValueError:
        return False


_FLAT = Parameter(name="*", group="Decider")
DeciderFlags = Annotated[DeciderOptions, _FLAT]
"""For a command that asks a decider and has no stepper."""
StepperFlags = Annotated[StepperOptions, _FLAT]
NO_DECIDER = StepperOptions()
