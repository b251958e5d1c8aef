import numpy as np
import pytest

from glbackend import GLSoftmax, InvalidArgumentError
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    list_dispatched_shaders,
    make_node,
    make_random_array,
)
from tests.support.nodes import run_nodes, run_stages
from tests.support.normalization_reference import compute_softmax


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 5, 128), -1), ((700, 37), 1), ((5, 1), 1), ((2, 9, 6), 1), ((2, 20_000), 1), ((1, 70_001), 1), ((0, 4), 1)],
)
def test_softmax_matches_numpy(any_backend, rng, shape, axis):
    x = 5 * make_random_array(rng, shape)
    assert_matches(
        run_nodes(any_backend, [make_node("Softmax", "x", axis=axis)], {"x": x}), [compute_softmax(x, axis)], 1e-6
    )


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(("opset", "attributes"), [(11, {}), (13, {}), (13, {"axis": 1})])
def test_softmax_axes_follow_the_opset(backend, rng, op, opset, attributes):
    check_against_onnxruntime(
        backend, [make_node(op, "x", **attributes)], {"x": make_random_array(rng, (2, 3, 4))}, opset=opset
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_handles_extreme_values(any_backend, axis):
    mask, inf = np.finfo(np.float32).min, np.inf
    rows = [[1e4, 1e4 + 1, 0], [mask, 1, mask], [mask] * 3, [-inf, 2, 2], [-inf] * 3, [np.nan, 0, 0], [-mask, mask, 0]]
    x = np.moveaxis(np.array(rows, np.float32), 1, axis)
    assert_matches(
        run_nodes(any_backend, [make_node("Softmax", "x", axis=axis)], {"x": x}), [compute_softmax(x, axis)], 1e-6
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_log_softmax_is_accurate_for_probabilities_near_one(any_backend, axis):
    x = np.moveaxis(np.array([[0, -20, -20], [3, 3, -np.inf]], np.float32), 1, axis)
    expected = np.moveaxis([[-2 * np.exp(-20), -20, -20], [-np.log(2), -np.log(2), -np.inf]], 1, axis)
    (y,) = run_nodes(any_backend, [make_node("LogSoftmax", "x", axis=axis)], {"x": x})
    np.testing.assert_allclose(y, expected, rtol=1e-5)


def test_softmax_handles_tensors_past_grid_and_binding_limits(small_backend, rng):
    x = make_random_array(rng, (300, 101))
    assert_matches(run_nodes(small_backend, [make_node("Softmax", "x")], {"x": x}), [compute_softmax(x, 1)], 1e-6)


@pytest.mark.parametrize("shape", [(2, 21, 9, 7), (1, 3, 1, 1), (3, 300, 1, 3), (1, 2, 67, 70)])
@pytest.mark.parametrize("source", ["Relu", "Conv"])
def test_softmax_over_channels_takes_one_dispatch(gpu_backend, rng, shape, source):
    """The convolution would read any non-zero value left in the padding lanes."""
    first = make_node(source, "x w" if source == "Conv" else "x", "a")
    nodes = [first, make_node("LogSoftmax", "a", "s", axis=1), make_node("Conv", "s w")]
    feeds, weights = {"x": make_random_array(rng, shape)}, {"w": make_random_array(rng, (shape[1], shape[1], 1, 1))}
    names = list_dispatched_shaders(check_against_onnxruntime(gpu_backend, nodes, feeds, weights), feeds)
    assert [name for name in names if name.startswith(("normalization", "reduce"))] == [
        "normalization/normalization.comp"
    ]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    ("axis", "source", "target"), [(-1, "buffer", "buffer"), (-1, "buffer", "image"), ((0, 2), "image", "buffer")]
)
def test_gl_softmax_supports_any_axes_and_storages(any_backend, rng, axis, source, target, log):
    x = make_random_array(rng, (3, 5, 8))
    expected = np.log(compute_softmax(x, axis)) if log else compute_softmax(x, axis)
    inputs, outputs = [any_backend.tensor(x, source)], [any_backend.empty(x.shape, storage=target)]
    assert_matches(run_stages(GLSoftmax(any_backend, axis, log=log), inputs, outputs), [expected])


@pytest.mark.parametrize(
    ("axis", "dtype", "message"), [(2, "f4", "axis 2"), ((0, -2), "f4", "twice"), (0, "i4", "int32")]
)
def test_gl_softmax_rejects_invalid_arguments(backend, axis, dtype, message):
    with pytest.raises(InvalidArgumentError, match=message):
        GLSoftmax(backend, axis).outputs_for([backend.empty((2, 3), dtype)])
