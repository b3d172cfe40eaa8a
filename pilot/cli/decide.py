"""`quackd decide`."""

import json
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
from cyclopts import Parameter, validators

from pilot.cli.decision import NO_DECIDER, DeciderFlags, DeciderOptions
from pilot.cli.progress import Progress
from pilot.common.environment import load_env, setting
from pilot.decide.answers import MessageResult, answer, answer_each
from pilot.decide.messages import MAX_FILE_BYTES, MAX_MESSAGE_CHARS, Message, parse_messages
from pilot.decide.question_file import QuestionFile
from pilot.deciders.decider import Decider, find_decider
from pilot.deciders.interface import Questions
from pilot.deciders.plugins import key_variable
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.files import read_text
from quackd_mcp.common.text import clip, printable
from quackd_mcp.common.yamlfile import read_yaml

_TIMEOUT_S = 60
_JOBS = 8


def decide(
    file: Path,
    text: str | None = None,
    /,
    *,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    each: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    column: str | None = None,
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=64))] = None,
    serve: bool = False,
    decision: DeciderFlags = NO_DECIDER,
) -> int:
    """Ask a decider the questions in a file, about one text or many. Exits 1 if any went unanswered.

    Example: `quackd decide examples/support-inbox/questions.yaml "I was charged twice" --decision-llm kev`

    Args:
        file: A YAML file with a `questions:` mapping.
        text: What the questions are about. Else it is read from stdin.
        as_json: Print the server's reply untouched. With --each, one JSON object for each message.
        each: A file of messages: one to a line, .jsonl, or .csv with --column. A hyphen reads stdin.
        column: With --each, the CSV column or JSON key that holds each message.
        jobs: With --each, how many are asked at once: 8, or 1 for a decider that works on one at a time.
        serve: Publish the file as one MCP tool, over stdio.
    """
    load_env()
    if (text is not None) + (each is not None) + serve > 1:
        raise UsageError("give one of a text, --each FILE and --serve")
    if (column or jobs) and each is None:
        raise UsageError(f"{'--column' if column else '--jobs'} needs --each FILE")
    question_file = read_yaml(file, QuestionFile)
    decider = _decider(file, question_file, decision)
    questions = {name: written.question() for name, written in question_file.questions.items()}
    try:
        decider.validate(questions)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None
    job: Callable[[], Awaitable[int | None]]
    if serve:
        from pilot.decide import server

        job = partial(server.serve, server.mcp_server(question_file, file.stem, decider, questions))
    elif each is not None:
        jobs = jobs or (1 if decider.entry.one_at_a_time else _JOBS)
        given = _stdin(MAX_FILE_BYTES) if each == "-" else read_text(Path(each), MAX_FILE_BYTES)
        messages = parse_messages(given, "stdin" if each == "-" else each, column)
        job = partial(_many, decider, questions, messages, jobs, as_json)
    elif message := (_stdin(4 * MAX_MESSAGE_CHARS) if text in (None, "-") else text or "").strip():
        job = partial(_one, decider, questions, message, as_json)
    else:
        raise UsageError("the text is empty")
    return anyio.run(_load_and_run, decider, job)


def _decider(file: Path, question_file: QuestionFile, flags: DeciderOptions) -> Decider:
    options = _merged(file, question_file, flags)
    if (decider := options.decider(_TIMEOUT_S)) is None:
        raise UsageError(f"name a decider: --decision-llm NAME, `decider:` in {file}, or QUACKD_DECISION_LLM")
    # Files get shared, so a file must not be able to choose where a key is sent.
    url_from_file = options.decision_url not in (flags.decision_url, decider.entry.url, "")
    if url_from_file and setting(key := key_variable(decider.entry)):
        raise UsageError(f"{file}: its url would be sent {key}; if you trust it, give it as --decision-url")
    return decider


def _merged(file: Path, question_file: QuestionFile, flags: DeciderOptions) -> DeciderOptions:
    """Flags beat the file, which beats the environment. An address applies only to the decider given with it."""
    llm, url, in_file = flags.decision_llm, flags.decision_url, _name(question_file.decider)
    if in_file and llm is None:
        find_decider(in_file, str(file))
        llm = question_file.decider
    if url is None and in_file in ("", _name(llm)):
        url = question_file.url
        if url is None and in_file and _name(setting("QUACKD_DECISION_LLM")) not in ("", in_file):
            url = ""
    timeout_s = question_file.timeout_s if flags.decision_timeout is None else flags.decision_timeout
    return DeciderOptions(decision_llm=llm, decision_url=url, decision_timeout=timeout_s)


def _name(spec: str | None) -> str:
    return (spec or "").partition(":")[0].strip().lower()


def _stdin(max_bytes: int) -> str:
    if sys.stdin.isatty():
        raise UsageError("give the text after the file, in quotes, or pipe it in")
    raw = sys.stdin.buffer.read(max_bytes + 1)
    if len(raw) > max_bytes:
        raise UsageError(f"stdin: larger than the limit of {max_bytes // 1024} KiB")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("stdin: not UTF-8 text") from None


async def _load_and_run(decider: Decider, job: Callable[[], Awaitable[int | None]]) -> int:
    async with decider:
        await decider.load()
        return await job() or 0


async def _one(decider: Decider, questions: Questions, message: str, as_json: bool) -> None:
    result = await answer(decider, questions, message)
    if result.error:
        raise QuackdError(result.error)
    if as_json:
        sys.stdout.buffer.write(result.reply_json.removesuffix("\n").encode() + b"\n")
    else:
        print(printable("\n".join(result.lines)))
    if result.warning:
        print(f"warning: {result.warning}", file=sys.stderr)


async def _many(decider: Decider, questions: Questions, messages: Sequence[Message], jobs: int, as_json: bool) -> int:
    progress, shown, failed = Progress(), 0, 0

    def show(message: Message, result: MessageResult) -> None:
        nonlocal shown, failed
        shown, failed = shown + 1, failed + bool(result.error)
        progress.clear()
        print((_json_row if as_json else _plain_row)(message, result), flush=True)
        progress.show(f"{shown:,} of {len(messages):,}, {failed:,} failed")

    await answer_each(decider, questions, messages, jobs, show)
    progress.clear()
    print(f"{shown - failed:,} of {shown:,} answered", file=sys.stderr)
    return int(failed > 0)


def _json_row(message: Message, result: MessageResult) -> str:
    row = {"error": result.error} if result.error else {"reply": json.loads(result.reply_json)}
    return json.dumps({"line": message.line, **row} | ({"warning": result.warning} if result.warning else {}))


def _plain_row(message: Message, result: MessageResult) -> str:
    text = message.state if isinstance(message.state, str) else json.dumps(message.state, ensure_ascii=False)
    heading = f"line {message.line}: {clip(' '.join(text[:400].split()), 100)}"
    return printable("\n  ".join([heading, *result.all_lines()]))
