"""`quackd pilot`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter, validators

from pilot.cli.advice import NO_ADVICE, AdviceFlags
from pilot.cli.decision import NO_DECIDER, StepperFlags
from pilot.cli.start import StartOptions
from pilot.cli.target import PLAIN_SERVER, ServerFlags, run_with_server, simulator_for, transport_for, with_scene_of
from pilot.common.environment import load_env, setting
from pilot.models.catalogue import Effort
from quackd_mcp.cli.flags import NO_OPTIONS, RobotFlags
from quackd_mcp.common.errors import QuackdError, UsageError

if TYPE_CHECKING:
    from pilot.models.interface import Model
    from quackd_mcp.contract.datasheet import RobotInfo
    from quackd_mcp.contract.duckfile import DuckFile

Count = Parameter(validator=validators.Number(gte=1, lte=1000))
Seconds = Annotated[float, Parameter(validator=validators.Number(gte=0, lte=86_400))]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    llm: str | None = None
    """PROVIDER[:MODEL]: anthropic, openai, gemini, ollama, local or fake. Else QUACKD_LLM, else fake if simulated."""
    base_url: str | None = None
    """Where the model's server listens, such as http://127.0.0.1:8080/v1."""
    effort: Effort | None = None
    """How hard the model reasons. Else the provider's default."""
    price: str | None = None
    """USD per million tokens, as in=3,out=15, in place of the published rate."""
    no_plans: bool = False
    """Run one call from each of the model's replies, and offer it no programs."""
    no_memory: bool = False
    """Neither show the model earlier notes and routines, nor let it save any."""

    @property
    def spec(self) -> str | None:
        return self.llm or setting("QUACKD_LLM")

    def model(self, task: "DuckFile | None", starts_itself: bool = False, has_routines: bool = False) -> "Model":
        """A run that `starts_itself` needs no model, and one whose stepper `has_routines` may not."""
        from pilot.common.price import parse_price
        from pilot.models.api_model import ApiModel
        from pilot.models.catalogue import FAKE, choose
        from pilot.models.on_demand import NoModel, OnDemandModel
        from pilot.programs.scripted import ScriptedModel

        price = None if self.price is None else parse_price(self.price, "--price")
        if self.spec not in (None, FAKE):
            model = ApiModel(choose(self.spec or "", self.base_url, self.effort), price)
            return OnDemandModel(model) if starts_itself or has_routines else model
        if self.base_url:
            raise UsageError("--base-url needs a model to go with it: --llm local:MODEL")
        if self.effort:
            raise UsageError("--effort needs a model to go with it: --llm anthropic, say")
        return NoModel() if starts_itself and self.spec is None else ScriptedModel(task)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    max_steps: Annotated[int | None, Count] = None
    """A budget of steps in place of the task's."""
    repeat: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1
    """Make this many runs on one server, each with a fresh task and a folder of its own."""
    reset: bool = False
    """Start each repeated run on a new simulator, with a fresh scene and the next seed."""
    by_hand: bool = False
    """Before each run, let the arm go limp so that you can pose it; it takes hold at Enter."""
    wait: Seconds = 60
    """Seconds to wait for another controller to finish."""
    wait_for_approval: Seconds = 0
    """Seconds to wait for an answer in the console, instead of asking at this terminal."""
    runs_dir: Path = Path("runs")
    """Where each run's folder is made."""
    run_name: str | None = None
    """A label for the run's folder and records."""
    no_log: bool = False
    """Show only notices and the outcome. The transcript is still whole."""


_MODEL, _RUNS, _START = ModelOptions(), RunOptions(), StartOptions()


def run(
    duck: str | None = None,
    /,
    *,
    goal: str | None = None,
    robot: str | None = None,
    model_options: Annotated[ModelOptions, Parameter(name="*", group=Group("Model", sort_key=1))] = _MODEL,
    start: Annotated[StartOptions, Parameter(name="*", group=Group("Programs", sort_key=1.5))] = _START,
    runs: Annotated[RunOptions, Parameter(name="*", group=Group("Runs", sort_key=2))] = _RUNS,
    decision: StepperFlags = NO_DECIDER,
    advice: AdviceFlags = NO_ADVICE,
    options: RobotFlags = NO_OPTIONS,
    server: ServerFlags = PLAIN_SERVER,
) -> int:
    """Run a task unattended. Exits 0 on success, 3 if infeasible, 2 on bad usage, 130 on Ctrl-C, else 1.

    Example: `quackd pilot arm-wave --robot lerobot:mock --llm anthropic`

    Args:
        duck: A task file, or the name of a bundled task.
        goal: What to do, in words, instead of a task file.
        robot: A spec such as lerobot:real, a saved robot's name, or a server's URL with QUACKD_TOKEN. Else a simulator.
    """
    load_env()
    start.check(plans=not model_options.no_plans)
    start.call()
    goal = start.goal() if duck is None and goal is None else goal
    task, stepper = _task(duck, goal), decision.stepper()
    model = model_options.model(task, start.given, bool(stepper and stepper.mode == "on" and _any_approved()))
    scripted = model_options.spec is None and not start.given
    named = next(iter(task.duck.robots.values()), None) if task else None
    spec = robot or simulator_for(named)
    if runs.reset and "://" in spec:
        raise UsageError("--reset starts a new simulator for each run, so it cannot be used with a URL")
    options = replace(options, seed=0) if runs.reset and options.seed is None else options
    transport = transport_for(spec, with_scene_of(task, spec, options), server)
    notices = []
    if scripted:
        notices.append("no --llm was given, so a script stands in for the model")
    if robot is None and named and ":" in named and named != transport.name:
        notices.append(f"the task names {named}, but only --robot chooses anything but a simulator")
    if runs.by_hand and transport.remote:
        raise UsageError("--by-hand cannot be used with a URL; only the operator, beside the arm, lets it go limp")
    if runs.by_hand and server.dry_run:
        raise UsageError("--by-hand switches the arm's torque, which a dry run must not do")

    adviser = advice.adviser(goal, task, decision)

    def check(info: "RobotInfo", verbs: Sequence[str]) -> None:
        if info.hardware and robot is None:
            raise UsageError(f"{info.robot} is hardware, which only --robot may choose")
        if info.hardware and runs.reset:
            raise UsageError(f"{info.robot} is hardware, whose scene --reset cannot put back")
        if info.hardware and scripted:
            raise UsageError(f"{info.robot} is hardware, so name its model: --llm anthropic, say")
        if task and not transport.remote and server.duckfile is None:
            # The server would refuse it too, but could not name the file.
            task.fit(verbs, info.datasheet)

    def load() -> Callable[[], Awaitable[int]]:
        from pilot.runtime.run import RunConfig
        from pilot.runtime.session import Session

        asked = {"duck": task.text if task else None, "goal": goal, "max_steps": runs.max_steps}
        config = RunConfig(
            task={name: value for name, value in asked.items() if value is not None},
            runs_dir=runs.runs_dir.expanduser(),
            run_name=runs.run_name,
            plans=not model_options.no_plans,
            memory=not model_options.no_memory,
            narrate=not runs.no_log,
            wait_s=runs.wait,
            approval_s=runs.wait_for_approval,
            seed=options.seed,
        )
        return Session(
            transport=transport,
            model=model,
            config=config,
            stepper=stepper,
            adviser=adviser,
            repeat=runs.repeat,
            notices=notices,
            check=check,
            before_each=_by_hand if runs.by_hand else None,
            start=start.call,
            reseeded=(lambda seed: transport_for(spec, replace(options, seed=seed), server)) if runs.reset else None,
        ).run

    return run_with_server(transport, load)


def _task(duck: str | None, goal: str | None) -> "DuckFile | None":
    from quackd_mcp.contract.bundled import bundled
    from quackd_mcp.contract.duck import NO_FLOCKS
    from quackd_mcp.contract.duckfile import find_duck

    if duck is not None and goal is not None:
        raise UsageError("give a task or --goal, not both; put a goal of several words in quotes")
    if duck is not None and duck.endswith(".py"):
        raise UsageError(f"{duck} is a program, so give it as --program {duck}")
    if duck is not None:
        task = find_duck(duck)
        if task.duck.flock:
            raise UsageError(task.header.at(("flock",), NO_FLOCKS))
        return task
    if not (goal and goal.strip()):
        raise UsageError(f"give a task file, --goal TEXT, or one of {', '.join(bundled())}")
    return None


def _any_approved() -> bool:
    from quackd_mcp.contract.routines import ROUTINES

    try:
        return any(routine.approved for routine in ROUTINES.read().routines)
    except QuackdError:
        # The run itself reports a damaged store.
        return False


def _by_hand(info: "RobotInfo") -> None:
    from quackd_mcp.bodies.arm.commands.cli.app import by_hand

    by_hand(info.server)
