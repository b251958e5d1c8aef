"""Integer division and rounding."""

import math
from fractions import Fraction
from typing import Any

from glbackend.core.symbolic.values import SymbolicInt, get_bounds, get_value, make_atom


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def round_half_up(value: Fraction) -> int:
    """Return the integer nearest to `value`, or the larger of two. `round` takes the even one."""
    return math.floor(value + Fraction(1, 2))


def next_power_of_two(value: int) -> int:
    """Return the smallest power of two that is at least `value`."""
    return 1 << maximum(0, value - 1).bit_length()


def minimum(a: int, b: int) -> int:
    """Like `min`, but without a guard where either of two symbolic integers may be the smaller."""
    return _select_extreme(a, b, "<") if isinstance(a, SymbolicInt) or isinstance(b, SymbolicInt) else min(a, b)


def maximum(a: int, b: int) -> int:
    """Like `max`, but without a guard where either of two symbolic integers may be the larger."""
    return _select_extreme(a, b, ">") if isinstance(a, SymbolicInt) or isinstance(b, SymbolicInt) else max(a, b)


def _select_extreme(a: Any, b: Any, comparison: str) -> int:
    low, high = get_bounds(difference := a - b)
    if low >= 0 or high <= 0:
        result: int = a if (low >= 0) == (comparison == ">") else b
    else:
        select = max if comparison == ">" else min
        bounds: Any = tuple(map(select, get_bounds(a), get_bounds(b)))
        template = f"{{0}} if {{0}} {comparison} {{1}} else {{1}}"
        result = make_atom(difference.table, select(get_value(a), get_value(b)), template, (a, b), bounds)
    return result


def find_alignment(max_alignment: int, *values: int) -> int:
    """Return the largest power of two, up to the power of two `max_alignment`, that divides all `values`."""
    while max_alignment > 1 and any(value % max_alignment for value in values):
        max_alignment //= 2
    return max_alignment
