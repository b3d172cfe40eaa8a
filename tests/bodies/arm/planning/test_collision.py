import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.collision import first_collision, in_collision
from quackd_mcp.bodies.arm.planning.obstacles import CollisionWorld, Obstacle
from quackd_mcp.common.geometry import Box, Frame, between
from tests.benchmarks.bench_collision import judged
from tests.support.commands import needs_samples

BARE = CollisionWorld(SO101)
UNALIGNED = CollisionWorld(SO101, table_margin_m=0.03, exact=False)
ZERO = (0, 0, 0, 0, 0, 0)
REST = (0, -90, 90, 0, 0, 100)
# As real arms lie: past the model's limits, and to the model a little inside the table and themselves.
FOLDS = [(0, -103, 92, 75, 0, 0), (2, -104, 97, 70, 3, -8), (0, -100, 96, 50, -90, 0), (-5, -99, 91, 78, -50, 0)]
FIRST_MOVES = [ZERO, (0, -30, -20, -20, 0, 0), (0, -45, 45, 0, 0, 90), (0, -60, 60, 30, 90, 0), (40, 30, -60, 0, 0, 0)]

poses = st.tuples(*(st.floats(low, high) for low, high in SO101.travel))


def hit(*path, around=BARE, **options):
    found = first_collision(np.radians(path), around, **options)
    return found and (found.link, found.obstacle)


def speck(at):
    return CollisionWorld(SO101, obstacles=(Obstacle("a speck", between(at, tuple(np.add(at, 0.0002)))),))


@needs_samples
def test_the_makers_meshes_agree_on_random_moves():
    colliding, clear = judged(seed=0, moves=80)
    assert len(colliding) > 15 and all(colliding)
    assert len(clear) > 35 and sum(clear) <= 2


def test_the_link_and_the_obstacle_are_named():
    assert hit(ZERO, (0, 60, 0, 0, 0, 0)) == ("gripper", "the table")
    assert hit((0, -30, 60, 0, 0, 0), (0, -90, 88, 95, 0, 0)) == ("gripper", "the shoulder")
    assert hit(REST, (0, -90, 96, 0, 0, 100)) == ("forearm", "the shoulder")
    assert hit((0, 30, -8, 0, 160, 0), (0, 30, -8, 0, 160, 90)) is None
    assert hit((0, 33, 0, 0, 160, 0), (0, 33, 0, 0, 160, 90)) == ("jaw", "the table")


@settings(max_examples=40)
@given(poses, poses, st.floats(0.05, 0.95))
def test_nothing_is_too_small_to_be_found_anywhere_along_a_path(start, end, part):
    start, end = np.radians([start, end])
    around = speck(SO101.tool_position(start + (end - start) * part))
    assert in_collision(start, around) or first_collision([start, end], around)


@settings(max_examples=60)
@given(poses, poses)
def test_an_accepted_move_never_takes_a_link_below_the_table(start, end):
    start, end = np.radians([start, end])
    if not in_collision(start, BARE) and not first_collision([start, end], BARE):
        for pose in np.linspace(start, end, 25):
            assert min(box.bottom for box in SO101.boxes(pose)[len(SO101.base) :]) > 0


def test_every_leg_of_a_path_is_checked():
    assert hit(ZERO, (30, 0, 0, 0, 0, 0), ZERO) is None
    assert hit(ZERO, (30, 0, 0, 0, 0, 0), (30, 60, 0, 0, 0, 0), ZERO) == ("gripper", "the table")


def test_what_is_held_is_checked_against_the_table_the_arm_and_obstacles():
    rod = CollisionWorld(SO101, held=Box(Frame((SO101.tool[0] + 0.05, 0, 0)), (0.06, 0.005, 0.005)))
    assert hit(ZERO, (0, 0, 0, 90, 0, 0)) is None
    assert hit(ZERO, (0, 0, 0, 90, 0, 0), around=rod) == ("held object", "the table")
    swing, beyond = [(30, 0, 0, 0, 0, 0), (-30, 0, 0, 0, 0, 0)], speck((0.46, 0, 0.234))
    assert hit(*swing, around=beyond) is None
    assert hit(*swing, around=CollisionWorld(SO101, obstacles=beyond.obstacles, held=rod.held)) == (
        "held object",
        "a speck",
    )
    bar = CollisionWorld(SO101, held=Box(Frame((SO101.tool[0], 0, -0.1)), (0.005, 0.005, 0.1)))
    assert hit((0, 0, -20, 0, 0, 0), (0, 0, -20, 95, 0, 0), around=bar) == ("held object", "the shoulder")


def test_a_pair_inside_its_margin_blocks_only_a_move_that_brings_it_closer():
    low = (0, 34, 0, 0, 0, 0)
    assert in_collision(np.radians(low), UNALIGNED)
    assert hit(low, ZERO, around=UNALIGNED) is None
    assert hit(low, (40, *low[1:]), around=UNALIGNED) is None
    assert "already within 30 mm of the table" in str(
        first_collision(np.radians([low, (0, 34.5, 0, 0, 0, 0)]), UNALIGNED)
    )
    assert hit(low, ZERO, low, around=UNALIGNED) == ("gripper", "the table")


@pytest.mark.parametrize("move", FIRST_MOVES)
def test_ordinary_moves_leave_the_rest_pose_and_a_real_fold_and_only_a_proven_fold_is_entered(move):
    assert hit(REST, move, REST) is None
    for fold in FOLDS:
        assert hit(fold, move, around=UNALIGNED) is None
        assert hit(move, fold, around=UNALIGNED)
        assert hit(move, fold, around=UNALIGNED, proven_end=True) is None


def test_a_fold_excuses_neither_pressing_further_in_nor_an_obstacle_nor_a_dip_on_the_way():
    fold = FOLDS[0]
    assert hit(fold, (0, -103, 94, 75, 0, 0), around=UNALIGNED)
    boxed = CollisionWorld(SO101, 0, 0.03, speck(SO101.tool_position(np.radians(fold))).obstacles, exact=False)
    assert hit(ZERO, fold, around=boxed, proven_end=True)[1] == "a speck"
    assert hit(ZERO, (0, 34, 0, 0, 0, 0), ZERO, fold, around=UNALIGNED, proven_end=True)[1] == "the table"
