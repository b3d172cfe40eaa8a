"""Everyday things put in a cup or on a spot by `lerobot:real`, which sees them through a camera that is not ours.

There are four desks, each with its own table, arm colour, camera position and joint zeros that are up to 3 degrees out.
On each, the documented set-up is run once: `set-rest`, `align` and `calibrate-camera`, with the arm carrying the cube.
The servo SDK talks to a virtual bus with MuJoCo's physics behind it. The frames are 960 by 540, from MuJoCo's renderer
with the maker's meshes, and have shadows, noise, JPEG loss and a lens with k1 = -0.4. It needs OSMesa and those meshes.

A trial has a new light, a cup and three of: an eraser, a die, a matchbox, a battery, a spool, a glue stick and a pen.
Each is white, black, patterned or of a random colour. They stand 14 to 28 cm from the pan axis and 3 cm or more apart,
and none hides another. The client knows no position. It names the spot by its pixel, and a thing as a model would, by a
pixel or else a box that is a few pixels out. If the arm is in the way, or the answer is unclear, it turns the arm
aside and asks again. Then it picks once and places once.

The physics is the judge, two seconds later. A trial counts if the thing is in the cup, or within 1 cm of the spot, and
nothing else has moved by 3 mm. A false success is one in which `place` said ok and the thing is not there.
The code was developed on seeds below 1,000.
"""

import math
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import anyio
import numpy as np

from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.webcam.mosaic import shown_size
from tests.benchmarks.rows import Row
from tests.support.commands import SAMPLES
from tests.support.desk_camera import SIZE, Desk
from tests.support.desk_rig import DeskRig
from tests.support.everyday import trial

FIRST_SEED, TRIALS_A_DESK = 50_000, 25
DESKS = (
    Desk((0.58, 0.1, 0.36), table="pine", arm_colour=(1, 0.82, 0.12)),
    Desk((0.42, -0.36, 0.4), table="walnut", arm_colour=(0.92, 0.92, 0.9)),
    Desk((0.55, 0.2, 0.3), table="laminate", arm_colour=(0.95, 0.4, 0.1)),
    Desk((0.5, -0.08, 0.5), table="pine", arm_colour=(0.15, 0.15, 0.17)),
)
ON_THE_SPOT_M, DISTURBED_M, POINTING_PX = 0.01, 0.003, 2
# Where the client turns the arm to get it out of the picture.
ASIDE = [{"shoulder_pan": pan, "shoulder_lift": -60, "elbow_flex": 30} for pan in (80, -80)]


@dataclass(frozen=True)
class Verdict:
    said: bool
    arrived: bool
    disturbed: bool
    located_m: float | None
    """How far out `locate` placed the thing."""


def in_the_picture(rig, points):
    return rig.desk.pixels(points) * shown_size(SIZE)[0] / SIZE[0]


def behind_the_arm(rig, thing):
    sights = np.subtract([thing.box.centre, *thing.box.corners()], rig.desk.eye).tolist()
    return any(link.crossed_by(rig.desk.eye, sight) for link in SO101.boxes(rig.world.angles) for sight in sights)


async def name(arm, rig, thing, rng, **more):
    """The last answer of `locate`."""
    corners = in_the_picture(rig, thing.box.corners())
    pixel = in_the_picture(rig, thing.box.centre)[0] + rng.normal(0, POINTING_PX, 2)
    box = np.r_[corners.min(axis=0) - POINTING_PX, corners.max(axis=0) + POINTING_PX] + rng.normal(0, POINTING_PX, 4)
    for aside in (None, *ASIDE):
        if aside:
            await arm("move_joints", positions=aside)
        if aside is ASIDE[-1] or not behind_the_arm(rig, thing):
            for pointing in ({"pixel": pixel.round().tolist()}, {"box": box.clip(0).round().tolist()}):
                found = await arm("locate", name=thing.name, **pointing, **more)
                if found.ok and "size" in found.data and not found.data.get("unclear"):
                    return found
    return found


async def attempt(rig, seed):
    task, rng = trial(rig.desk, seed), np.random.default_rng(seed)
    thing, cup, *_ = task.things
    async with rig.serving(task.things, task.looks, seed) as arm:
        await arm("locate")
        result, located_m = await name(arm, rig, thing, rng), None
        if result.ok:
            located_m = math.dist(result.data["position"].values(), thing.box.centre)
            if task.spot:
                result = await arm("locate", pixel=in_the_picture(rig, (*task.spot, 0))[0].tolist(), name="spot")
            else:
                result = await name(arm, rig, cup, rng, hollow=True)
        if result.ok and (result := await arm("pick", target=thing.name)).ok:
            result = await arm("place", target="spot" if task.spot else "cup")
        await arm.body.arm.dwell(2)
        moved, *others = (each.box for each in rig.world.things)
    if task.spot:
        arrived = math.dist(moved.centre[:2], task.spot) <= ON_THE_SPOT_M and moved.bottom < 0.001
    else:
        arrived = math.dist(moved.centre[:2], others[0].centre[:2]) < cup.box.half[0] and moved.bottom < 0.01
    shifts = [np.subtract(now.corners(), was.box.corners()) for now, was in zip(others, task.things[1:], strict=True)]
    disturbed = np.linalg.norm(shifts, axis=2).max() > DISTURBED_M
    verdict = Verdict(result.ok, arrived, bool(disturbed), located_m)
    print(f"seed {seed}, {thing.name}: {verdict}: {result.summary}", file=sys.stderr)
    return verdict


def at_one_desk(index):
    seeds = range(FIRST_SEED + index * TRIALS_A_DESK, FIRST_SEED + (index + 1) * TRIALS_A_DESK)
    with tempfile.TemporaryDirectory() as home, DeskRig(DESKS[index], Path(home), seeds[0]) as rig:
        os.environ["QUACKD_HOME"] = home
        rig.set_up()
        return [anyio.run(attempt, rig, seed) for seed in seeds]


def measure(peer):
    if not SAMPLES.is_dir():
        return
    # MuJoCo chooses its GL as it is imported, so the trials need processes of their own.
    settings = {"MUJOCO_GL": "osmesa", "LP_NUM_THREADS": "0", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    with patch.dict(os.environ, settings), ProcessPoolExecutor(2, get_context("spawn")) as pool:
        verdicts = [verdict for desk in pool.map(at_one_desk, range(len(DESKS))) for verdict in desk]
    of, errors = f"of {len(verdicts)}", [each.located_m * 1000 for each in verdicts if each.located_m is not None]
    done = sum(each.arrived and not each.disturbed for each in verdicts)
    yield Row("Everyday things put in a cup or on a spot, by camera", done, of, at_least=90)
    yield Row("Failures reported as success", sum(each.said and not each.arrived for each in verdicts), of, at_most=0)
    yield Row("Successes reported as failure", sum(each.arrived and not each.said for each in verdicts), of)
    yield Row("Trials that disturbed another thing", sum(each.disturbed for each in verdicts), of, at_most=0)
    yield Row("Error of `locate`, median", np.median(errors), "mm")
    yield Row("Error of `locate`, worst", max(errors), "mm")
