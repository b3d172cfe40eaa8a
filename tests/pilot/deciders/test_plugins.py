import json
import sys
import textwrap
import threading
import time
from types import ModuleType, SimpleNamespace

import pytest

from pilot.cli.decision import StepperOptions
from pilot.deciders.interface import Question
from pilot.deciders.plugins import installed_plugins
from tests.support.commands import SAMPLES, needs_samples, on_asyncio
from tests.support.stepper import MOVE, begin, loaded
from tests.support.system_one import reply

PLUGIN = """
MODEL, URL, KEY_ENV = "mine-1", "http://me:hunter2@gateway.invalid", None

class Mine:
    def __init__(self, name, model, url):
        self.name, self.model, self.url = name, model, url

    async def decide(self, state, questions):
        return await behave(state, questions)

def make(spec, *, url=None, model=None):
    return Mine(spec.name, model, url)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source, name="mine"):
        (tmp_path / "a_plugin.py").write_text(source)
        (info := tmp_path / "a_plugin-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: a-plugin\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[quackd.decision_llms]\n{name} = a_plugin\njev = a_plugin\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("a_plugin", None)


def reading(questions):
    return reply({"model": "m", "questions": questions}, "report_state")


async def test_a_plugin_may_answer_with_objects_and_cannot_take_a_built_in_name(install):
    async def behave(state, questions):
        answers = {name: SimpleNamespace(**answer) for name, answer in reading(questions)["answers"].items()}
        questions["done"].clear()
        return SimpleNamespace(answers=SimpleNamespace(**answers))

    install(PLUGIN)
    assert list(installed_plugins()) == ["mine"]
    async with loaded("mine:mine-2", timeout=30) as stepper:
        sys.modules["a_plugin"].behave = behave
        for _ in range(2):
            assert (await (turns := begin(stepper)).advise()).name == "report_state"
        assert json.loads((await stepper.decider.ask("x", {"done": Question("noul", "It is done.")})).reply.text())[
            "answers"
        ]["done"]
    assert stepper.start_fields()["decision_llm"] == {
        "name": "mine",
        "model": "mine-2",
        "url": "http://***@gateway.invalid",
    }
    assert turns.rows[0]["usage_estimated"]


@needs_samples
@on_asyncio
async def test_the_published_example_of_a_plugin_works_unchanged(install, monkeypatch, anyio_backend):
    async def ask(state, questions):
        return reading(questions)["answers"]

    page = (SAMPLES.parent / "spec" / "decision-stepper.txt").read_text()
    install(textwrap.dedent(page[page.index("# mydecider/__init__.py") : page.index("[project.entry-")]), "mydecider")
    monkeypatch.setenv("MYDECIDER_API_KEY", "a-key")
    async with loaded("mydecider", timeout=30) as stepper:
        sys.modules["a_plugin"].my_gateway = SimpleNamespace(ask=ask)
        assert (await (turns := begin(stepper)).advise()).name == "report_state"
    assert (turns.rows[0]["model"], turns.rows[0]["usage"]["input_tokens"]) == ("mydecider-1", 512)


@pytest.mark.parametrize("raised", [RuntimeError("no"), SystemExit(4), KeyboardInterrupt(), GeneratorExit()])
async def test_whatever_a_plugin_raises_costs_one_turn(install, raised):
    async def behave(state, questions):
        raise raised

    install(PLUGIN)
    async with loaded("mine", timeout=30) as stepper:
        sys.modules["a_plugin"].behave = behave
        assert await (turns := begin(stepper)).turn(MOVE) == MOVE
    assert turns.rows[0]["error"].startswith(type(raised).__name__)


async def test_a_plugin_that_blocks_times_out_and_does_not_hold_up_the_exit(install):
    release, returned = threading.Event(), threading.Event()

    async def behave(state, questions):
        release.wait(60)
        returned.set()

    install(PLUGIN)
    async with loaded("mine", timeout=0.05) as stepper:
        sys.modules["a_plugin"].behave = behave
        turns = begin(stepper)
        for _ in range(3):
            await turns.turn(MOVE)
    assert (turns.gates, returned.is_set()) == (["error", "error", "rested"], False)
    release.set()


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("import sys; sys.exit(2)", "SystemExit"),
        ("", "no attribute 'make'"),
        ("KEY_ENV = 'MY_KEY'", "MY_KEY is not set"),
    ],
)
async def test_a_plugin_that_cannot_load_leaves_the_run_without_it(install, source, why):
    install(source)
    async with StepperOptions(decision_llm="mine").stepper() as stepper:
        (notice,) = await stepper.load()
    assert ("running without it" in notice, why in notice, stepper.ready) == (True, True, False)


@needs_samples
async def test_laya_loads_and_answers_off_the_event_loop(monkeypatch):
    recorded, threads = json.loads((SAMPLES / "wire" / "laya_untrained_inprocess.json").read_text()), set()

    def predict(state, questions):
        threads.add(threading.current_thread())
        return recorded["result"]

    laya = ModuleType("laya")
    laya.__spec__, laya.load = SimpleNamespace(), {"typed-decisions": SimpleNamespace(predict=predict)}.get
    monkeypatch.setitem(sys.modules, "laya", laya)
    async with loaded("laya", timeout=30) as stepper:
        await (turns := begin(stepper)).advise()
    assert (turns.gates, turns.rows[0]["usage_estimated"]) == (["done"], False)
    assert len(threads - {threading.current_thread()}) == len(threads) == 1


@on_asyncio
async def test_the_exit_waits_for_laya_to_finish_its_pass(monkeypatch, anyio_backend):
    passes = []

    def predict(state, questions):
        time.sleep(0.7 * len(passes))
        passes.append(state)

    laya = ModuleType("laya")
    laya.__spec__, laya.load = SimpleNamespace(), lambda model: SimpleNamespace(predict=predict)
    monkeypatch.setitem(sys.modules, "laya", laya)
    async with loaded("laya", timeout=0.3) as stepper:
        assert "no answer" in (await stepper.decider.ask("slow", {})).error
    assert passes == ["ready", "slow"]


async def test_laya_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "laya", None)
    async with StepperOptions(decision_llm="laya").stepper() as stepper:
        assert 'pip install ".[laya]"' in (await stepper.load())[0]
