"""Showing a URL without what may be a password."""

import re
from collections.abc import Sequence

HIDDEN = "***"

# A camera's opencv:// address holds only settings.
_AFTER_THE_SCHEME = re.compile(r"(?<=://)(?<!opencv://)\S+")
# A robot's address may leave its scheme out. One that starts with a slash is a device.
_BARE_ADDRESS = re.compile(r"(?<=--address[= ])(?!/|\w+://)\S+")
# The first form is a password with a slash in it that nobody escaped.
_USERINFO = re.compile(r"(?:\A|(?<=://))(?:[^/:]*:(?!\d+/|//).{0,500}|[^/]*)@")
# Many IP cameras take their password in the path.
_IN_THE_PATH = re.compile(r"((?:pas\w{0,8}|pwd|psw|token|key|secret|auth)=)[^&/]*", re.IGNORECASE)
# Others take a bare token there, so none of a camera's path is shown.
_CAMERA_PATH = re.compile(r"((?:--camera[-_]url[= ]https?|rtsps?)://[^/\s]{0,300}/)\S*[^\s'\")\]},]", re.IGNORECASE)


def redact_url(text: str) -> str:
    """`text` without the user, the password and the query of any URL in it, or the path of a camera's."""
    text = _BARE_ADDRESS.sub(_redacted, text)
    if "://" not in text:
        return text
    return _CAMERA_PATH.sub(rf"\1{HIDDEN}", _AFTER_THE_SCHEME.sub(_redacted, text))


def redact_command(words: Sequence[str]) -> list[str]:
    """Each word is read behind the one before it, which may be its flag."""
    flags = (before if re.fullmatch(r"--[\w-]+", before) else "" for before in ["", *words])
    return [redact_url(f"{flag} {word}")[len(flag) + 1 :] for flag, word in zip(flags, words, strict=False)]


def _redacted(found: re.Match[str]) -> str:
    # Quotes and brackets at its end belong to the text around it.
    url = found[0].rstrip("'\")]},")
    address, mark, query = _USERINFO.sub(f"{HIDDEN}@", url).partition("?")
    address = _IN_THE_PATH.sub(rf"\1{HIDDEN}", address)
    return address + mark + (query and HIDDEN) + found[0][len(url) :]
