import math

from pilot.evaluation.thresholds import Case, needed, reaches, table


def test_each_case_falls_in_one_column():
    cases = [Case("a", "a", 0.9), Case("a", "a", 0.5), Case("a", "b", 0.6), Case(None, "a", 0.6), Case(None, None, 1)]
    cases += [Case("a", None, 1), Case("a", "a", math.nan)]
    found = [(line.hit, line.wrong, line.miss, line.extra, line.acted) for line in table(cases, [0.5, 0.6, 0.7])]
    assert found == [(3, 1, 2, 1, 4), (2, 1, 3, 1, 3), (3, 0, 4, 0, 1)]


def test_a_threshold_reaches_an_agreement_only_with_enough_right_answers():
    fewest, poor = needed(0.95, 3), [Case("a", "b", 0.55)] * 30
    for count in (fewest - 1, fewest):
        scores = table([Case("a", "a", 0.95)] * count + poor, [0.5, 0.6, 0.9])
        assert [reaches(score, 0.95, 3) for score in scores] == [False, count == fewest, count == fewest]
