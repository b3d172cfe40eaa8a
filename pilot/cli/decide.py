"""`quackd decide`."""

import json
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from pilot.cli.decision import DeciderFlags, DeciderOptions
from pilot.cli.progress import Progress
from pilot.common.environment import load_env, setting
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.files import read_text
from quackd_mcp.common.text import clip, printable

if TYPE_CHECKING:
    from pilot.decide.messages import Message
    from pilot.decide.question_file import Asker, QuestionFile
    from pilot.deciders.decider import Decider
    from pilot.deciders.interface import DeciderReply

_TIMEOUT_S = 60
_JOBS = 8
_UNNAMED = DeciderOptions()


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
    decision: DeciderFlags = _UNNAMED,
) -> int:
    """Ask a decider the questions in a file, about one text or many. Exits 1 if any went unanswered.

    Example: `quackd decide examples/support-inbox/questions.yaml "I was charged twice" --decision-llm kev`

    Parameters
    ----------
    file
        A YAML file with a `questions:` mapping.
    text
        What the questions are about. Else it is read from stdin.
    as_json
        Print the server's reply untouched. With --each, one JSON object for each message.
    each
        A file of messages: one to a line, .jsonl, or .csv with --column. A hyphen reads stdin.
    column
        With --each, the CSV column or JSON key that holds each message.
    jobs
        With --each, how many are asked at once: 8, or 1 for a decider that works on one at a time.
    serve
        Publish the file as one MCP tool, over stdio.
    """
    import anyio

    from pilot.decide.messages import MOST_BYTES, messages
    from pilot.decide.question_file import MOST_MESSAGE_CHARS, Asker, QuestionFile
    from quackd_mcp.common.yamlfile import read_yaml

    load_env()
    if (text is not None) + (each is not None) + serve > 1:
        raise UsageError("give one of a text, --each FILE and --serve")
    if (column or jobs) and each is None:
        raise UsageError(f"{'--column' if column else '--jobs'} needs --each FILE")
    sheet = read_yaml(file, QuestionFile)
    asker = Asker(sheet, _decider(file, sheet, decision))
    job: Callable[[], Awaitable[int | None]]
    if serve:
        from pilot.decide import server

        job = partial(server.serve, server.mcp_server(sheet, file.stem, asker))
    elif each is not None:
        jobs = jobs or (1 if asker.decider.entry.one_at_a_time else _JOBS)
        given = _stdin(MOST_BYTES) if each == "-" else read_text(Path(each), MOST_BYTES)
        job = partial(_many, asker, messages(given, "stdin" if each == "-" else each, column), jobs, as_json)
    elif message := (_stdin(4 * MOST_MESSAGE_CHARS) if text in (None, "-") else text or "").strip():
        job = partial(_one, asker, message, as_json)
    else:
        raise UsageError("the text is empty")
    return anyio.run(_loaded, asker.decider, job)


def _decider(file: Path, sheet: "QuestionFile", flags: DeciderOptions) -> "Decider":
    from pilot.deciders.plugins import key_variable

    options = _merged(file, sheet, flags)
    if (decider := options.decider(_TIMEOUT_S)) is None:
        raise UsageError(f"name a decider: --decision-llm NAME, `decider:` in {file}, or QUACKD_DECISION_LLM")
    entry = decider.entry
    if entry.kind == "learned":
        raise UsageError("learned answers only the stepper, and takes no free questions")
    # Files get shared, so one must not be able to choose where a key goes.
    if options.decision_url not in (flags.decision_url, entry.url, "") and setting(key := key_variable(entry)):
        raise UsageError(f"{file}: its url would be sent {key}; if you trust it, give it as --decision-url")
    for name, question in sheet.questions.items():
        if question.type == "choice" and (labels := len(question.criteria)) > entry.most_options:
            raise UsageError(f"{file}: {name} has {labels} labels, and {entry.name} takes {entry.most_options}")
    return decider


def _merged(file: Path, sheet: "QuestionFile", flags: DeciderOptions) -> DeciderOptions:
    """Flags, then the file, then the environment. An address counts only for the decider that it was given with."""
    from pilot.deciders.decider import find

    llm, url, in_file = flags.decision_llm, flags.decision_url, _name(sheet.decider)
    if in_file and llm is None:
        find(in_file, str(file))
        llm = sheet.decider
    if url is None and in_file in ("", _name(llm)):
        url = sheet.url
        if url is None and in_file and _name(setting("QUACKD_DECISION_LLM")) not in ("", in_file):
            url = ""
    timeout_s = sheet.timeout_s if flags.decision_timeout is None else flags.decision_timeout
    return DeciderOptions(decision_llm=llm, decision_url=url, decision_timeout=timeout_s)


def _name(spec: str | None) -> str:
    return (spec or "").partition(":")[0].strip().lower()


def _stdin(most_bytes: int) -> str:
    if sys.stdin.isatty():
        raise UsageError("give the text after the file, in quotes, or pipe it in")
    raw = sys.stdin.buffer.read(most_bytes + 1)
    if len(raw) > most_bytes:
        raise UsageError(f"stdin: larger than the limit of {most_bytes // 1024} KiB")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("stdin: not UTF-8 text") from None


async def _loaded(decider: "Decider", job: Callable[[], Awaitable[int | None]]) -> int:
    async with decider:
        await decider.load()
        return await job() or 0


async def _one(asker: "Asker", message: str, as_json: bool) -> None:
    reply = await asker.ask(message)
    if isinstance(reply, str):
        raise QuackdError(reply)
    if as_json:
        sys.stdout.buffer.write(reply.text().removesuffix("\n").encode() + b"\n")
    else:
        print(printable("\n".join(asker.lines(reply))))
    if doubt := asker.doubt(message, reply):
        print(f"warning: {doubt}", file=sys.stderr)


async def _many(asker: "Asker", messages: Sequence["Message"], jobs: int, as_json: bool) -> int:
    from pilot.decide.batch import answer_each

    progress, told, failed = Progress(), 0, 0

    def tell(message: "Message", reply: "DeciderReply | str") -> None:
        nonlocal told, failed
        told, failed = told + 1, failed + isinstance(reply, str)
        progress.clear()
        print((_json_row if as_json else _plain_row)(asker, message, reply), flush=True)
        progress.show(f"{told:,} of {len(messages):,}, {failed:,} failed")

    await answer_each(asker, messages, jobs, tell)
    progress.clear()
    print(f"{told - failed:,} of {told:,} answered", file=sys.stderr)
    return int(failed > 0)


def _json_row(asker: "Asker", message: "Message", reply: "DeciderReply | str") -> str:
    if isinstance(reply, str):
        return json.dumps({"line": message.line, "error": reply})
    doubt = asker.doubt(message.state, reply)
    return json.dumps({"line": message.line, "reply": json.loads(reply.text())} | ({"warning": doubt} if doubt else {}))


def _plain_row(asker: "Asker", message: "Message", reply: "DeciderReply | str") -> str:
    text = message.state if isinstance(message.state, str) else json.dumps(message.state, ensure_ascii=False)
    if isinstance(reply, str):
        lines = [f"error: {reply}"]
    else:
        doubt = asker.doubt(message.state, reply)
        lines = [*asker.lines(reply), *([f"warning: {doubt}"] if doubt else [])]
    return printable("\n  ".join([f"line {message.line}: {clip(' '.join(text[:400].split()), 100)}", *lines]))
