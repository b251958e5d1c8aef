import itertools

import numpy as np
import pytest

from tests.support.helpers import (
    assert_matches,
    make_random_array,
)
from tests.support.movement import apply_op


@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ([7, 8], [3, 2], [1, 2], [2, 1], [1, 0, 2, 1]),
        ([9, 8], [3, 4], [3, 5], [2, 1], [0, 0, 0, 0]),
        ([20], [2], [1], [7], [0, 3]),
        ([3, 4, 2, 3], [2, 2, 1, 3], [1, 2, 1, 1], [1, 1, 1, 1], [0, 1, 0, 1, 0, 0, 0, 1]),
    ],
)
def test_col2im_sums_overlapping_blocks(backend, rng, image, block, strides, dilations, pads):
    last_starts = np.add(image, np.reshape(pads, (2, -1)).sum(0)) - np.multiply(dilations, np.subtract(block, 1)) - 1
    counts, before = last_starts // strides + 1, pads[: len(image)]
    x = make_random_array(rng, (2, 3, *block, *counts))
    expected = np.zeros((2, 3, *image), np.float32)
    for tap, block_index in itertools.product(np.ndindex(*block), np.ndindex(*counts)):
        pixel = np.multiply(tap, dilations) + np.multiply(block_index, strides) - before
        if ((pixel >= 0) & (pixel < image)).all():
            expected[(..., *pixel)] += x[(..., *tap, *block_index)]
    columns = backend.tensor(x.reshape(2, -1, counts.prod()))
    y = apply_op(backend, "Col2Im", columns, image, block, strides=strides, dilations=dilations, pads=pads)
    assert_matches([y.numpy()], [expected])
