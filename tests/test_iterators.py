"""An iterator is equivalent to the list of its items."""

import numpy as np
import pytest

from glbackend import GLConv, GLConvTranspose, GLPermute, GLPool, GLReduce, InferenceSession, InvalidArgumentError
from glbackend import functional as F
from glbackend.onnx import backend as onnx_backend
from tests.support.helpers import assert_same_bits, make_random_array, parse_model

MODEL = "g (float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }"


@pytest.mark.parametrize("container", [iter, np.array, dict.fromkeys])
def test_output_names_may_be_any_iterable(backend, container):
    session, feeds = InferenceSession(parse_model(MODEL), backend=backend), {"x": np.float32([2])}
    assert session.run(container(["z", "y"]), feeds) == [2, -2]
    assert session.submit(container(["z"]), feeds).result() == [2]
    assert session.run(container([]), feeds) == [-2, 2]
    with pytest.raises(InvalidArgumentError, match="unknown"):
        session.run(container(["y", "unknown"]), feeds)


@pytest.mark.parametrize("names", ["y", 3, [["y"]]])
def test_invalid_output_names_raise(backend, names):
    with pytest.raises(InvalidArgumentError, match="output_names"):
        InferenceSession(parse_model(MODEL), backend=backend).run(names, {"x": np.float32([2])})


def test_onnx_backend_inputs_may_be_an_iterator(backend):
    assert onnx_backend.run_model(parse_model(MODEL), iter([np.float32([2])]), backend=backend)["y"] == -2


def test_read_accepts_an_iterator(backend):
    tensors = [backend.tensor(np.float32([value])) for value in (1, 2)]
    assert backend.read(iter(tensors)) == [1, 2]
    assert backend.read_async(iter(tensors)).result() == [1, 2]


@pytest.mark.parametrize(
    ("function", "reference", "argument"),
    [
        (F.permute, np.transpose, (2, 0, 1)),
        (F.reshape, np.reshape, (4, 6)),
        (F.max, np.max, (0, 2)),
        (F.expand_dims, np.expand_dims, (0, 2)),
        (F.broadcast_to, np.broadcast_to, (2, 2, 3, 4)),
    ],
)
def test_shapes_and_axes_may_be_iterators(backend, rng, function, reference, argument):
    x = make_random_array(rng, (2, 3, 4))
    assert_same_bits(function(backend.tensor(x), iter(argument)).numpy(), reference(x, argument))


@pytest.mark.parametrize(
    ("create_execution", "input_count"),
    [
        (lambda backend, sequence: GLPermute(backend, sequence([3, 2, 1, 0])), 1),
        (lambda backend, sequence: GLReduce(backend, "sum", sequence([0, 2])), 1),
        (lambda backend, sequence: GLPool(backend, "max", sequence([2, 2]), strides=sequence([2, 1])), 1),
        (lambda backend, sequence: GLConv(backend, strides=sequence([2, 1]), pads=sequence([1, 1, 1, 1])), 2),
        (lambda backend, sequence: GLConvTranspose(backend, strides=(2, 2), output_padding=sequence([1, 1])), 2),
    ],
    ids=["permute", "reduce", "pool", "conv", "conv_transpose"],
)
def test_execution_arguments_may_be_iterators(backend, rng, create_execution, input_count):
    def run_execution(sequence):
        execution = create_execution(backend, sequence)
        outputs = execution.outputs_for(sequence(inputs))
        execution.onResize(sequence(inputs), sequence(outputs))
        execution.onExecute(sequence(inputs), sequence(outputs))
        return outputs[0].numpy()

    inputs = [backend.tensor(make_random_array(rng, (2, 2, 4, 4))) for _ in range(input_count)]
    assert_same_bits(run_execution(iter), run_execution(tuple))
