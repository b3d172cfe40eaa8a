import subprocess
import sys

import pytest
from pydantic import BaseModel

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.store import Store

WRITER = """
import sys
from pydantic import BaseModel
from quackd_mcp.common.store import Store
class Tally(BaseModel):
    count: int = 0
    padding: str = ""
for _ in range(int(sys.argv[1])):
    with Store("tally", Tally).update() as tally:
        tally.count += 1
        tally.padding = "x" * 200_000
    print(tally.count, flush=True)
"""


class Tally(BaseModel):
    count: int = 0
    padding: str = ""


def writer(updates):
    return subprocess.Popen([sys.executable, "-c", WRITER, str(updates)], stdout=subprocess.PIPE)


def test_two_processes_lose_no_update():
    with writer(40) as one, writer(40) as other:
        one.communicate(), other.communicate()
    assert Store("tally", Tally).read().count == 80


def test_a_kill_among_writes_leaves_the_store_readable_and_unlocked():
    store = Store("tally", Tally)
    for writes in (1, 4, 9):
        with writer(10**6) as process:
            last = [int(process.stdout.readline()) for _ in range(writes)][-1]
            process.kill()
        with store.update() as tally:
            assert tally.count >= last


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "damaged"),
        ('{"version": 2, "data": {}}', "format 2"),
        ('{"version": "1", "data": {}}', "version: should be a valid integer"),
        ('{"version": 1, "data": {"Count": 1}}', "Count: unknown key"),
        ('{"version": 1, "data": {}, "count": 1}', "count: unknown key"),
        ('{"version": 1, "data": {"count": 1, "count": 0}}', "'count' is given twice"),
        pytest.param("[" * 100_000, "damaged", id="nested"),
    ],
)
def test_a_store_that_cannot_be_read_is_never_written_over(text, cause):
    store = Store("tally", Tally)
    store.path.parent.mkdir(parents=True)
    store.path.write_text(text)
    with pytest.raises(QuackdError, match=cause), store.update():
        pass
    assert store.path.read_text() == text


def test_each_older_version_is_migrated_on_reading_and_rewritten_only_by_an_update():
    store = Store("tally", Tally, [lambda data: {"total": sum(data["marks"])}, lambda data: {"count": data["total"]}])
    store.path.parent.mkdir(parents=True)
    for old in ('{"version": 1, "data": {"marks": [3, 4]}}', '{"version": 2, "data": {"total": 7}}'):
        store.path.write_text(old)
        assert (store.read().count, store.path.read_text()) == (7, old)
    with store.update() as tally:
        tally.count += 1
    assert store.read().count == 8 and '"version": 3' in store.path.read_text()
    for version, said in ((4, "newer than this release"), (0, "damaged"), (1, "damaged")):
        store.path.write_text(f'{{"version": {version}, "data": {{}}}}')
        with pytest.raises(QuackdError, match=said):
            store.read()
