"""A running task, and the contract that the operator's task and a client's leave between them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from quackd_mcp.bodies.seam import Verb
from quackd_mcp.contract.aborts import battery_minimum, failure_limit, only_about_battery
from quackd_mcp.contract.datasheet import Datasheet
from quackd_mcp.contract.duck import Duck
from quackd_mcp.contract.results import Spent
from quackd_mcp.contract.terms import Budgets, Contract, Policy
from quackd_mcp.contract.verbs import ARM_MOTION, GRIP, VerbClass
from quackd_mcp.contract.verify import LOCATE, needs_locate
from quackd_mcp.executor.latch_store import BudgetUsed


@dataclass
class Task:
    """What has been spent of one task file. Times are on the robot's clock."""

    duck: Duck
    started_at: float | None = None
    steps: int = 0
    policy_s: float = 0.0
    failures: Counter[str] = field(default_factory=Counter)
    failed_out: str | None = None
    earlier_minutes: float = 0.0
    """Spent under earlier servers."""

    def __post_init__(self) -> None:
        self._min_battery = battery_minimum(self.duck.abort_when)
        self._failure_limit = failure_limit(self.duck.abort_when)

    def minutes(self, now: float) -> float:
        return self.earlier_minutes + (0.0 if self.started_at is None else (now - self.started_at) / 60)

    def used(self, now: float) -> BudgetUsed:
        # Rounded, so that it does not have to be saved again at every look.
        minutes = min(round(self.minutes(now), 2), self.duck.budgets.max_minutes)
        return BudgetUsed(steps=self.steps, minutes=minutes, policy_s=self.policy_s, failed_out=self.failed_out)

    def take_over(self, used: BudgetUsed, now: float) -> None:
        """Count what another server has spent, where that is more."""
        self.steps, self.policy_s = max(self.steps, used.steps), max(self.policy_s, used.policy_s)
        self.earlier_minutes += max(0.0, used.minutes - self.minutes(now))
        self.failed_out = self.failed_out or used.failed_out

    def spent(self, now: float) -> Spent:
        budgets = self.duck.budgets
        return Spent(
            name=self.duck.name,
            steps=self.steps,
            max_steps=budgets.max_steps,
            minutes=round(self.minutes(now), 3),
            max_minutes=budgets.max_minutes,
        )

    def exhausted(self, now: float) -> str | None:
        budgets = self.duck.budgets
        if self.steps >= budgets.max_steps:
            return f"all {budgets.max_steps} steps"
        if self.minutes(now) >= budgets.max_minutes:
            return f"all {budgets.max_minutes:g} minutes"
        return None

    def aborted(self, battery_percent: float | None) -> str | None:
        if battery_percent is not None and self._min_battery is not None and battery_percent < self._min_battery:
            return f"the battery is at {battery_percent:g}%, below {self._min_battery:g}%"
        return self.failed_out

    def score(self, verb: str, ok: bool) -> None:
        self.failures[verb] = 0 if ok else self.failures[verb] + 1
        if not ok and self._failure_limit is not None and self.failures[verb] >= self._failure_limit:
            self.failed_out = f"{verb} failed {self.failures[verb]} times in a row"


def open_contract(verbs: Mapping[str, Verb[Any]], sheet: Datasheet) -> Contract:
    """What binds a client when there is no task at all."""
    confirm = [name for name, verb in verbs.items() if verb.kind in (VerbClass.CONFIRM, VerbClass.DANGEROUS)]
    return Contract(allow=list(verbs), confirm=confirm, budgets=None, abort_when=[], policy=Policy(), datasheet=sheet)


def narrowed(base_contract: Contract, duck: Duck, sheet: Datasheet) -> Contract:
    """What `base_contract` still allows under a task. Nothing in the task can widen it."""
    # Without locate, the operator's verify could never be told to hold.
    kept = ["stop", *(LOCATE for line in base_contract.verify if needs_locate(line))]
    allow = [verb for verb in base_contract.allow if verb in duck.verbs.allow or verb in kept]
    budgets, policy = duck.budgets, duck.policy
    if base_contract.budgets is not None:
        budgets = Budgets(**{name: min(most, getattr(budgets, name)) for name, most in base_contract.budgets})
        above, own = base_contract.policy.instructions, policy.instructions
        policy = Policy(
            instructions=[line for line in above if line in own] if above and own else above or own,
            segment_s=min(policy.segment_s, base_contract.policy.segment_s),
            total_s=min(policy.total_s, base_contract.policy.total_s),
        )
        # An empty list means "any instruction", the opposite of two lists with nothing in common.
        if above and not policy.instructions:
            allow = [verb for verb in allow if verb != "manipulate"]
    gated = dict.fromkeys([*base_contract.confirm, *duck.verbs.confirm])
    aborts = dict.fromkeys(base_contract.abort_when + duck.abort_when)
    return Contract(
        allow=allow,
        # An effect stays gated when its own verb is left out, since other verbs have that effect too.
        confirm=[verb for verb in dict.fromkeys([*allow, ARM_MOTION, GRIP]) if verb in gated],
        budgets=budgets,
        abort_when=[line for line in aborts if not (base_contract.datasheet.tethered and only_about_battery(line))],
        policy=policy,
        datasheet=sheet,
        verify=list(dict.fromkeys([*base_contract.verify, *duck.verify])),
    )
