"""The model's turns: what it has yet to be told, and the rows for asking it."""

from collections.abc import Callable
from typing import Any

from pilot.client.robot import ConnectionLost
from pilot.common.calls import FinishedCall
from pilot.models.interface import Chat, ChatSetup, Model, Observation
from pilot.runtime import prompt
from pilot.runtime.sources import Plan
from pilot.runtime.turns import TurnRunner
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.text import clip
from quackd_mcp.contract.transcript import FrameRow, LlmRow, ObservationRow

_RECORDED_TEXT_CHARS = 20_000


class Dialogue:
    def __init__(
        self, model: Model, setup: ChatSetup, runner: TurnRunner, max_calls: int, save_frame: Callable[[bytes], str]
    ) -> None:
        self._model, self._setup, self._runner, self._events = model, setup, runner, runner.events
        self._chat: Chat | None = None
        self._save_frame = save_frame
        self._untold: list[FinishedCall] = []
        self._warnings: dict[int, str] = {}
        self._camera_works = True
        self.max_calls = max_calls
        self.calls = 0
        self.empty_replies = 0
        """How many replies in a row have held no call."""
        self.why_no_call: str | None = None
        self.surprise: str | None = None
        self.plan = Plan([])
        """The model's last reply."""

    def tell(self, finished: FinishedCall, warning: str | None) -> None:
        self._untold.append(finished)
        if warning:
            self._warnings[id(finished)] = warning

    async def ask(self, spent: str | None) -> Plan:
        """Tell the model what has happened, and return its reply as a plan."""
        events, model, task_stepper = self._events, self._model, self._runner.task_stepper
        if self._chat is None:
            await model.ready()
            self._chat = model.chat(self._setup)
        taken = task_stepper.taken if task_stepper else 0
        budget = prompt.budget_line(self._runner.state, self.calls, self.max_calls, taken)
        observation = await self._observation(budget, spent)
        about: dict[str, Any] = {"step": self._runner.steps, "provider": model.provider, "model": model.name}
        events.emit(ObservationRow(**about, text=observation.text, budget=budget, has_image=bool(observation.jpeg)))
        began = events.now()
        reply = await self._chat.ask(observation)
        latency_s, cost_usd = round(events.now() - began, 4), model.price.cost(reply.usage) if model.price else None
        self.calls += 1
        self.empty_replies = 0 if reply.calls else self.empty_replies + 1
        self.plan, self.why_no_call = Plan(reply.calls, self._runner.success_is_checked), reply.why_no_call
        self.surprise, self._untold, self._warnings = None, [], {}
        row = LlmRow(
            **about,
            text=clip(reply.text, _RECORDED_TEXT_CHARS),
            tool_calls=[{"id": call.id, "name": call.name, "arguments": call.arguments} for call in reply.calls],
            stop_reason=reply.stop_reason,
            latency_s=latency_s,
            usage=reply.usage.row(),
            cost_usd=cost_usd,
            llm_calls=self.calls,
        )
        events.emit(row)
        if reply.notice:
            events.note(reply.notice)
        if task_stepper:
            task_stepper.add_model_reply(list(reply.calls), latency_s=latency_s, usage=reply.usage, cost_usd=cost_usd)
        return self.plan

    async def _observation(self, budget: str, spent: str | None) -> Observation:
        plan, state, task_stepper = self.plan, self._runner.state, self._runner.task_stepper
        answers = [prompt.answer(finished, self._warnings.pop(id(finished), None)) for finished in plan.finished]
        answers += [prompt.not_run(plan.broken if at == 0 else "as above") for at in range(len(plan.left))]
        note = task_stepper.report_for_model() if task_stepper else None
        jpeg, caption = await self._picture() if self._runner.robot.info.camera else (None, None)
        lines = [
            prompt.NO_CALL if self.empty_replies else None,
            *(prompt.started_by_operator(each) for each in self._untold if each.call.source == "operator"),
            note,
            *self._warnings.values(),
            f"Surprise: {self.surprise}." if self.surprise else None,
            *prompt.state_lines(state, told=self._untold[-1].result.summary if self._untold and not note else ""),
            caption,
            budget,
            prompt.last_turn(spent) if spent else None,
        ]
        return Observation(answers, "\n".join(filter(None, lines)), jpeg, self._untold, state, self.surprise)

    async def _picture(self) -> tuple[bytes | None, str | None]:
        """A camera that fails costs the picture, never the run."""
        try:
            jpeg, age_s = await self._runner.robot.picture()
        except ConnectionLost:
            raise
        except QuackdError as error:
            if self._camera_works:
                self._events.note(f"no picture: {error}")
            self._camera_works = False
            return None, f"No picture: {error}"
        self._camera_works = True
        self._events.emit(FrameRow(step=self._runner.steps, path=self._save_frame(jpeg), age_s=age_s))
        return jpeg, f"The camera's picture is {age_s:.0f} s old." if age_s >= 1 else None
