import pytest

from pilot.cli.advice import AdviceOptions
from pilot.cli.decision import DeciderOptions
from quackd_mcp.common.errors import UsageError


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ({"route_tools": True}, "need a decider"),
        ({"triage": True}, "needs --mcp-config"),
        ({"check": ("errors,topik",)}, "did you mean 'topic'"),
        ({"drop_below": 0.1}, "needs --route-tools"),
        ({"route_tools": True, "drop_below": 20}, "from 0 to 1"),
        ({"route_tools": True, "drop_below": float("nan")}, "from 0 to 1"),
    ],
)
def test_a_flag_that_could_do_nothing_is_bad_usage(flags, why):
    with pytest.raises(UsageError, match=why):
        AdviceOptions(**flags).adviser("Wave.", None, DeciderOptions())
