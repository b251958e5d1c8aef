import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from glbackend import GLGridSample, InvalidArgumentError
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)
from tests.support.image_operators import assert_rejects_shapes, run_operator


def check_against_reference(backend, operator, feeds, constants=None, tolerance=1e-5):
    expected = ReferenceEvaluator(make_model([operator], feeds, constants, opset=22)).run(None, feeds)
    assert_matches(run_operator(backend, operator, feeds, constants), expected, tolerance)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample_matches_onnxruntime(backend, rng, mode, padding, align_corners):
    grid = 1.5 * make_random_array(rng, (2, 9, 20, 2))
    grid[0, 0] = np.round(4 * grid[0, 0]) / 4  # some lie half-way interpolated pixels
    sample = make_node("GridSample", "x grid", mode=mode, padding_mode=padding, align_corners=align_corners)
    check_against_onnxruntime(backend, [sample], {"x": make_random_array(rng, (2, 5, 3, 4)), "grid": grid})


@pytest.mark.parametrize(("sizes", "mode"), [((7,), "cubic"), ((3, 1, 4), "linear"), ((2, 3, 2, 3), "linear")])
def test_grid_sample_supports_other_ranks(backend, rng, sizes, mode):
    rank = len(sizes)
    feeds = {"x": make_random_array(rng, (2, 2, *sizes)), "grid": make_random_array(rng, (2, *[2] * rank, rank))}
    check_against_reference(backend, make_node("GridSample", "x grid", mode=mode), feeds)


@pytest.mark.parametrize(
    ("dtype", "mode", "tolerance"),
    [("float16", "linear", 1e-3), ("float64", "linear", 1e-14), ("uint8", "linear", 0), ("int64", "nearest", 0)],
)
def test_grid_sample_supports_other_dtypes(backend, rng, dtype, mode, tolerance):
    x = make_random_array(rng, (1, 2, 2, 2), dtype)
    grid = np.array([[[[-1, -1], [0.5, -1], [1, 1]]]], dtype if x.dtype.kind == "f" else np.float32)
    top_left, top_right, bottom_right = x[..., 0, 0], x[..., 0, 1], x[..., 1, 1]
    interpolated = top_right if mode == "nearest" else (0.25 * top_left.astype(float) + 0.75 * top_right).astype(dtype)
    y = run_operator(backend, make_node("GridSample", "x grid", mode=mode, align_corners=1), {"x": x, "grid": grid})
    assert_matches(y, [np.stack([top_left, interpolated, bottom_right], -1)[:, :, None]], tolerance)


def test_grid_sample_gives_zero_for_extreme_coordinates(backend, rng):
    grid = np.float32([[[[np.nan, 0], [np.inf, 0], [0, -3e38], [1e12, 1e12]]]])
    (y,) = run_operator(
        backend, make_node("GridSample", "x grid"), {"x": make_random_array(rng, (1, 2, 3, 4)), "grid": grid}
    )
    np.testing.assert_array_equal(y, np.zeros((1, 2, 1, 4)))


@pytest.mark.parametrize(
    ("attributes", "grid_shape", "message"),
    [({}, (1, 3, 4, 3), r"grid of shape \[1, 3, 4, 3\]"), ({"padding_mode": "wrap"}, (1, 3, 4, 2), "wrap")],
)
def test_grid_sample_rejects_invalid_arguments(backend, attributes, grid_shape, message):
    assert_rejects_shapes(backend, make_node("GridSample", "a b", **attributes), [(1, 2, 3, 4), grid_shape], message)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("layout", [{}, {"packed_axis": 1}, {"storage": "image"}])
def test_grid_sample_execution_runs_on_new_tensors_of_any_layout(backend, rng, layout, channels_last):
    execution = GLGridSample(backend, padding_mode="border", align_corners=True, channels_last=channels_last)
    operator = make_node("GridSample", "x grid", padding_mode="border", align_corners=1)
    outputs = None
    for _ in range(2):
        feeds = {"x": make_random_array(rng, (2, 5, 3, 4)), "grid": make_random_array(rng, (2, 6, 7, 2))}
        inputs = [backend.tensor(array, **layout) for array in feeds.values()]
        if outputs is None:
            outputs = execution.outputs_for(inputs)
            execution.onResize(inputs, outputs)
        execution.onExecute(inputs, outputs)
        assert_matches([outputs[0].numpy()], run_onnxruntime(make_model([operator], feeds), feeds))


@pytest.mark.parametrize(
    ("options", "shapes", "message"),
    [
        ({"mode": "area"}, [], "mode.*'area'"),
        ({"padding_mode": "wrap"}, [], "padding_mode.*'wrap'"),
        ({}, [(1, 2, 3, 4)], "2 input"),
        ({}, [(3, 4), (3, 0)], r"x must .*\[3, 4\]"),
        ({}, [(1, 2, 0, 4), (1, 3, 3, 2)], "empty"),
    ],
)
def test_grid_sample_execution_rejects_invalid_arguments(backend, options, shapes, message):
    inputs = [backend.tensor(np.zeros(shape, np.float32)) for shape in shapes]
    with pytest.raises(InvalidArgumentError, match=message):
        GLGridSample(backend, **options).outputs_for(inputs)
