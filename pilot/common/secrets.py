"""Keeping keys and tokens out of records, messages and child processes."""

import os
import re
from collections.abc import Iterable

from quackd_mcp.common.redact import HIDDEN, redact_url

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Shorter values are placeholders such as "local" or "none", and hiding those would garble ordinary words.
_SHORTEST = 8


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def hide(text: str, secrets: Iterable[str]) -> str:
    # Longest first, in case one holds another.
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, HIDDEN)
    return text


class Redactor:
    """Hides the credentials in URLs, and the value of every key or token in the environment."""

    def __init__(self) -> None:
        self._secrets = {value.strip() for name, value in os.environ.items() if is_secret(name)}

    def __call__(self, text: str) -> str:
        return redact_url(hide(text, self._secrets))
