from quackd_mcp.bodies.arm.control.beat import Beat


def test_lateness_is_made_up_within_a_run_but_not_after_a_pause_or_a_failure():
    beat = Beat()
    assert beat.begin(10, 1) == 11
    beat.end(11.3, kept=True)
    assert beat.begin(11.4, 1) == 12
    beat.end(14, kept=True)
    assert beat.begin(14, 1) == 14.5
    beat.end(15, kept=True)
    assert beat.begin(15.5, 1) == 16.5
    beat.end(16, kept=False)
    assert beat.begin(16, 1) == 17
