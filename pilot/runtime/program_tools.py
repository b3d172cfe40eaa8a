"""`run_program`, `resume_program`, `run_routine` and `save_routine`, for the pilot and the relay."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from anyio import to_thread
from pydantic import ValidationError

from pilot.common.calls import FinishedCall, ToolCall
from pilot.models.interface import ToolSpec
from pilot.programs import tools
from pilot.programs.functions import Function, program_functions, tool_function
from pilot.programs.routines import needing_verdict, require_sound, save, usable
from pilot.runtime import prompt, rules
from pilot.runtime.program import ProgramCalls
from quackd_mcp.common.errors import QuackdError, UsageError, near_miss
from quackd_mcp.common.schema import explain
from quackd_mcp.common.text import clip
from quackd_mcp.common.tool_schemas import decoded
from quackd_mcp.contract import wire
from quackd_mcp.contract.results import Gate, Result
from quackd_mcp.contract.routines import ROUTINES, Routine, kind_of
from quackd_mcp.contract.transcript import ProgramEndRow, ProgramRow

if TYPE_CHECKING:
    from pilot.runtime.turns import TurnRunner

RunSource = Callable[[ProgramCalls], Awaitable[None]]


class ProgramTools:
    def __init__(self, runner: "TurnRunner") -> None:
        self._runner = runner
        self.names: Collection[str] = ()
        """Those of the four tools that are on offer."""
        self.functions: dict[str, Function] = {}
        self.task_digest: str | None = None
        self.out_of_time: Callable[[], bool] = lambda: False
        """Once this is true, a program pauses before its next call."""
        self.paused: ProgramCalls | None = None
        self._last_code: str | None = None

    def offer(self, names: Collection[str], others: Iterable[ToolSpec] = ()) -> None:
        """Let programs call these tools: the robot's, or else those of `others`."""
        found = {spec.name: tool_function(spec.name, spec.schema) for spec in others}
        for tool in self._runner.robot.tools:
            found[tool.name] = tool_function(tool.name, tool.input_schema, (tool.meta or {}).get(wire.DATA, ""))
        self.functions = program_functions(function for name, function in found.items() if name in names)

    async def routines(self) -> list[Routine]:
        """The saved routines that can run with the functions on offer. A damaged store costs only the routines."""
        robot = self._runner.robot
        try:
            return await to_thread.run_sync(usable, robot.info.robot, self.functions, robot.tools)
        except QuackdError as error:
            self._runner.events.note(f"the routines are left out: {error}")
            return []

    def track(self, finished: FinishedCall) -> None:
        """A paused program is dropped when anything but a read is done, since it would not know of that."""
        if not self._runner.only_reads(finished.call):
            self.close()

    def close(self) -> None:
        if program := self.paused:
            self.paused, program.broken, self._runner.checked = None, "it was not resumed", False
            program.close()
            self._record_end(program)

    async def answer(self, call: ToolCall, run: RunSource) -> FinishedCall:
        """Answer a call to one of `names`. `run` takes the turns of the program that it starts or resumes."""
        runner = self._runner
        finished = FinishedCall(call, rules.unencodable(call, runner.state) or await self._answer(call, run))
        if runner.task_stepper:
            runner.task_stepper.add_result(finished)
        return finished

    async def save(self, call: ToolCall) -> Result:
        """Answer `save_routine`, which takes no turn of the robot's."""
        try:
            return await self._save(tools.SaveRoutine.model_validate(decoded(tools.SAVE_SPEC.schema, call.arguments)))
        except (ValidationError, QuackdError) as error:
            return self._refusal(call, error)

    async def _answer(self, call: ToolCall, run: RunSource) -> Result:
        if call.name == tools.SAVE_ROUTINE:
            return await self.save(call)
        try:
            program = await self._program(call)
        except (ValidationError, QuackdError) as error:
            return self._refusal(call, error)
        try:
            await run(program)
        finally:
            if program.paused:
                self.paused = program
            else:
                program.close()
        if program.ended_task:
            program.broken = None
        self._runner.checked &= not program.broken
        self._record_end(program)
        closing = _closing(program)
        summary = "\n".join([closing, *(["It ran, newest last:", *program.log] if program.log else [])])
        return self._result(program.gate if program.broken else None, summary)

    async def _program(self, call: ToolCall) -> ProgramCalls:
        arguments = dict(call.arguments)
        if call.name == tools.RESUME_PROGRAM:
            await self._runner.read_state()
            return self._resumed(tools.ResumeProgram.model_validate(arguments).answer)
        if call.name == tools.RUN_PROGRAM:
            self._last_code = tools.RunProgram.model_validate(arguments).code
            return self._started(call, self._last_code)
        asked = tools.RunRoutine.model_validate(decoded(tools.RUN_ROUTINE_SCHEMA, arguments))
        routine = (await to_thread.run_sync(ROUTINES.read)).find(asked.name, self._runner.robot.info.robot)
        task_stepper = self._runner.task_stepper
        if call.source == "decision" and not (task_stepper and routine.approved and routine in task_stepper.routines):
            raise QuackdError(f"{routine.name} has changed since the stepper was offered it")
        return self._started(call, routine.code, routine.name, routine.inputs(asked.arguments))

    def _started(
        self, call: ToolCall, code: str, routine: str | None = None, inputs: Mapping[str, Any] | None = None
    ) -> ProgramCalls:
        runner = self._runner
        self.close()
        runner.checked = False
        code = tools.plain_code(code)
        runner.events.emit(
            ProgramRow(step=runner.steps, code=code, source=call.source, routine=routine, arguments=inputs or None)
        )
        return ProgramCalls(runner, code, self.functions, inputs or {}, lambda: self.out_of_time())

    def _resumed(self, answer: str | None) -> ProgramCalls:
        if (program := self.paused) is None:
            raise UsageError("No program is paused; a stop or any call but a read ends one")
        if program.question:
            options = program.question.options
            alike = [option for option in options if option.casefold().strip() == (answer or "").casefold().strip()]
            if answer not in options and len(alike) != 1:
                raise UsageError(f"The answer must be one of the options; {near_miss(answer or '', options)}")
            answer = answer if answer in options else alike[0]
        self.paused = None
        program.resume(answer)
        return program

    async def _save(self, asked: tools.SaveRoutine) -> Result:
        if not (code := asked.code or self._last_code):
            raise UsageError("No program has run yet, so give the code")
        robot = self._runner.robot
        routine = Routine(
            **dict(asked) | {"code": tools.plain_code(code)},
            robot=kind_of(robot.info.robot),
            task_digest=self.task_digest,
        )
        await require_sound(routine, self.functions, needing_verdict(robot.tools))
        self._runner.events.note(said := await to_thread.run_sync(save, routine))
        return self._result(None, f"{said} It is offered in every later task and chat on this kind of robot.")

    def _record_end(self, program: ProgramCalls) -> None:
        row = ProgramEndRow(step=self._runner.steps, ending="finished", line=program.line, why=program.broken or "")
        row.ending = "broken" if program.broken else "paused" if program.paused else "finished"
        self._runner.events.emit(row)

    def _refusal(self, call: ToolCall, error: ValidationError | QuackdError) -> Result:
        why = explain(error) if isinstance(error, ValidationError) else str(error)
        self._runner.events.note(f"{call.name} was refused: {why}")
        return self._result("params" if isinstance(error, ValidationError | UsageError) else "failed", f"{why}.")

    def _result(self, gate: Gate | None, summary: str) -> Result:
        return Result(ok=gate is None, gate=gate, summary=summary, state=self._runner.state)


def _closing(program: ProgramCalls) -> str:
    """The first line of a program's result."""
    source = dict(enumerate(program.code.split("\n"), 1)).get(program.line or 0, "").strip()
    where = f" at line {program.line} (`{clip(source, 100)}`)" if source else ""
    if program.broken:
        how = "was refused before it began" if program.gate == "params" else "ended early"
        return f"The program {how}{where}: {' '.join(program.broken.split()).rstrip('.')}."
    if program.question:
        return prompt.program_question(where, program.question.text, list(program.question.options))
    return prompt.program_paused(where) if program.paused else "The program ran to its end."
