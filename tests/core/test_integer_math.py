"""Integer division and rounding, against their definitions."""

import math
from fractions import Fraction

import pytest

from glbackend.core.integer_math import ceil_div, next_power_of_two, round_half_up, round_up


@pytest.mark.parametrize("value", [*range(-5, 18), 2**60 + 1])
def test_ceil_div_and_round_up_are_exact(value):
    for divisor in (1, 3, 4, 256):
        expected = math.ceil(Fraction(value, divisor))
        assert (ceil_div(value, divisor), round_up(value, divisor)) == (expected, expected * divisor)


def test_round_half_up_rounds_ties_towards_infinity():
    assert [round_half_up(Fraction(n, 4)) for n in (-6, -3, -2, 1, 2, 6, 10)] == [-1, -1, 0, 0, 1, 2, 3]


def test_next_power_of_two_is_the_smallest_upper_bound():
    for value in range(-1, 130):
        assert next_power_of_two(value) == min(2**n for n in range(9) if 2**n >= value)
