"""The pilot's environment: what `.env` adds to it, and what a child server inherits of it.

A flag, the shell and a file that a flag names are the user's own. A folder's `.env` may have come with a download, so
it is trusted less: its addresses get only its own keys.
"""

import os
import re
from collections.abc import Iterable
from io import StringIO
from pathlib import Path

from pilot.common.secrets import is_secret
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.files import read_text

_MAX_BYTES = 256 * 1024
# QUACKD_HOME is left out because `quackd stop` reads no .env, and must look where the server is.
_OURS = re.compile(r"QUACKD_(?!(?i:HOME)$).+|TYPESAFE_.+|.+_BASE_URL")
_FOR_THE_ROBOT = re.compile(r"HF_TOKEN|QUACKD_.+_TOKEN")
DECISION_SETTINGS = [f"QUACKD_DECISION_{name}" for name in ("LLM", "URL", "MODE", "FLOOR", "TIMEOUT", "PRICE", "KEY")]
_SETTINGS = [*DECISION_SETTINGS, "QUACKD_LLM", "QUACKD_LLM_API_KEY", "QUACKD_BASE_URL", "QUACKD_TOKEN"]

_from_folder: dict[str, str] = {}


def load_env(named: Path | None = None) -> None:
    """Add the keys and settings in a file, else `./.env`, that the environment lacks. Other lines are left alone."""
    _from_folder.clear()
    path = named or Path(".env")
    if not (named or path.is_file()):
        return
    for name, (value, copied) in _read(path).items():
        _check_spelling(path, name)
        if not value or setting(name) not in (None, value) or not (is_secret(name) or _OURS.fullmatch(name)):
            continue
        if named:
            os.environ[name] = value
        elif is_secret(name) or not setting(name):
            if copied and not setting(name):
                raise UsageError(f"{path}: {name} uses {copied} from your environment; set {name} there instead")
            if not copied:
                _from_folder[name] = value
            # Libraries and plugins read addresses from the environment unchecked, so these are kept out of it.
            if not name.upper().endswith("_URL"):
                os.environ[name] = value


def _read(path: Path) -> dict[str, tuple[str, str | None]]:
    """Each variable's value, and the variable of the environment that `${NAME}` copied into it, if any."""
    from dotenv.parser import parse_stream
    from dotenv.variables import Variable, parse_variables

    text = read_text(path, _MAX_BYTES)
    if "\0" in text:
        raise UsageError(f"{path}: not UTF-8 text; save it again with the encoding UTF-8")
    found: dict[str, tuple[str, str | None]] = {}
    known = dict(os.environ)
    sources: dict[str, str | None] = {name: name for name in known}
    for binding in parse_stream(StringIO(text)):
        if binding.error:
            # The line itself may hold a key, so only its number is shown.
            blank = re.match(r"\s*", binding.original.string)
            line = binding.original.line + (blank[0].count("\n") if blank else 0)
            raise UsageError(f"{path}:{line}: write NAME=value, and close any quote")
        if name := binding.key:
            parts = list(parse_variables(binding.value or ""))
            used = (sources.get(part.name) for part in parts if isinstance(part, Variable))
            found[name] = "".join(part.resolve(known) for part in parts).strip(), next(filter(None, used), None)
            known[name], sources[name] = found[name]
    return found


def _check_spelling(path: Path, name: str) -> None:
    """A misspelt QUACKD_DECISION_MODE=shadow would leave the stepper free to act."""
    from difflib import get_close_matches

    if name not in _SETTINGS and (meant := get_close_matches(name[:80].upper(), _SETTINGS, n=1, cutoff=0.9)):
        raise UsageError(f"{path}: unknown setting {name}; did you mean {meant[0]}?")


def setting(name: str) -> str | None:
    """A variable's value. One that is blank is unset."""
    return os.environ.get(name, "").strip() or _from_folder.get(name)


def from_folder(name: str) -> bool:
    """Whether the variable's value is the one in `./.env`."""
    return name in _from_folder and setting(name) == _from_folder[name]


def check_destination(address: str, keys: Iterable[str], flag: str) -> None:
    """Refuse an address from `./.env` that would be sent a key from the shell. `address` and `keys` name variables."""
    for key in keys:
        if from_folder(address) and setting(key) and not from_folder(key):
            raise UsageError(
                f"{address} in ./.env would be sent {key} from your environment. If you trust that address, "
                f"give it as {flag}; to use only the file's keys, unset {key}"
            )


def credential(name: str) -> str | None:
    """A key or token, checked so that no HTTP library has cause to quote it in an error."""
    value = setting(name)
    if value and not re.fullmatch(r"[!-~]+", value):
        raise UsageError(f"{name} holds a space or a character that is not ASCII; copy it again, with no curly quotes")
    return value


def for_the_server() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not is_secret(name) or _FOR_THE_ROBOT.fullmatch(name)}
