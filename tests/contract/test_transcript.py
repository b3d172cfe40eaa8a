from typing import get_type_hints

from quackd_mcp.contract.transcript import Row, parse_row
from tests.support.chat import ASSESS, SUCCESS
from tests.support.commands import on_asyncio
from tests.support.runs import ChangingBody, go, run_replies, stepper_for
from tests.support.system_one import SystemOne, in_order


@on_asyncio
async def test_a_run_writes_every_required_field_and_none_that_is_undeclared(tmp_path):
    replies = [[ASSESS, ("remember", {"text": "Stiff."}), go(99), go(1)], [SUCCESS]]
    with SystemOne(in_order("look")) as decider:
        async with stepper_for(decider) as stepper:
            await stepper.load()
            run, _ = await run_replies(tmp_path, replies, ChangingBody(camera=True), context={"stepper": stepper})
    assert len({fields["kind"] for fields in run.rows()}) == 14
    for fields in run.rows():
        row = parse_row(fields)
        declared = get_type_hints(type(row))
        assert fields.keys() - {"class"} <= declared.keys()
        assert [name for name in declared if not hasattr(row, name)] == []


def test_a_kind_from_a_later_release_keeps_its_time():
    row = parse_row({"t": 2.5, "kind": "not yet invented", "self": 1})
    assert (type(row), row.t) == (Row, 2.5)
