"""Symbolic integers: a generated function gives what the code gives on integers, or else fails a guard."""

import math
import operator
import random

import numpy as np
import pytest

from glbackend.core.integer_math import ceil_div, find_alignment, maximum, minimum, next_power_of_two, round_up
from glbackend.core.symbolic.array import get_elements, make_host_array, to_argument
from glbackend.core.symbolic.codegen import describe_guards, generate_function, generate_iterator
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.symbolic.values import SymbolicHashError, add_argument, cache_concrete_calls, decide

OPERATIONS = [
    *[operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod] * 2,
    ceil_div, round_up, minimum, maximum, min, max,
    lambda a, b: a if a == b else -b,
    lambda a, b: a + 1 if a != b else b,
    lambda a, b: a * (a < b) + b * (a >= b + 2),
    lambda a, b: a if a > 2.5 or b <= -0.5 else b,
    lambda a, b: abs(a) or b,
    lambda a, b: (a >> 2) + (b << 1),
    lambda a, b: a.bit_length() + next_power_of_two(b),
    lambda a, b: find_alignment(4, a, b),
    lambda a, b: a * b // (a or 1),
]  # fmt: skip


def record_function(function, *values):
    table = SymbolTable()
    return generate_function(table, (function(*[add_argument(table, value) for value in values]),)), table


def make_program(generator):
    """Return a function that applies random operations to its three arguments, to constants and to earlier results."""
    steps = [(generator.choice(OPERATIONS), generator.randrange(k), generator.randrange(k)) for k in range(6, 13)]
    constants = [generator.choice([-4, -1, 0, 1, 2, 3, 4, 6, 16]) for _ in range(3)]

    def run_program(*arguments):
        values = [*arguments, *constants]
        for operation, first, second in steps:
            values.append(operation(values[first], values[second]))
        return tuple(values)

    return run_program


@pytest.mark.parametrize("seed", range(8))
def test_generated_function_equals_the_program_wherever_its_guards_hold(seed):
    generator, served_count = random.Random(seed), 0
    for _ in range(150):
        program = make_program(generator)
        samples = [[generator.randint(-3, generator.choice([4, 40])) for _ in range(3)] for _ in range(40)]
        try:
            expected = program(*samples[0])
        except ZeroDivisionError:
            continue
        function, _ = record_function(program, *samples[0])
        assert function(*samples[0]) == (expected,)
        for sample in samples[1:]:
            if result := function(*sample):
                assert result == (program(*sample),)
                served_count += 1
    assert served_count > 500


@pytest.mark.parametrize(
    "convert",
    [int, float, str, "{}".format, range, np.asarray, np.arange, lambda n: [0] * n, lambda n: math.gcd(n, 8)],
)
def test_conversion_forces_the_value(convert):
    function, table = record_function(lambda n: str(convert(n)), 12)
    assert (function(12), function(16)) == ((str(convert(12)),), None)
    assert table.forced_origins


def test_symbol_is_no_key_and_stays_out_of_caches():
    double = cache_concrete_calls(4)(lambda shape: 2 * shape[0])
    with pytest.raises(SymbolicHashError):
        record_function(lambda n: n in {12, 13}, 12)
    function, _ = record_function(lambda n: double((n,)), 12)
    assert function(5) == (10,)
    assert type(double((12,))) is int


def test_identities_and_implied_conditions_add_no_guard():
    def check_shapes(a, b):
        return a > 1 and b > 0 and a * b * 8 // (2 * b) == 4 * a and a * b * 4 % 4 == 0 and ceil_div(a * b, 4) != 0

    function, table = record_function(check_shapes, 3, 5)
    assert describe_guards(table, table.guards.values(), {0: "a", 1: "b"}) == ["2 <= a", "1 <= b"]
    assert function(2, 1) == (True,)


def test_decision_guards_its_result_and_not_its_arguments():
    function, _ = record_function(lambda n: decide(lambda size: "large" if size > 9 else "small", n), 3)
    assert [function(n) for n in (0, 9, 10)] == [("small",), ("small",), None]


def test_iterator_yields_each_stage_before_it_checks_later_guards():
    table = SymbolTable()
    n = add_argument(table, 6)
    first = (n > 2 and n + 1, len(table.guards))
    second = (n % 2 == 0 and n * n, len(table.guards))
    iterate = generate_iterator(table, [first[::-1], second[::-1]])
    assert [list(iterate(n)) for n in (2, 5, 4)] == [[], [6], [5, 16]]


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float16", "float32", "float64"])
def test_host_array_keeps_its_bits(dtype):
    array = np.array([[1, 2], [3, 100]], dtype)
    array = np.array([[-0.0, np.nan], [np.inf, 0.1]], dtype) if array.dtype.kind == "f" else array
    function, _ = record_function(
        lambda *elements: to_argument(make_host_array(array.dtype, (2, 2), elements)), 1, 1, 1, 1
    )
    (result,) = function(*get_elements(array))
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())
