import numpy as np
import pytest

from tests.support.helpers import (
    assert_matches,
    assert_same_bits,
    make_random_array,
)
from tests.support.single_operator import run_operator


@pytest.mark.parametrize("count", [1, 3, 20])
@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_variadic_operators_accept_any_input_count(small_backend, rng, op, count):
    arrays = list(make_random_array(rng, (count, 2, 6)))
    assert_matches([run_operator(small_backend, op, *arrays)], [getattr(np, op.lower())(arrays, axis=0)])


def test_float16_sums_accumulate_in_float32(backend):
    arrays = [np.full(4, 60000, np.float16)] * 9
    assert_same_bits(run_operator(backend, "Mean", *arrays), arrays[0])
    assert_same_bits(run_operator(backend, "Mean", constants=arrays[:3]), arrays[0])
