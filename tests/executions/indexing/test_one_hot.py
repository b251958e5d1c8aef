import numpy as np
import pytest

from tests.support.helpers import (
    assert_same_bits,
)
from tests.support.movement import run_op


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "uint8"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot_ignores_out_of_range_indices(backend, dtype, axis):
    indices = np.array([[0, 4, 5], [100, 2, 1]] if dtype == "uint8" else [[0, 4, 5], [-1, -5, -6]])
    hot = (indices[..., None] == np.arange(5)) | (indices[..., None] == np.arange(-5, 0))
    y = run_op(backend, "OneHot", indices.astype(dtype), 5.0, np.float16([-2, 7]), axis=axis)
    assert_same_bits(y, np.moveaxis(np.where(hot, 7, -2), -1, axis).astype(np.float16))
