import numpy as np
import pytest

from glbackend import GLLayerNorm, InvalidArgumentError
from tests.support.helpers import assert_matches, check_against_onnxruntime, make_node, make_random_array
from tests.support.nodes import run_nodes, run_stages
from tests.support.normalization_reference import standardize


@pytest.mark.parametrize(
    ("shape", "axis", "operand"),
    [
        ((2, 7, 384), -1, (384,)),
        ((3, 5, 6), 1, (5, 6)),
        ((3, 5, 8), 1, (5, 1)),
        ((3, 5, 8), 2, (3, 1, 8)),
        ((2, 8), 1, ()),
    ],
)
def test_layer_norm_broadcasts_scale_and_bias(any_backend, rng, shape, axis, operand):
    x, scale, bias = (
        make_random_array(rng, shape) + 30,
        make_random_array(rng, operand),
        make_random_array(rng, operand),
    )
    expected = standardize(x, tuple(range(len(shape))[axis:])) * scale + bias
    nodes = [make_node("LayerNormalization", "x scale bias", axis=axis)]
    assert_matches(run_nodes(any_backend, nodes, {"x": x}, {"scale": scale, "bias": bias}), [expected.astype("f4")])


def test_layer_norm_returns_its_statistics(backend, rng):
    feeds, constants = {"x": make_random_array(rng, (2, 3, 5))}, {"scale": make_random_array(rng, 5)}
    nodes = [make_node("LayerNormalization", "x scale", "y mean inverse_std")]
    check_against_onnxruntime(backend, nodes, feeds, constants, ["y", "mean", "inverse_std"])


@pytest.mark.parametrize("rms", [False, True])
@pytest.mark.parametrize(
    ("axis", "operand_count", "source", "target"),
    [(-1, 2, "buffer", "buffer"), (-1, 0, "buffer", "image"), (1, 1, "image", "image"), ((0, 2), 2, "image", "buffer")],
)
def test_gl_layer_norm_supports_any_axes_and_storages(any_backend, rng, axis, operand_count, source, target, rms):
    x, operands = make_random_array(rng, (3, 5, 8)) + 2, list(make_random_array(rng, (operand_count, 8)))
    scale, bias = operands + [1, 0][operand_count:]
    normalized = x / np.sqrt(np.mean(x * x, axis, keepdims=True) + 0.5) if rms else standardize(x, axis, 0.5)
    inputs = [any_backend.tensor(array, source) for array in (x, *operands)]
    actual = run_stages(
        GLLayerNorm(any_backend, axis, 0.5, rms=rms), inputs, [any_backend.empty(x.shape, storage=target)]
    )
    assert_matches(actual, [(normalized * scale + bias).astype(np.float32)])


def test_gl_layer_norm_uses_dtype_and_compute_dtype(backend, rng):
    x = make_random_array(rng, (3, 9))
    execution = GLLayerNorm(backend, dtype="float64", compute_dtype="float64")
    assert_matches(run_stages(execution, [backend.tensor(x)]), [standardize(x, -1)], 1e-14)


@pytest.mark.parametrize(
    ("options", "shapes", "message"),
    [
        ({"epsilon": "small"}, [(2, 3)], "epsilon must be a number"),
        ({"dtype": "int32"}, [(2, 3)], "dtype must be a floating-point type"),
        ({"axis": 2}, [(2, 3)], "axis 2"),
        ({}, [], "1 to 3 inputs"),
        ({}, [(3,), (2, 3)], r"broadcast to the input's shape \[3\]"),
    ],
)
def test_gl_layer_norm_rejects_invalid_arguments(backend, options, shapes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        GLLayerNorm(backend, **options).outputs_for([backend.empty(shape) for shape in shapes])
