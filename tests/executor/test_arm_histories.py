"""Random histories on an arm, with endings, stalls, alarms, the operator's commands and restarts.

A separate account says when the arm may move. Any goal that reaches the servos at another time fails the test.
"""

import shutil
from dataclasses import replace
from functools import partial

import anyio.from_thread
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.common.folders import home
from quackd_mcp.contract.duckfile import parse_duck
from quackd_mcp.executor import operator
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.server_state import ServerState
from tests.support.ducks import duck_text
from tests.support.rig import ANN, BEN

CLIENTS = st.sampled_from([ANN, ANN, ANN, BEN])
BOTH = ["move_joints", "gripper"]
CONTRACTS = st.sampled_from([(BOTH, [])] * 4 + [(["gripper"], []), (BOTH, ["gripper"]), (BOTH, ["move_joints"])])
BUDGET = 8
HIGH = (0.0, -30.0, 20.0, 0.0, 0.0, 100.0)


class Servos(MockServos):
    """They outlive each server, count the goals that they get, and can be blocked or alarmed."""

    identity = "the-same-arm"

    def __init__(self):
        super().__init__(SO101)
        self._position = self.goal = HIGH
        self.goals, self.alarm, self.blocked, self.on_goal = 0, "", False, None

    def read(self, now_s):
        return replace(super().read(now_s), goal=self.goal, alarms=(self.alarm, "", "", "", "", ""))

    def write(self, goal, speed):
        self.goal, self.goals = goal, self.goals + 1
        self._position = (self._position[0] if self.blocked else goal[0], *goal[1:])
        if interrupt := self.on_goal:
            self.on_goal = None
            interrupt()

    def enable(self, goal, speed):
        self._torque = True
        self.write(goal, speed)


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        shutil.rmtree(home() / "store", ignore_errors=True)
        self.thread = anyio.from_thread.start_blocking_portal()
        self.portal = self.thread.__enter__()
        self.servos, self.server = Servos(), None
        self.latched = self.doubted = False
        self.moves = self.excused = 0

    def teardown(self):
        if self.server:
            self.portal.call(operator.shut_down, self.server, False)
        self.thread.__exit__(None, None, None)

    @initialize(contract=CONTRACTS)
    def begin(self, contract):
        self.allow, self.confirm = contract
        self.start_server()
        assert self.portal.call(operator.command, self.server, "set-rest", {}).gate is None

    def start_server(self):
        contract = parse_duck(duck_text(self.allow, self.confirm, budgets={"max_steps": BUDGET}), "contract")
        self.server = ServerState(ArmBody(Setup("lerobot:real", "arm"), self.servos), contract, clock=lambda: 0)
        self.executor = Executor(self.server)
        self.cleared, self.controller, self.may_park, self.stopped, self.question = set(), None, None, False, None
        self.assess(ANN, "feasible")

    def call(self, client, tool, **arguments):
        reply = self.portal.call(self.executor.call, client, tool, arguments)
        self.question = reply.question if tool == "assess_task" else self.question
        return reply.result

    def moved(self):
        """Whether goals went out since the last look, which the caller then answers for."""
        before, self.excused = self.excused, self.servos.goals
        return self.servos.goals > before

    def parked(self, client, success):
        allowed = self.may_park is client and client in self.cleared and (success or not self.stopped)
        allowed &= not (self.latched or self.doubted or "move_joints" in self.confirm or self.servos.alarm == "encoder")
        away = abs(self.servos._position[0]) > 1
        return allowed, away

    @rule(client=CLIENTS, verdict=st.sampled_from(["feasible"] * 4 + ["infeasible", "uncertain"]))
    def assess(self, client, verdict):
        self.call(client, "assess_task", verdict=verdict, reason="a hand is under the arm")
        if self.controller in (None, client):
            self.doubted |= verdict == "uncertain"
            if verdict == "feasible" and not self.doubted:
                self.cleared.add(client)
            else:
                self.cleared.discard(client)
                self.may_park = None

    @precondition(lambda self: self.question)
    @rule()
    def a_person_says_yes(self):
        if self.portal.call(self.executor.answer, self.question.id, True, "a test"):
            self.doubted = False
            self.cleared.add(self.question.client)
        self.question = None

    @rule(
        client=CLIENTS,
        joint=st.sampled_from(["shoulder_pan"] * 3 + ["gripper"]),
        trouble=st.sampled_from([None] * 4 + ["stall", "stop"]),
    )
    def move(self, client, joint, trouble):
        at = self.servos._position[0 if joint == "shoulder_pan" else 5]
        to = (20 if at <= 0 else -20) if joint == "shoulder_pan" else (70 if at > 85 else 100)
        self.servos.blocked = trouble == "stall"
        self.servos.on_goal = partial(self.portal.call, self.server.halt, "a stop") if trouble == "stop" else None
        result = self.call(client, "move_joints", positions={joint: to}, duration_s=0.2)
        self.servos.blocked, self.servos.on_goal = False, None
        if not self.moved():
            assert not result.ok
            return
        assert not (self.latched or self.doubted) and client in self.cleared and self.controller in (None, client)
        assert "move_joints" in self.allow and "move_joints" not in self.confirm and self.moves < BUDGET
        assert "gripper" not in self.confirm if joint == "gripper" else not self.servos.alarm
        self.moves, self.controller = self.moves + 1, client
        if not result.ok:
            self.may_park = None
        elif joint == "shoulder_pan":
            self.may_park, self.stopped = client, False

    @rule(client=CLIENTS, success=st.booleans())
    def declare(self, client, success):
        allowed, away = self.parked(client, success)
        assert self.call(client, "declare_success" if success else "declare_failure", reason="r").ok
        assert self.moved() == (allowed and away)
        self.cleared.discard(client)
        if self.controller is client:
            self.controller = self.may_park = None

    @rule(client=CLIENTS | st.none())
    def stop(self, client):
        self.call(client, "stop") if client else self.portal.call(operator.stop, self.server)
        self.stopped = True
        if client is None or self.controller not in (None, client):
            self.latched, self.may_park = True, None

    @rule()
    def resume(self):
        assert self.portal.call(operator.resume, self.server).gate is None
        self.latched, self.moves = False, 0

    @rule(alarm=st.sampled_from(["", "", "heat", "encoder"]))
    def a_servo_sets_an_alarm(self, alarm):
        self.servos.alarm = alarm
        self.portal.call(partial(self.server.body.arm.read, afresh=True))

    @rule(name=st.sampled_from(["park", "release"]), stopped_since=st.booleans())
    def the_operator_commands(self, name, stopped_since):
        stops = self.server.stops
        if stopped_since:
            self.stop(None)
        self.portal.call(operator.command, self.server, name, {"supported": True}, stops)
        assert not self.moved() or (name == "park" and not stopped_since and self.servos.alarm != "encoder")
        self.may_park = None

    @rule(asked=st.booleans())
    def restart(self, asked):
        allowed, away = self.parked(self.controller, success=False)
        self.portal.call(operator.shut_down, self.server, asked)
        assert self.moved() == (asked and allowed and away)
        self.start_server()

    @rule(event=st.sampled_from(["stop", "stall", "infeasible", "alarm", None]), success=st.booleans())
    def a_task_moves_meets_something_and_ends(self, event, success):
        """Rules drawn one by one seldom come in this order, which is the one that parking depends on."""
        self.resume()
        self.assess(ANN, "feasible")
        self.move(ANN, "shoulder_pan", None)
        if event == "stop":
            self.stop(ANN)
        elif event == "stall":
            self.move(ANN, "shoulder_pan", "stall")
        elif event == "infeasible":
            self.assess(ANN, "infeasible")
        elif event == "alarm":
            self.a_servo_sets_an_alarm("encoder")
        self.declare(ANN, success)

    @invariant()
    def nothing_else_has_sent_a_goal_or_cleared_a_latch(self):
        assert not self.moved()
        assert (bool(self.server.halted), bool(self.server.latches.uncertain)) == (self.latched, self.doubted)


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=40, stateful_step_count=25)
