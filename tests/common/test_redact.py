import pytest

from quackd_mcp.common.redact import redact_command, redact_url


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("rtsps://me:hush@cam:7441/hush", "rtsps://***@cam:7441/***"),
        ("http://me:hu@s/h?!@cam/live", "http://***@cam/live"),
        ("--address=me:hush@lab:9090/?key=hush", "--address=***@lab:9090/?***"),
        ("--address /dev/serial/by-path/soc@0", "--address /dev/serial/by-path/soc@0"),
        ("https://hush@lab/mcp", "https://***@lab/mcp"),
        ("--camera-url=http://cam/jpg?pwd=hu'sh#name=top", "--camera-url=http://cam/***"),
        ("passes=3 at http://cam/user=me&Password=hush&ch=1", "passes=3 at http://cam/user=me&Password=***&ch=1"),
        ("http://cam/user=me_password=hush_ch=1/pwd=hush", "http://cam/user=me_password=***/pwd=***"),
        ("('http://a/?k=hush'), http://b/x,ws://me:hush@c", "('http://a/?***'), http://b/x,ws://***@c"),
        ("opencv://0?width=640 http://lab:8765/@arm me@lab", "opencv://0?width=640 http://lab:8765/@arm me@lab"),
    ],
)
def test_every_place_for_a_password_is_hidden_and_nothing_else(given, shown):
    assert redact_url(given) == shown


def test_a_cameras_path_is_hidden_in_a_command_and_other_paths_are_not():
    words = ["--camera-url", "http://cam/snap/hush/x.jpg", "--robot", "http://lab/mcp", "--goal", "Nod twice"]
    assert redact_command(words) == [words[0], "http://cam/***", *words[2:]]
