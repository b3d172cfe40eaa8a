"""The path check against the maker's meshes.

Each move runs from a random pose that the meshes call free to a random pose anywhere in the joints' limits, jaw
included. The judge is tests/support/judge.py. These rows need the maker's model beside the clone. The code was
developed on seeds below 1,000.
"""

import numpy as np

from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.collision import first_collision
from quackd_mcp.bodies.arm.planning.obstacles import CollisionWorld
from tests.benchmarks.rows import Row
from tests.support.commands import SAMPLES
from tests.support.judge import CLEAR_M, Judge

SEED, MOVES = 50_000, 2000


def judged(seed, moves):
    """Whether each colliding move was refused, and whether each that clears everything by 1 cm was."""
    judge, dice, colliding, clear = Judge(), np.random.default_rng(seed), [], []
    for _ in range(moves):
        move = judge.random_move(dice)
        clearance, refused = judge.clearance(*move), first_collision(move, CollisionWorld(SO101)) is not None
        if clearance <= 0:
            colliding.append(refused)
        elif clearance >= CLEAR_M:
            clear.append(refused)
    return colliding, clear


def measure(peer):
    if not SAMPLES.is_dir():
        return
    colliding, clear = judged(SEED, MOVES)
    accepted = colliding.count(False)
    yield Row(f"Colliding moves accepted, in {MOVES:,} random ones", accepted, f"of {len(colliding)}", at_most=0)
    yield Row("Moves refused that clear everything by 1 cm", 100 * np.mean(clear), f"% of {len(clear)}", at_most=5)
