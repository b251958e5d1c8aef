"""Stored shapes, and the validation of a user's arguments."""

import math

import pytest

from glbackend import GLBackendError
from glbackend.core.spec import TensorSpec, make_spec


@pytest.mark.parametrize(
    ("spec", "stored_shape", "vec4_count"),
    [
        (TensorSpec(()), (), 1),
        (TensorSpec((3, 5)), (3, 5), 4),
        (TensorSpec((3, 5)).with_packing(4, 0), (1, 5, 4), 5),
        (TensorSpec((3, 0)).with_packing(8, 1), (3, 0, 8), 0),
        (TensorSpec((2, 5, 7)).with_storage("image"), (2, 2, 7, 4), 28),
        (TensorSpec((2, 9, 3, 1)).to_channels_last(), (2, 1, 3, 1, 12), 18),
    ],
    ids=str,
)
def test_stored_shape_and_size_include_padding_lanes(spec, stored_shape, vec4_count):
    assert (spec.stored_shape, spec.stored_size, spec.quads) == (stored_shape, math.prod(stored_shape), vec4_count)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": "ab"}, "shape must be made of integers, not 'ab'"),
        ({"dtype": "real"}, "dtype 'real' is not a data type"),
        ({"storage": "disk"}, "storage must be 'buffer' or 'image', not 'disk'"),
        ({"packed_axis": 2}, "axis 2 is out of range for a tensor of rank 2"),
    ],
)
def test_make_spec_error_names_the_argument_and_its_value(arguments, message):
    defaults = {"shape": (2, 3), "dtype": "float32", "storage": "buffer", "packing": None, "packed_axis": None}
    with pytest.raises(GLBackendError, match=message):
        make_spec(**defaults | arguments)
