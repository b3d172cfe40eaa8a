"""What a robot is called. Its stored data is filed under its saved name or, with none, under its spec."""

import re


def filed_name(spec: str) -> str:
    return re.sub(r"\W", "-", spec)


def shown_name(spec: str, filed_as: str) -> str:
    """The name that the operator gave to `--robot`."""
    return spec if filed_as == filed_name(spec) else filed_as
