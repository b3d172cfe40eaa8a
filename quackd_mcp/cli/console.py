"""`quackd console`."""

import secrets
import webbrowser
from dataclasses import replace
from html import escape
from pathlib import Path
from threading import Thread
from typing import Annotated

import anyio
from cyclopts import Parameter

from quackd_mcp.cli.terminal import say
from quackd_mcp.common.files import replace_text
from quackd_mcp.common.folders import folder
from quackd_mcp.common.listen import Listen, Listener
from quackd_mcp.console.app import Console

_THIS_MACHINE = Listen()


def console(
    *, no_open: bool = False, listen: Annotated[Listen, Parameter(name="*", group="HTTP")] = _THIS_MACHINE
) -> None:
    """Open the operator's page, to watch, stop and approve for every server that this account runs.

    Without --http it listens on a free port of this machine alone. With --http it only prints the link.

    Example: `quackd console --http 0.0.0.0:8766 --tls-cert cert.pem --tls-key key.pem`

    Args:
        no_open: Print the link, and open no browser.
    """
    listener = Listener(replace(listen, http=listen.http or "127.0.0.1:0"))
    secret = secrets.token_urlsafe(24)
    # Browsers send a fragment in no request and no referrer.
    link = f"{listener.url}/#{secret}"
    say(f"{link}\nWhoever has this link is the operator. Ctrl-C closes the console, and leaves the servers running.")
    redirect_page = folder("console") / f"{listener.port}.html"
    try:
        if not (no_open or listen.http):
            _open(link, redirect_page)
        anyio.run(_serve, listener, secret)
    finally:
        redirect_page.unlink(missing_ok=True)


def _open(link: str, redirect_page: Path) -> None:
    """Through a private file, because every account can read a browser's command line."""
    replace_text(redirect_page, f'<!doctype html><meta http-equiv="refresh" content="0;url={escape(link)}">')
    Thread(target=webbrowser.open, args=[redirect_page.as_uri()], daemon=True).start()


async def _serve(listener: Listener, secret: str) -> None:
    async with anyio.create_task_group() as group:
        await listener.serve(Console(secret, group))
