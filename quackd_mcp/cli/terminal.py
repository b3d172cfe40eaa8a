"""Talking to the person at the terminal."""

import sys

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.text import printable


def say(text: str) -> None:
    print(printable(text), flush=True)


def typed(prompt: str) -> str:
    """Ask for a line. A pipe cannot give one, so that a script or a model's shell does not by accident."""
    if not sys.stdin.isatty():
        raise QuackdError("this needs an answer from a person at a terminal")
    try:
        return input(f"{printable(prompt)} ").strip()
    except EOFError:
        return ""


def agrees(question: str) -> bool:
    return typed(f"{question} [y/N]").lower() in ("y", "yes")
