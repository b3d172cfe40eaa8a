import subprocess
import sys

import pytest

from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.models.catalogue import SO101
from tests.support.arm import Rig
from tests.support.sim import AROUND_THE_CUBE, load_scene


def opened(start=SO101.folded):
    servos = SimServos(SO101, load_scene(SO101, None, None), start)
    servos.open()
    servos.read(0)
    return servos


async def test_a_gripped_cube_comes_up_stays_for_a_minute_and_falls_when_let_go():
    servos = SimServos(SO101, load_scene(SO101, None, None), AROUND_THE_CUBE)
    servos.virtual_time = True
    arm = Rig(servos).arm

    def height():
        return servos.physics.world.things[0].box.frame.origin[2]

    try:
        assert (await arm.grip(0)).after.holding
        assert (await arm.follow([(None, -25)])).ok
        lifted = height()
        assert (await arm.dwell(60)).after.holding
        assert lifted > 0.06
        assert height() == pytest.approx(lifted, abs=0.001)
        await arm.grip(100)
        await arm.dwell(1)
        assert height() == pytest.approx(0.015, abs=0.001)
    finally:
        await arm.close()


def test_a_settled_world_is_not_stepped_until_a_goal_changes():
    servos = opened()
    for tick in range(250):
        servos.read(tick * 0.04)
    assert servos.physics.data.time < 1
    servos.write((20, *SO101.folded[1:]), (90,) * 6)
    assert servos.read(11).position[0] == pytest.approx(20, abs=0.4)


def test_a_limp_arm_falls_onto_the_table_and_holds_again_when_enabled():
    servos = opened((0, 0, 0, 0, 0, 0))
    servos.release()
    fallen = [servos.read(second) for second in range(1, 4)][-1]
    assert not any(fallen.torque)
    assert 5 < fallen.position[1] < 60
    servos.enable((0,) * 6, (90,) * 6)
    # Nothing here allows for sag: 0.55 N m on 8.9 N m a radian, give or take friction.
    assert servos.read(4).position[1] == pytest.approx(3.6, abs=0.5)


def test_building_the_body_imports_neither_mujoco_nor_numpy():
    program = (
        "import sys; from quackd_mcp.bodies.registry import Setup, make_body;"
        "make_body(Setup('lerobot:mujoco', 'test')); print({'mujoco', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
