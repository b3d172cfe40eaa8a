from tests.support.console import anyio_backend, browser

__all__ = ["anyio_backend", "browser"]
