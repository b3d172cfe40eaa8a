import os
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.support.commands import ROOT


def test_the_wheel_holds_every_file_and_runs_the_main_job_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(tmp_path / "site")
        names = {name.replace("quackd_mcp/ducks/", "ducks/") for name in packed.namelist()}
    files = [path for folder in ("pilot", "quackd_mcp", "ducks") for path in (ROOT / folder).rglob("*.*")]
    assert {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts} <= names
    (folder := tmp_path / "mon dossier é").mkdir()
    code = "import sys, pilot.cli.main as cli; assert 'site' in cli.__file__; sys.exit(cli.main())"
    command = [sys.executable, "-c", code, "pilot", "arm-grip-check", "--robot", "lerobot:mujoco"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert (done.returncode, "1 model call" in done.stdout + done.stderr) == (0, True), done.stderr
