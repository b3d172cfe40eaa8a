"""`quackd record`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from pilot.cli.decision import NO_DECIDER, StepperFlags
from pilot.cli.run import ModelOptions
from pilot.cli.target import simulator_for, with_scene_of
from pilot.common.environment import load_env
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.options import RobotOptions


def record(
    duck: str,
    /,
    *,
    out: Path | None = None,
    robot: str | None = None,
    seed: int | None = None,
    scene: Path | None = None,
    speed: Annotated[float, Parameter(validator=validators.Number(gte=0.5, lte=20))] = 2,
    llm: str = "fake",
    base_url: str | None = None,
    runs_dir: Path = Path("runs"),
    decision: StepperFlags = NO_DECIDER,
) -> int:
    """Make a GIF of a simulated run, captioned with who chose each call. It exits as `quackd pilot` does.

    Example: `quackd record arm-stack --out stack.gif`

    Args:
        duck: A task file, or the name of a bundled task.
        out: The GIF to write. By default, the task's name with .gif.
        robot: A simulator. By default, the one that the task names.
        seed: Seed for what the simulator places at random.
        scene: A YAML file of the objects in the simulator.
        speed: How many times faster than life the robot moves.
        llm: PROVIDER[:MODEL]. The default is the task's script, which needs no network and always gives the same GIF.
        base_url: Where the model's server listens.
        runs_dir: Where the run's folder is made.
    """
    import anyio

    from pilot.cli.recording import record_run
    from pilot.runtime.run import RunConfig
    from quackd_mcp.cli.recording import Recorder
    from quackd_mcp.contract.duckfile import find_duck
    from quackd_mcp.rendering.gif import gif

    load_env()
    task = find_duck(duck)
    path = (out or Path(f"{task.duck.name}.gif")).expanduser()
    if path.suffix.lower() != ".gif" or path.is_dir() or not path.parent.is_dir():
        raise UsageError(f"--out {path}: name a .gif file in a folder that exists")
    model = ModelOptions(llm=llm, base_url=base_url).model(task)
    # A decider that only the environment names would make one command give different GIFs.
    stepper = None if decision == NO_DECIDER else decision.stepper()
    named = next(iter(task.duck.robots.values()), None)
    spec = robot or simulator_for(named)
    recorder = Recorder(spec, with_scene_of(task, spec, RobotOptions(seed=seed, scene=scene)), speed)
    config = RunConfig(task={"duck": task.text}, runs_dir=runs_dir.expanduser(), memory=False, narrate=False)
    code = anyio.run(record_run, recorder, task, model, stepper, config)
    if code != 130 and (stills := recorder.edited()):
        by = "scripted model" if model.provider == "fake" else model.name
        path.write_bytes(gif(stills, f"{task.duck.name} on {recorder.spec}, {by}, {speed:g}x speed"))
        print(f"Wrote {path}: {sum(still.ms for still in stills) / 1000:.0f} s, {path.stat().st_size // 1024} KiB")
    return code
