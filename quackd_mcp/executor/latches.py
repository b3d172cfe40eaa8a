"""What only a person can clear: a halt, an `uncertain` verdict, and what is spent of the operator's budget.

On hardware these outlive the server, because chat hosts restart their servers without asking.
"""

from collections.abc import Callable

from quackd_mcp.bodies.seam import Body
from quackd_mcp.contract.duck import Duck
from quackd_mcp.executor.latch_store import BudgetUsed, LatchFile, SavedLatch
from quackd_mcp.executor.task import Task


class Latches:
    def __init__(self, body: Body, contract: Duck | None, on_news: Callable[[], None], *, dry_run: bool) -> None:
        """`on_news` is called when another server's halt or `uncertain` verdict turns up."""
        self.halted: str | None = None
        """Who halted the robot."""
        self.unread_halt: str | None = None
        """Why the last stop did not see the robot still. A stop that does, or a resume, clears it."""
        self.uncertain: list[str] = []
        """The reasons given with each open `uncertain` verdict. They block every client until a person says yes."""
        self.operator_task = Task(contract) if contract else None
        self._now, self._on_news, self._dry_run = body.now, on_news, dry_run
        self._file = LatchFile(body) if body.hardware else None
        self._saved = SavedLatch()
        self._adopt(self._file.read() if self._file else [])

    async def load(self) -> None:
        """Take in what another server of this robot has saved. A host may start a spare before the first one exits."""
        self._adopt(await self._file.read_if_settled() if self._file else [])

    def save(self) -> None:
        """Save the verdicts and the budget if they have changed. A dry run spends nothing of a real robot's budget."""
        if self._file:
            now = self._saved if self._dry_run else SavedLatch(uncertain=self.uncertain, budgets=self._budgets())
            self._file.save(**{field: value for field, value in now if value != getattr(self._saved, field)})
            self._saved = now

    def halt(self, by: str) -> None:
        self.halted = by
        if self._file:
            self._file.save(halted=by)

    def set_unread_halt(self, why: str | None) -> None:
        if self._file and self.halted and why != self.unread_halt:
            self._file.save(unread_halt=why)
        self.unread_halt = why

    def resume(self) -> None:
        """Clear the halt and refill the operator's budget."""
        self.halted, self.unread_halt, self._saved.budgets = None, None, {}
        self.operator_task = self.operator_task and Task(self.operator_task.duck)
        if self._file:
            self._file.save(halted=None, unread_halt=None, budgets={})

    async def unsaved(self) -> str | None:
        """Why the last change is not on disk after a short wait."""
        return await self._file.unsaved() if self._file else None

    def _budgets(self) -> dict[str, BudgetUsed]:
        task = self.operator_task
        return {task.duck.name: task.used(self._now())} if task and (task.steps or task.earlier_minutes) else {}

    def _adopt(self, saved: list[SavedLatch]) -> None:
        """The file can only make this server stricter. A person clears things through the server itself."""
        for latch in saved:
            if latch.halted and not self.halted:
                self.halted, self.unread_halt = latch.halted, latch.unread_halt
                self._on_news()
            if new := [reason for reason in latch.uncertain if reason not in self.uncertain]:
                self.uncertain = self._saved.uncertain = [*self.uncertain, *new]
                self._on_news()
            if (task := self.operator_task) and (used := latch.budgets.get(task.duck.name)):
                task.take_over(used, self._now())
