import json
import os
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from pilot.cli.decision import StepperOptions
from pilot.cli.install import install
from pilot.cli.target import ServerOptions
from quackd_mcp.cli.chat_hosts import find_host
from quackd_mcp.common import jsonc
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions
from tests.support.commands import call, on_asyncio, quackd
from tests.support.ducks import duck_text
from tests.support.remote import http_server, new_token
from tests.support.watching import channel

MOCK = "lerobot:mock"


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A scratch account, so that no test can reach the developer's own hosts."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("APPDATA", "LOCALAPPDATA", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def saved(host, content):
    path = find_host(host).path()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def entry_in(host):
    found = find_host(host)
    return json.loads(jsonc.plain(found.path().read_text("utf-8")))[found.key]["quackd"]


def as_the_host_starts_it(entry):
    return Client(StdioServerParameters(command=entry["command"], args=entry["args"], env=entry["env"], cwd=os.sep))


@pytest.mark.parametrize(
    ("system", "apps"), [("darwin", "Library/Application Support"), ("win32", "AppData/Roaming"), ("linux", ".config")]
)
def test_each_host_has_its_own_file_on_each_system(system, apps, user, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        paths = [find_host(name).path() for name in ("Claude Desktop", "claude-code", "cursor", "vs-code")]
    names = [
        f"{apps}/Claude/claude_desktop_config.json",
        ".claude.json",
        ".cursor/mcp.json",
        f"{apps}/Code/User/mcp.json",
    ]
    assert paths == [user / name for name in names]


def test_a_packaged_desktop_and_a_moved_claude_code_are_followed(user, monkeypatch):
    (packaged := user / "AppData/Local/Packages/Claude_abc/LocalCache/Roaming/Claude").mkdir(parents=True)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(user / "moved"))
    assert [find_host(name).path().parent for name in ("claude-desktop", "claude-code")] == [packaged, user / "moved"]


@on_asyncio
@pytest.mark.parametrize("flags", [[], ["--no-relay"]])
async def test_the_entry_serves_from_another_folder_and_stop_can_find_it(flags):
    Path("my rules.duck").write_text(duck_text(["report_state"]))  # noqa: ASYNC240
    done = quackd("install", "claude-desktop", "--robot", MOCK, "--duckfile", "my rules", *flags)
    assert done.returncode == 0, done.stderr
    async with as_the_host_starts_it(entry_in("claude-desktop")) as client:
        assert (await call(client, "report_state"))["ok"]
        assert ("run_plan" in [tool.name for tool in (await client.list_tools()).tools]) == (not flags)
        assert channel().get("/status")["operator_budget"]["name"] == "test"


@on_asyncio
async def test_a_url_gives_a_relay_whose_token_is_in_no_output_and_no_settings(monkeypatch, capsys, home):
    monkeypatch.setenv("QUACKD_TOKEN", token := new_token("desk"))
    with http_server() as served:
        install("cursor", robot=served.url, show=True)
        assert not find_host("cursor").path().exists() and not (home / "hosts").exists()
        install("cursor", robot=served.url)
        async with as_the_host_starts_it(entry := entry_in("cursor")) as client:
            assert "run_plan" in [tool.name for tool in (await client.list_tools()).tools]
    assert token not in "".join(capsys.readouterr()) + json.dumps(entry)
    (private,) = (home / "hosts").iterdir()
    assert private.stat().st_mode & 0o077 == 0
    install("cursor", robot=MOCK)
    assert not private.exists()


@pytest.mark.parametrize(
    "flags",
    [
        {"options": RobotOptions(camera_url=("rtsp://me:hush@cam.invalid/live", "opencv://1"))},
        {"options": RobotOptions(camera_url=("http://cam.invalid/hush/x.jpg",))},
        {"robot": "rosbridge:real", "options": RobotOptions(address="me:hush@robot.invalid:9090")},
        {"robot": "https://robot.invalid/mcp?key=hush"},
        {"decision": StepperOptions(decision_llm="local", decision_url="https://me:hush@decider.invalid")},
        {"decision": StepperOptions(decision_llm="local", decision_url="https://decider.invalid/hush/v1")},
    ],
)
def test_no_address_with_a_secret_is_in_the_settings_their_backup_or_the_output(flags, user, home, monkeypatch, capsys):
    monkeypatch.setenv("QUACKD_TOKEN", "hush-hush")
    earlier = {"command": "python", "args": ["serve-mcp", "--camera-url", "rtsp://me:hush@cam.invalid"]}
    path = saved("cursor", before := json.dumps({"mcpServers": {"quackd": earlier}}))
    for show in (True, False):
        install("cursor", **{"robot": "lerobot:mujoco", **flags}, show=show)
    assert "hush" not in "".join([*capsys.readouterr(), *(file.read_text() for file in path.parent.iterdir())])
    assert [backup.read_text() for backup in (home / "hosts").glob("*.bak")] == [before]
    (private,) = (home / "hosts").glob("*.flags")
    assert "hush" in private.read_text() and private.stat().st_mode & 0o077 == 0
    install("cursor", robot=MOCK)
    assert not private.exists()


@on_asyncio
async def test_the_entry_uses_the_address_that_was_kept_out_of_it(monkeypatch, home):
    monkeypatch.setenv("QUACKD_TOKEN", new_token("desk"))
    with http_server() as served:
        install("cursor", robot=f"{served.url}?key=hush")
        async with as_the_host_starts_it(entry := entry_in("cursor")) as client:
            assert (await call(client, "report_state"))["ok"]
    next((home / "hosts").glob("*.flags")).unlink()
    done = quackd(*entry["args"][3:])
    assert (done.returncode, ".flags" in done.stderr) == (2, True)


@on_asyncio
async def test_an_address_with_a_secret_reaches_the_relays_server_but_not_its_command_line():
    install("cursor", robot="rosbridge:real", options=RobotOptions(address="me:hush@robot.invalid:9090"))
    async with as_the_host_starts_it(entry_in("cursor")):
        assert "hush" in channel().address
        assert "hush" not in " ".join(psutil.Process(channel().pid).cmdline())


@pytest.mark.parametrize("decider", [None, "kev"])
def test_the_relay_takes_no_setting_from_the_folder_that_the_host_has_open(decider):
    install("cursor", robot=MOCK, decision=StepperOptions(decision_llm=decider))
    assert entry_in("cursor")["args"][-1] == f"--env-file={os.devnull}"


def test_a_decider_gives_a_relay_and_files_in_flags_become_absolute(user, capsys):
    (user / "scene.yaml").write_text("objects: []")
    scene = RobotOptions(scene=Path("scene.yaml"))
    install("vscode", options=scene, decision=StepperOptions(decision_llm="learned"), show=True)
    entry = json.loads(capsys.readouterr().out)["servers"]["quackd"]
    assert entry["type"] == "stdio"
    assert entry["args"][3:] == [
        "relay",
        "--robot=lerobot:mujoco",
        f"--scene={user}/scene.yaml",
        "--decision-llm=learned",
        f"--env-file={os.devnull}",
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"robot": "lerobt:mock"}, "lerobot"),
        ({"no_relay": True, "decision": StepperOptions(decision_llm="learned")}, "needs the relay"),
        ({"robot": "https://robot.example/mcp"}, "QUACKD_TOKEN"),
        ({"server": ServerOptions(duckfile="./none.duck")}, "no such file"),
        ({"decision": StepperOptions(decision_llm="jev")}, "TYPESAFE_API_KEY"),
    ],
)
def test_what_would_fail_inside_the_host_fails_now(flags, cause):
    with pytest.raises(UsageError, match=cause):
        install("cursor", **flags)
    assert not find_host("cursor").path().exists()


def test_other_settings_a_link_and_permissions_are_kept_with_one_backup(user):
    before = '\ufeff{\r\n\t"näme": 1.50,\r\n\t"mcpServers": {\r\n\t\t"other": {"command": "x"}\r\n\t}\r\n}\r\n'.encode()
    (real := user / "dotfiles.json").write_bytes(before)
    real.chmod(0o640)
    (user / ".claude.json").symlink_to(real)
    for _ in range(2):
        install("claude-code", robot=MOCK)
    after = real.read_bytes().decode()
    assert after.startswith(
        '{\r\n\t"näme": 1.50,\r\n\t"mcpServers": {\r\n\t\t"other": {"command": "x"},\r\n\t\t"quackd"'
    )
    assert after.count("\n") == after.count("\r\n") and real.stat().st_mode & 0o777 == 0o640
    assert [backup.read_bytes() for backup in user.glob("*.bak")] == [before]


def test_comments_and_what_was_added_to_the_entry_survive_its_replacement():
    path = saved(
        "vscode",
        """// top
        {"servers": {"quackd": {/* inside */ "command": "old", "cwd": "//here", // beside
           "env": {"MINE": "1", "QUACKD_TOKEN": "old",},}, // after
        },}""",
    )
    install("vscode", robot=MOCK)
    assert all(comment in path.read_text() for comment in ("// top", "/* inside */", "// beside", "// after"))
    entry = entry_in("vscode")
    assert (entry["command"], entry["cwd"], entry["env"]["MINE"]) == (sys.executable, "//here", "1")
    assert "QUACKD_TOKEN" not in entry["env"]


@pytest.mark.parametrize(
    "text", ["", "\ufeff \r\n", "// none yet", "{}", '{"servers": null}', '{"servers": {} // x\n}']
)
def test_a_file_with_no_servers_yet_is_filled_in(text):
    saved("vscode", text)
    install("vscode", robot=MOCK)
    assert f"--robot={MOCK}" in entry_in("vscode")["args"]


@pytest.mark.parametrize(
    ("host", "content", "cause"),
    [
        ("claude-desktop", '{"a": 1, // why\n}', "no comments"),
        ("claude-desktop", "{}".encode("utf-16"), "UTF-8"),
        ("claude-code", "[]", "should look like"),
        ("cursor", '{"mcpServers": []}', "should look like"),
        ("cursor", '{"a": NaN}', "NaN"),
        ("vscode", '{\n"servers": {,}}', "line 2"),
        ("vscode", "{} /* open", "line 1"),
        pytest.param("vscode", "[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(host, content, cause):
    before = (path := saved(host, content)).read_bytes()
    with pytest.raises(UsageError, match=cause):
        install(host, robot=MOCK)
    assert path.read_bytes() == before and not list(path.parent.glob("*.bak"))


KEYS = st.sampled_from(["servers", "quackd", "a//b", '/*"', ",}", "\\"])
VALUES = st.recursive(st.none() | KEYS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner))
GAPS = st.lists(st.sampled_from(["\n", "\r\n", '// GAP ",}\n', "/* GAP\n// */"]), min_size=1)


@given(st.dictionaries(KEYS, VALUES), GAPS, st.booleans())
def test_an_edit_changes_one_value_and_keeps_every_comment(whole, gaps, commas):
    lines = json.dumps(whole, indent=1).splitlines()
    text = ""
    for at, line in enumerate(lines):
        last_member = commas and at + 1 < len(lines) and lines[at + 1].strip()[0] in "]}"
        text += line + "," * last_member + gaps[at % len(gaps)]
    edited = jsonc.with_value(text, ["servers", "quackd"], {"new": [1]})
    others = whole["servers"] if isinstance(whole.get("servers"), dict) else {}
    assert json.loads(jsonc.plain(edited)) == whole | {"servers": others | {"quackd": {"new": [1]}}}
    assert edited.count("GAP") == text.count("GAP")
