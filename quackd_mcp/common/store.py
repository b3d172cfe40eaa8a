"""The one store: a versioned JSON file under the home, safe against kills and other processes."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, Field, StrictInt, ValidationError

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.files import replace_text
from quackd_mcp.common.folders import home
from quackd_mcp.common.schema import Closed, explain
from quackd_mcp.common.text import clip

T = TypeVar("T", bound=BaseModel)

_LOCK_WAIT_S = 10


class _File(Closed):
    version: Annotated[StrictInt, Field(ge=1)]
    data: Any


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{clip(key, 60)}' is given twice")
    return found


class Store(Generic[T]):
    """`store/<name>.json`, holding one `model`. A file that does not exist yet reads as `model()`.

    To change a format, add a function to `migrations`: the first turns the data of version 1 into version 2, and so on.
    An older file is migrated as it is read, and is only rewritten by the next update.
    """

    def __init__(self, name: str, model: type[T], migrations: Sequence[Callable[[Any], Any]] = ()) -> None:
        self._name, self.model, self._migrations = name, model, migrations
        self._version = 1 + len(migrations)

    @property
    def path(self) -> Path:
        return home() / "store" / f"{self._name}.json"

    def stamp(self) -> object:
        """A value that changes whenever the file does, and is much cheaper than reading it."""
        try:
            stat = self.path.stat()
        except OSError as error:
            return error.errno
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def read(self) -> T:
        """An unknown or repeated key is an error at any depth, because ignoring it could drop a safety rule."""
        try:
            stored = json.loads(self.path.read_bytes(), object_pairs_hook=_without_repeats)
            version = stored.get("version") if isinstance(stored, dict) else None
            if isinstance(version, int) and version > self._version:
                raise QuackdError(
                    f"{self.path} has format {version}, which is newer than this release's {self._version}; "
                    "upgrade quackd-mcp. The file was left as it is"
                )
            file = _File.model_validate(stored)
            for migrate in self._migrations[file.version - 1 :]:
                file = _File(version=file.version + 1, data=migrate(file.data))
            return self.model.model_validate(file.data, extra="forbid")
        except FileNotFoundError:
            return self.model()
        except OSError as error:
            raise QuackdError(f"cannot read {self.path}: {error.strerror}") from None
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise QuackdError(
                f"{self.path} is damaged ({cause}) and was left as it is; mend it or move it away"
            ) from None

    @contextmanager
    def update(self) -> Iterator[T]:
        """Read, let the caller change it, and write, under one lock. An exception writes nothing.

        It can wait seconds for another process, so never call it on an event loop.
        """
        from filelock import FileLock

        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=_LOCK_WAIT_S):
                data = self.read()
                yield data
                replace_text(self.path, f'{{"version": {self._version}, "data": {data.model_dump_json(indent=1)}}}\n')
        except OSError as error:
            raise QuackdError(f"cannot write {self.path}: {error.strerror or error}") from None
