"""Helpers for the tests of the strided and indexing families."""

import numpy as np

from glbackend import InferenceSession
from glbackend.ops.registry import OP_DEFS
from tests.support.helpers import (
    assert_same_bits,
    check_against_onnxruntime,
    make_model,
    make_node,
    pack_reference,
)


def run_op(backend, op, *arrays, opset=21, **attributes):
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    model = make_model([make_node(op, " ".join(feeds), **attributes)], feeds, opset=opset)
    return InferenceSession(model, backend=backend).run(None, feeds)[0]


def make_random_indices(rng, shape, extents, dtype=np.int64):
    return rng.integers(-np.array(extents), extents, shape).astype(dtype)


def apply_op(backend, op, x, *arguments, **attributes):
    """Lower an operator for one tensor of any layout, and run it."""

    def body(recorder, tensors):
        return OP_DEFS[op].record(recorder, [*tensors, *arguments], attributes)

    return backend.call(body, body, [x])[0]


def make_both_layouts(backend, array):
    x = backend.tensor(array)
    channels_last = backend.allocate(x.spec.to_channels_last())
    backend.copy(x, channels_last)
    return x, channels_last


def assert_stored_bits(y, expected):
    assert_same_bits(y.numpy(packed=True), pack_reference(expected, y.packing, y.spec.packed_axis))


def check_device_and_host(backend, nodes, data, constants, **options):
    """Pass `data` as feeds, which reach the shader, and as constants, which the host folds."""
    check_against_onnxruntime(backend, nodes, data, constants, **options)
    check_against_onnxruntime(backend, nodes, {}, {**data, **constants}, **options)


def run_execution(execution, inputs, y=None):
    """Run both stages, into `y` if it is given, and return the output."""
    (y,) = execution.outputs_for(inputs) if y is None else [y]
    execution.onResize(inputs, [y])
    execution.onExecute(inputs, [y])
    return y
