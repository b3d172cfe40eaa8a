"""Every body of ours, and the example, against the suite that a third party gets."""

import runpy
from itertools import product

import pytest

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Outcome, Setup
from quackd_mcp.bodies.suite import BodySuite
from quackd_mcp.common.options import RobotOptions
from tests.support.commands import ROOT
from tests.support.makers import MAKERS, photo
from tests.support.mobile import MOBILE, body_of

Turntable = runpy.run_path(str(ROOT / "examples" / "turntable" / "turntable.py"))["Turntable"]


class TestSimulated(BodySuite):
    move = ("move", {"vx": 0.15, "wz": 0.5, "duration_s": 0.4})

    @pytest.fixture(autouse=True, params=[*(f"{kind}:mock" for kind in MOBILE), "microduck:sim2d"])
    def _spec(self, request):
        self.spec = request.param


class TestDrivers(BodySuite):
    move, noise, hardware_is_safe = ("move", {"wz": 0.5, "duration_s": 0.3}), 1, True

    @pytest.fixture(autouse=True, params=MAKERS)
    def _robot(self, request):
        with request.param() as self.robot:
            self.robot.cameras = {"head": photo()}
            yield

    def make(self):
        return body_of(self.robot.spec, address=self.robot.address)


class TestArm(BodySuite):
    move, noise = ("move_joints", {"positions": {"shoulder_pan": 15}}), 1

    @pytest.fixture(autouse=True, params=product(["lerobot:mock", "lerobot:mujoco"], ["so101", "so100"]), ids=" ".join)
    def _spec(self, request):
        self.spec, self.arm_model = request.param

    def make(self):
        return make_body(Setup(self.spec, "test", RobotOptions(arm_model=self.arm_model)))


class TestExample(BodySuite):
    move, body = ("turn", {"degrees": 20}), Turntable

    def make(self):
        return self.body(Setup("turntable:mock", "test"))


class Runaway(Turntable):
    def halt(self):
        pass

    async def settle(self):
        return Outcome(True, "still, it claims")


class Boaster(Turntable):
    async def _turn(self, args, call):
        return Outcome(True, "turned, it claims")


class Metal(Turntable):
    hardware = True


@pytest.mark.parametrize(
    ("body", "test", "complaint"),
    [
        (Runaway, BodySuite.test_a_halt_in_mid_move_leaves_it_still_and_fit_to_move, "still moves"),
        (Boaster, BodySuite.test_a_move_that_succeeds_shows_in_the_reading, "did not change"),
        (Metal, BodySuite.test_a_move_that_succeeds_shows_in_the_reading, "hardware_is_safe"),
    ],
)
def test_the_suite_fails_a_body_that_breaks_a_promise(body, test, complaint):
    suite = TestExample()
    suite.body, suite.move = body, ("turn", {"degrees": 180})
    with pytest.raises(AssertionError, match=complaint):
        test(suite)
