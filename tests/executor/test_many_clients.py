"""Random histories of several clients and an operator, judged by a separate account of what may move.

Promise 8 is about goals below the Body seam, so the arm's own suite has it.
"""

import json

import anyio
import anyio.from_thread
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from quackd_mcp.executor import operator
from tests.support.ducks import duck_text
from tests.support.rig import ANN, BEN, PILOT, WATCHER, Rig

BUDGET = 6
CEILING = duck_text(["go", "wink", "leap", "look"], budgets={"max_steps": BUDGET})
CLIENTS = st.sampled_from([ANN, ANN, BEN, PILOT, WATCHER])
VERBS = st.sampled_from(["go", "go", "wink", "leap", "hurry"])


class Clients(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        # On asyncio, waiting for every task to block polls ten times a second.
        self.thread = anyio.from_thread.start_blocking_portal("trio")
        self.portal = self.thread.__enter__()
        self.rig = self.portal.call(Rig, CEILING)
        self.latched = self.doubted = False
        self.cleared, self.granted, self.tasks, self.asked = set(), set(), {}, []
        self.controller, self.heard_at, self.mover = None, 0.0, None
        self.moves = self.calls = self.journalled = self.last_row = 0

    def teardown(self):
        self.portal.call(self.portal.stop, True)
        self.thread.__exit__(None, None, None)
        self.rig.server.journal.close()

    def holder(self):
        lapse_s = 0.5 if self.controller is PILOT else 30
        return self.controller if self.mover or self.rig.time < self.heard_at + lapse_s else None

    def start(self, client, tool, **arguments):
        if client is self.controller and (client is PILOT or self.holder()):
            self.heard_at = self.rig.time
        self.calls += 1
        future = self.portal.start_task_soon(self.rig.executor.call, client, tool, arguments)
        self.portal.call(anyio.wait_all_tasks_blocked)
        return future

    def call(self, client, tool, **arguments):
        reply = self.start(client, tool, **arguments).result(10)
        if reply.question:
            self.asked.append(reply.question)
        return reply.result

    def motion_ended(self, gate):
        if self.mover:
            assert self.mover.result(10).result.gate == gate
            if self.controller is not PILOT:
                self.heard_at = self.rig.time
        self.mover = None

    @initialize(clients=st.sets(CLIENTS, min_size=2))
    def some_clients_have_assessed(self, clients):
        for client in clients:
            self.assess(client, "feasible", 0.1)

    @rule(client=CLIENTS, verb=VERBS, to=st.sampled_from([1, 2, 99]), slowly=st.booleans())
    def move(self, client, verb, to, slowly):
        sent, holder, how = len(self.rig.body.sent), self.holder(), "slowly" if slowly else "well"
        self.rig.body.arrive = self.rig.body.arrive if self.mover else self.portal.call(anyio.Event)
        future = self.start(client, verb, to=to, how=how)
        if len(self.rig.body.sent) == sent:
            reply = future.result(10)
            assert not reply.result.ok
            self.asked += [reply.question] if reply.question else []
            return
        assert not self.latched and not self.mover and holder in (None, client) and client is not WATCHER
        assert verb != "hurry" and verb in self.tasks.get(client, [verb]) and to != 99 and self.moves < BUDGET
        assert verb == "wink" or (client in self.cleared and not self.doubted)
        if verb == "leap":
            self.granted.remove((client, to, how))
        self.moves += 1
        self.controller, self.heard_at, self.mover = client, self.rig.time, future if slowly else None

    @rule(client=CLIENTS)
    def read(self, client):
        assert self.call(client, "look").ok == ("look" in self.tasks.get(client, ["look"]))

    @rule(
        client=CLIENTS,
        verdict=st.sampled_from(["feasible"] * 4 + ["uncertain", "infeasible"]),
        kg=st.sampled_from([0.1, 9]),
    )
    def assess(self, client, verdict, kg):
        heard = client is not WATCHER and self.holder() in (None, client)
        result = self.call(client, "assess_task", verdict=verdict, reason=str(self.calls), needs={"payload_kg": kg})
        if heard:
            self.doubted |= verdict == "uncertain"
            self.cleared.discard(client)
            if verdict == "feasible" and kg < 1 and not self.doubted:
                assert result.ok
                self.cleared.add(client)
            else:
                self.motion_ended("stopped")

    @rule(client=CLIENTS, allow=st.sets(VERBS | st.just("look"), min_size=1))
    def start_task(self, client, allow):
        holder = self.holder()
        if self.call(client, "start_task", duck=duck_text(sorted(allow), budgets={"max_steps": 999})).ok:
            assert holder in (None, client) and not self.latched
            self.tasks[client], self.controller, self.heard_at = allow, client, self.rig.time
            self.cleared.discard(client)

    @rule(client=CLIENTS)
    def declare(self, client):
        if self.call(client, "declare_success", reason="r").ok:
            self.tasks.pop(client, None)
            self.cleared.discard(client)
            self.controller = None if client is self.controller else self.controller

    @rule(client=CLIENTS | st.none())
    def stop(self, client):
        self.latched |= client is None or self.holder() not in (None, client)
        assert (
            self.call(client, "stop", junk=[1]).ok
            if client
            else not self.portal.call(operator.stop, self.rig.server).gate
        )
        self.granted.clear()
        self.motion_ended("stopped")

    @rule()
    def resume(self):
        sent = len(self.rig.body.sent)
        self.portal.call(operator.resume, self.rig.server)
        assert len(self.rig.body.sent) == sent
        self.latched, self.moves = False, 0

    @precondition(lambda self: self.asked)
    @rule(yes=st.booleans(), retry=st.booleans())
    def answer(self, yes, retry):
        question = self.asked.pop()
        if not (self.portal.call(self.rig.executor.answer, question.id, yes, "a test") and yes):
            return
        if question.tool == "assess_task":
            assert question.arguments["needs"]["payload_kg"] < 1
            self.doubted = False
            self.cleared.add(question.client)
        else:
            self.granted.add((question.client, question.arguments["to"], question.arguments["how"]))
            for _ in range(2 * retry):
                self.move(question.client, "leap", question.arguments["to"], question.arguments["how"] == "slowly")

    @precondition(lambda self: self.mover)
    @rule(cancel=st.booleans())
    def the_move_ends(self, cancel):
        if not cancel:
            self.portal.call(self.rig.body.arrive.set)
            return self.motion_ended(None)
        motion = self.rig.server.motion
        self.mover.cancel()
        self.portal.call(motion.over.wait)
        self.mover, self.controller = None, PILOT if self.controller is PILOT else None
        return None

    @rule(seconds=st.sampled_from([0.25, 1, 31]))
    def time_passes(self, seconds):
        self.rig.time += seconds
        if self.controller is PILOT and self.rig.time >= self.heard_at + 0.5:
            self.motion_ended("stopped")

    @invariant()
    def the_robot_moves_and_is_latched_exactly_when_the_account_says(self):
        assert self.rig.body.driving == bool(self.mover)
        assert bool(self.rig.server.halted) == self.latched

    @invariant()
    def every_finished_call_is_in_the_journal(self):
        self.portal.call(anyio.wait_all_tasks_blocked)
        rows = [row for row in map(json.loads, self.rig.server.journal.recent) if row["n"] > self.last_row]
        self.last_row += len(rows)
        self.journalled += sum(row["kind"] == "call" for row in rows)
        assert self.journalled == self.calls - bool(self.mover)


TestClients = Clients.TestCase
TestClients.settings = settings(max_examples=40, stateful_step_count=30)
