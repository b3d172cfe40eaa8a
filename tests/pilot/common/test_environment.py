"""`.env`, the child's environment and `--price`."""

import os
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilot.common.environment import credential, for_the_server, load_env
from pilot.common.price import Usage, parse_price
from quackd_mcp.common.errors import UsageError


@pytest.fixture
def dotenv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ):
        yield tmp_path / ".env"
        (tmp_path / ".env").unlink(missing_ok=True)
        load_env()


def test_the_environment_beats_the_file_and_only_our_names_are_taken(dotenv):
    os.environ["QUACKD_LLM"] = "ollama:m"
    del os.environ["QUACKD_HOME"]
    dotenv.write_text("QUACKD_LLM=fake\nOPENAI_API_KEY = 'k' # mine\nQUACKD_HOME=/elsewhere\nPYTHONSTARTUP_X=y\n")
    load_env()
    assert (os.environ["QUACKD_LLM"], os.environ["OPENAI_API_KEY"]) == ("ollama:m", "k")
    assert not {"QUACKD_HOME", "PYTHONSTARTUP_X"} & set(os.environ)


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ("A_KEY=secret\n".encode("utf-16"), "encoding UTF-8"),
        ("A_KEY=secret\n".encode("utf-16-le"), "encoding UTF-8"),
        (b"A_KEY=1\n\nB_KEY='secret\n", ".env:3: "),
        (b"A_KEY: secret\n", ".env:1: "),
        ("A_KEY=\u201csecret\u201d\n".encode(), "curly quotes"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_without_showing_its_keys(dotenv, saved, said):
    dotenv.write_bytes(saved)
    with pytest.raises(UsageError, match=said) as raised:
        load_env() or credential("A_KEY")
    assert "secret" not in str(raised.value)


def test_a_child_server_inherits_its_robots_tokens_and_no_others(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "QUACKD_TOKEN", "QUACKD_ROBOT_TOKEN", "MUJOCO_GL"):
        monkeypatch.setenv(name, "marked")
    assert {name for name, value in for_the_server().items() if value == "marked"} == {
        "QUACKD_ROBOT_TOKEN",
        "MUJOCO_GL",
    }


def test_cached_tokens_are_costed_at_their_own_rate():
    price = parse_price(" IN=$3, out=15, cache_read=0.3,", "--price")
    assert price.cost(Usage(1_000_000, 100_000, cache_read_tokens=500_000)) == pytest.approx(1.5 + 0.15 + 1.5)


@pytest.mark.parametrize("text", ["", "in=1", "in=nan,out=0", "in=-1,out=0", "in=1,in=2,out=0", "in=0,5,out=1"])
def test_a_price_that_is_not_plain_is_refused(text):
    with pytest.raises(UsageError, match="--price"):
        parse_price(text, "--price")


@given(st.text("inout=,.-e0123456789 ", max_size=24) | st.builds("in={},out={}".format, st.floats(), st.floats()))
def test_any_price_is_refused_or_never_negative(text):
    with suppress(UsageError):
        assert parse_price(text, "--price").cost(Usage(1, 1)) >= 0
