import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilot.deciders.agreement import lower_bound


@pytest.mark.parametrize(("errors", "fewest"), [(0, 59), (1, 93), (2, 124)])
def test_the_bound_gives_the_textbook_sample_sizes_for_95_percent(errors, fewest):
    assert lower_bound(fewest - errors - 1, fewest - 1) < 0.95 <= lower_bound(fewest - errors, fewest)


@given(st.integers(1, 150), st.integers(0, 150))
def test_the_bound_is_where_such_agreement_has_a_chance_of_one_in_twenty(agreed, errors):
    def chance(rate):
        return sum(math.comb(tried, k) * rate**k * (1 - rate) ** (tried - k) for k in range(agreed, tried + 1))

    bound = lower_bound(agreed, tried := agreed + errors)
    assert chance(bound) <= 0.05 < chance(bound + 2e-4)
