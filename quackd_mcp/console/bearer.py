"""Checking the operator's secret."""

from secrets import compare_digest

from starlette.requests import Request


def has_secret(request: Request, secret: str) -> bool:
    return compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {secret}".encode())
