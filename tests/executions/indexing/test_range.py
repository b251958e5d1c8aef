import numpy as np
import pytest
from onnx import numpy_helper

from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
)


@pytest.mark.parametrize("count", [0, 7, 1500])
@pytest.mark.parametrize("dtype", ["int16", "int64", "float32", "float64"])
def test_range_matches_onnxruntime(backend, count, dtype):
    step = -0.25 if dtype[0] == "f" else -3
    first = 2**40 if dtype == "int64" else 5
    numbers = {"start": first, "limit": first + count * step, "delta": step}
    constants = {name: np.array(number, dtype) for name, number in numbers.items()}
    check_against_onnxruntime(backend, [make_node("Range", "start limit delta")], {}, constants, tolerance=0)


@pytest.mark.parametrize("shape", [[], [2, 0], [3, 500]])
@pytest.mark.parametrize("value", [np.float32(-np.inf), np.float16(1.5), np.int64(-(2**40)), np.True_])
def test_constant_of_shape_matches_onnxruntime(backend, shape, value):
    nodes = [make_node("ConstantOfShape", "shape", value=numpy_helper.from_array(np.array([value])))]
    check_against_onnxruntime(backend, nodes, {"shape": np.array(shape, np.int64)})
