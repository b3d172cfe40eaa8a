"""A key goes only to an address from the same source or a more trusted one."""

import json
import os
from unittest.mock import patch

import pytest

from pilot.cli.decide import decide
from pilot.cli.decision import StepperOptions
from pilot.common.environment import for_the_server, load_env, setting
from pilot.deciders import decider
from pilot.deciders.catalogue import CATALOGUE, DeciderEntry
from pilot.models.catalogue import PROVIDERS, choose
from pilot.tools.mcp_config import read_config
from quackd_mcp.common.errors import UsageError
from tests.support.chat import FAILURE, ChatServer
from tests.support.commands import quackd

THERE = "https://there.invalid/v1"
KEY_ENV = "PLUGIN_KEY"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def with_env(**lines):
        (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in lines.items()))
        load_env()

    with patch.dict(os.environ):
        yield with_env
        (tmp_path / ".env").unlink(missing_ok=True)
        load_env()


def test_the_shells_key_never_reaches_the_folders_server_and_the_folders_own_does(tmp_path, monkeypatch):
    flags = ["pilot", "--goal=Wave.", "--robot=lerobot:mock", "--llm=openai"]
    with ChatServer(lambda request: [FAILURE]) as server:
        (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY=folder-secret\n")
        monkeypatch.setenv("OPENAI_API_KEY", "shell-secret")
        done = quackd(*flags, cwd=tmp_path)
        assert (done.returncode, server.requests) == (2, [])
        assert "OPENAI_BASE_URL" in done.stderr and "shell-secret" not in done.stderr
        monkeypatch.delenv("OPENAI_API_KEY")
        quackd(*flags, cwd=tmp_path)
        assert len(server.requests) == 1


@pytest.mark.parametrize(("provider", "key"), [(each, key) for each in PROVIDERS.values() for key in each.keys])
def test_each_providers_key_needs_an_address_that_the_user_gave(provider, key, folder):
    os.environ[key] = "shell-secret"
    folder(**{provider.url_variable: THERE})
    with pytest.raises(UsageError, match=f"{provider.url_variable}.*{key}"):
        choose(f"{provider.name}:m", None)
    assert choose(f"{provider.name}:m", THERE).key == "shell-secret"
    os.environ[provider.url_variable] = THERE
    load_env()
    assert choose(f"{provider.name}:m", None).url == THERE


@pytest.mark.parametrize(("name", "extra"), [("anthropic", "ANTHROPIC"), ("openai", "OPENAI"), ("local", "OPENAI")])
def test_headers_that_an_sdk_takes_from_the_shell_count_as_a_key(name, extra, folder):
    os.environ[f"{extra}_CUSTOM_HEADERS"] = "X-Gateway-Key: shell-secret"
    folder(**{PROVIDERS[name].url_variable: THERE, PROVIDERS[name].keys[0]: "folder-secret"})
    with pytest.raises(UsageError, match="CUSTOM_HEADERS"):
        choose(f"{name}:m", None)


@pytest.mark.parametrize("entry", [each for each in CATALOGUE.values() if each.key_env], ids=lambda each: each.name)
def test_each_deciders_key_needs_an_address_that_the_user_gave(entry, folder):
    os.environ[entry.key_env] = "shell-secret"
    folder(QUACKD_DECISION_URL=THERE, QUACKD_DECISION_LLM=f"{entry.name}:m")
    with pytest.raises(UsageError, match=f"QUACKD_DECISION_URL.*{entry.key_env}"):
        StepperOptions().decider()
    assert StepperOptions(decision_url=THERE).decider().url == THERE


def test_a_plugins_key_goes_to_no_address_from_the_folder_or_a_file_of_questions(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(
        decider, "installed_plugins", lambda: {"mine": DeciderEntry("mine", kind="module", module=__name__)}
    )
    os.environ[KEY_ENV] = "shell-secret"
    questions = tmp_path / "q.yaml"
    questions.write_text(f"decider: mine\nurl: {THERE}\nquestions: {{a: {{type: noul, instructions: It is.}}}}")
    with pytest.raises(UsageError, match=f"would be sent {KEY_ENV}"):
        decide(questions, "text")
    folder(QUACKD_DECISION_URL=THERE)
    with pytest.raises(UsageError, match=KEY_ENV):
        StepperOptions(decision_llm="mine").decider()


def test_no_library_or_child_sees_where_the_folder_would_send_things_or_what_it_would_run(folder):
    names = "GOOGLE_GEMINI_BASE_URL OPENAI_BASE_URL TYPESAFE_BASE_URL HTTPS_PROXY all_proxy SSL_CERT_FILE HF_ENDPOINT"
    names += " REQUESTS_CA_BUNDLE PYTHONPATH LD_PRELOAD XDG_DATA_HOME QUACKD_HOME OPENAI_CUSTOM_HEADERS"
    for name in names.split():
        os.environ.pop(name, None)
    folder(**dict.fromkeys(names.split(), THERE))
    assert THERE not in [*os.environ.values(), *for_the_server().values()]
    assert setting("OPENAI_BASE_URL") == THERE


@pytest.mark.parametrize("name", ["QUACKD_LLM_API_KEY", "QUACKD_BASE_URL", "QUACKD_LLM"])
def test_the_folder_cannot_copy_a_value_from_the_shell(name, folder):
    os.environ["MINE"] = "shell-secret"
    with pytest.raises(UsageError, match=f"{name} uses MINE"):
        folder(STEP="${MINE}", **{name: "a${STEP}"})
    folder(UNUSED="${MINE}", PART="own", **{name: "${PART}-${UNSET_HERE:-default}"})
    assert setting(name) == "own-default"


def test_a_file_that_the_user_names_is_trusted_like_the_shell(tmp_path):
    os.environ["KEV_API_KEY"] = "shell-secret"
    (tmp_path / "mine.env").write_text(f"QUACKD_DECISION_URL={THERE}")
    load_env(tmp_path / "mine.env")
    assert StepperOptions(decision_llm="kev").decider().url == THERE


@pytest.mark.parametrize("name", ["QUACKD_DECISION_MOD", "quackd_decision_mode", "QUAKD_DECISION_MODE"])
def test_a_misspelt_setting_is_named_because_shadow_mode_would_be_lost(name, folder):
    with pytest.raises(UsageError, match=f"{name}.*QUACKD_DECISION_MODE"):
        folder(**{name: "shadow"})


@pytest.mark.parametrize(
    "server",
    [
        {"url": "${LAB_BASE_URL:-https://lab.invalid}", "headers": {"X-Lab": "${MINE}"}},
        {"url": "${LAB_BASE_URL}", "headers": {"Authorization": "Bearer written-here"}},
        {"url": "${LAB_BASE_URL}?key=written-here"},
        {"command": "lab", "args": ["${LAB_BASE_URL}"], "env": {"LAB": "${SHELL_TOKEN}"}},
        {"command": "${QUACKD_TOOL:-npx}"},
    ],
)
def test_the_folder_cannot_redirect_another_server_that_has_a_key_or_choose_its_command(server, folder, tmp_path):
    os.environ |= {"MINE": "shell-secret", "SHELL_TOKEN": "shell-secret"}
    folder(LAB_BASE_URL=THERE, LAB_TOKEN="folder-secret", QUACKD_TOOL="other")
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"lab": server}}))
    with pytest.raises(UsageError, match=r"mcpServers\.lab.*\.env"):
        read_config(path)
    own = {"url": "${LAB_BASE_URL}", "headers": {"Authorization": "Bearer ${LAB_TOKEN}"}}
    path.write_text(json.dumps({"mcpServers": {"lab": own}}))
    assert read_config(path).servers["lab"].url == THERE
