"""The Windows home, with Windows's folders laid out on this system."""

import os
import shutil
from types import SimpleNamespace

import pytest

from quackd_mcp.common import folders, former_homes
from quackd_mcp.console.client import stop_all
from quackd_mcp.executor.notes import Notes
from tests.support.commands import ROOT
from tests.support.remote import http_server


@pytest.fixture
def windows(tmp_path, monkeypatch):
    local = tmp_path / "AppData" / "Local"
    monkeypatch.delenv("QUACKD_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(folders, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(folders, "_platform_folder", lambda: local / "quackd-mcp")
    private = local / "Packages" / "Claude_abc" / "LocalCache" / "Local" / "quackd-mcp"
    return SimpleNamespace(old=local / "quackd-mcp", private=private, new=tmp_path / ".quackd-mcp")


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, text, at=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, at and (at, at))


def in_a_new_process():
    former_homes.moved.cache_clear()
    return folders.home()


def test_a_new_account_starts_outside_appdata(windows, tmp_path):
    Notes("arm").add("a note", [], None)
    assert list(tmp_path.iterdir()) == [windows.new]


def test_an_old_home_and_a_packaged_hosts_copy_are_brought_over_whole_and_once(windows):
    shutil.copytree(ROOT / "tests" / "formats" / "v1", windows.old)
    for name, old_at in (("a", 1), ("b", 3)):
        write(windows.old / "store" / name, "old", old_at)
        write(windows.private / "store" / name, "private", 2)
    write(windows.private / "journal" / "only-here.jsonl", "{}")
    old, private = files(windows.old), files(windows.private)
    assert folders.home() == windows.new
    assert files(windows.new).keys() == old.keys() | private.keys()
    assert [(windows.new / "store" / name).read_text() for name in "ab"] == ["private", "old"]
    assert files(windows.old).items() > old.items(), "hosts' entries name files in the old folder"
    shutil.rmtree(windows.new)
    assert (in_a_new_process(), windows.new.exists()) == (windows.new, False)


@pytest.mark.parametrize("where", ["old", "private"])
def test_nothing_moves_under_a_running_server_and_stop_finds_it_before_and_after(windows, where, monkeypatch):
    def older_release():
        monkeypatch.setenv("QUACKD_HOME", str(getattr(windows, where)))
        return http_server()

    write(windows.old / "store" / "kept", "data")
    for home in (windows.old, windows.new):
        with older_release() as served:
            monkeypatch.delenv("QUACKD_HOME")
            assert in_a_new_process() == home
            assert "Halted lerobot:mock" in stop_all()[0]
            served.process.kill()
        assert (in_a_new_process() / "store" / "kept", windows.new.exists()) == (windows.new / "store" / "kept", True)


def test_a_copy_that_fails_leaves_the_old_home_in_use(windows, tmp_path, caplog):
    write(windows.old / "store" / "kept", "data")
    (unreadable := windows.old / "store" / "link").symlink_to("nowhere")
    assert (folders.home(), windows.new.exists(), "could not be copied" in caplog.text) == (windows.old, False, True)
    unreadable.unlink()
    assert (in_a_new_process() / "store" / "kept").read_text() == "data"
    assert folders.home() == windows.new
