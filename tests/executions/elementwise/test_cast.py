import numpy as np
import pytest
from onnx import TensorProto

from glbackend import GLBackendError
from tests.support.helpers import (
    assert_same_bits,
    make_random_array,
)
from tests.support.single_operator import run_operator


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("float32", "INT8"), ("float32", "BOOL"), ("float64", "FLOAT16"), ("int64", "DOUBLE"), ("float16", "INT64"),
        ("float16", "DOUBLE"), ("float32", "DOUBLE"),
    ],
)  # fmt: skip
def test_cast_matches_numpy(backend, rng, source, target):
    x = np.append(30 * make_random_array(rng, 40), [0, 1 + 2**-11 + 2**-40]).astype(source)
    expected = x.astype(target.lower())
    assert_same_bits(run_operator(backend, "Cast", x, to=getattr(TensorProto, target)), expected)
    assert_same_bits(run_operator(backend, "CastLike", x, expected[:3]), expected)


@pytest.mark.parametrize("float_type", ["FLOAT", "DOUBLE"])
@pytest.mark.parametrize("integer_type", ["UINT32", "INT64", "UINT64"])
def test_cast_is_exact_for_large_numbers(backend, rng, float_type, integer_type):
    to_float, to_integer = getattr(TensorProto, float_type), getattr(TensorProto, integer_type)
    integers = make_random_array(rng, 64, integer_type.lower())
    integers >>= (np.arange(64) % (8 * integers.itemsize)).astype(integers.dtype)
    floats = integers.astype(np.float32 if float_type == "FLOAT" else np.float64)
    assert_same_bits(run_operator(backend, "Cast", integers, to=to_float), floats)
    assert_same_bits(run_operator(backend, "Cast", floats * 0.7, to=to_integer), (floats * 0.7).astype(integers.dtype))


def test_bit_cast_keeps_bits_and_rejects_another_width(backend, rng):
    x = make_random_array(rng, (3, 5), np.int32)
    assert_same_bits(run_operator(backend, "BitCast", x, to=TensorProto.FLOAT), x.view(np.float32))
    with pytest.raises(GLBackendError, match=r"width of the input.s dtype int32, got float64"):
        run_operator(backend, "BitCast", x, to=TensorProto.DOUBLE)
