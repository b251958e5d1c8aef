import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from glbackend import GLBackendError, GLResize, InferenceSession
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    count_dispatches,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)
from tests.support.nodes import run_nodes

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def check_against_reference(backend, x, tolerance=1e-6, roi=None, scales=None, sizes=None, **attributes):
    optional_inputs = {"roi": (roi, np.float32), "scales": (scales, np.float32), "sizes": (sizes, np.int64)}
    constants = {
        name: np.array(values, dtype) for name, (values, dtype) in optional_inputs.items() if values is not None
    }
    inputs = " ".join(["x", *(name if name in constants else "_" for name in optional_inputs)])
    model = make_model([make_node("Resize", inputs, **attributes)], {"x": x}, constants)
    expected = ReferenceEvaluator(model).run(None, {"x": x})
    assert_matches(InferenceSession(model, backend=backend).run(None, {"x": x}), expected, tolerance)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic"},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5},
    ],
)
def test_resize_filters_and_transforms_match_onnxruntime(backend, rng, transform, options):
    x = make_random_array(rng, (2, 3, 13, 9))
    constants = {"scales": np.float32([1, 1, 0.31, 2.3]), "sizes": np.array([2, 3, 29, 1])}
    for inputs in ("x _ scales", "x _ _ sizes"):
        resize = make_node("Resize", inputs, coordinate_transformation_mode=transform, **options)
        check_against_onnxruntime(backend, [resize], {"x": x}, constants)


@pytest.mark.parametrize("transform", [*TRANSFORMS, "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_resize_nearest_breaks_ties_like_onnxruntime(backend, transform, rounding):
    resize = make_node("Resize", "x _ _ sizes", coordinate_transformation_mode=transform, nearest_mode=rounding)
    for input_size, output_size in [((14, 26), (46, 22)), ((2, 21), (41, 6)), ((20, 6), (6, 37)), ((28, 3), (34, 1))]:
        x = np.arange(np.prod(input_size), dtype=np.float32).reshape(1, 1, *input_size)
        check_against_onnxruntime(backend, [resize], {"x": x}, {"sizes": np.array([1, 1, *output_size])}, tolerance=0)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_supports_every_axis_at_rank_6(any_backend, rng, mode):
    check_against_reference(
        any_backend, make_random_array(rng, (2, 3, 2, 4, 3, 4)), mode=mode, sizes=[5, 3, 5, 3, 4, 4]
    )


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_applies_aspect_ratio_policies_to_axes(backend, rng, policy):
    x = make_random_array(rng, (2, 7, 10, 3))
    check_against_reference(backend, x, mode="linear", sizes=[9, 11], axes=[2, 1], keep_aspect_ratio_policy=policy)


@pytest.mark.parametrize(("mode", "dtype"), [("nearest", "int8"), ("linear", "float32")])
def test_resize_crop_extrapolates(backend, rng, mode, dtype):
    x = make_random_array(rng, (1, 2, 9, 8), dtype)
    check_against_reference(
        backend, x, roi=[-0.3, 0.9, 0.8, 1.3], sizes=[7, 5], axes=[2, 3], mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=-7.0,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("mode", "dtype", "tolerance"),
    [
        ("nearest", "int16", 0),
        ("nearest", "uint32", 0),
        ("cubic", "uint8", 0),
        ("cubic", "int32", 0),
        ("linear", "float16", 1e-3),
        ("cubic", "float64", 1e-14),
    ],
)
def test_resize_supports_other_dtypes(backend, rng, mode, dtype, tolerance):
    check_against_reference(backend, make_random_array(rng, (3, 5, 6), dtype), tolerance, mode=mode, scales=[2, 2, 2])


def test_resize_supports_int64_only_in_nearest_mode(backend, rng):
    feeds, constants = {"x": make_random_array(rng, (3, 5), "int64")}, {"scales": np.float32([1, 3])}

    def run_resize(mode):
        model = make_model([make_node("Resize", "x _ scales", mode=mode)], feeds, constants)
        return InferenceSession(model, backend=backend).run(None, feeds)

    assert_matches(run_resize("nearest"), [feeds["x"].repeat(3, 1)])
    with pytest.raises(GLBackendError, match="int64"):
        run_resize("linear")


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("op", "opset", "scales"), [("Upsample", 7, [2, 1.5]), ("Upsample", 9, [3, 2]), ("Resize", 10, [0.7, 2.5])]
)
def test_resize_and_upsample_support_old_opsets(backend, rng, mode, op, opset, scales):
    scales = np.float32([1, 1, *scales])
    resize = make_node(op, "x", mode=mode, scales=scales) if opset == 7 else make_node(op, "x scales", mode=mode)
    feeds = {"x": make_random_array(rng, (1, 2, 10, 6))}
    check_against_onnxruntime(backend, [resize], feeds, {"scales": scales}, opset=opset)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_takes_one_dispatch_between_channels_last_operators(any_backend, rng, mode):
    feeds, constants = {"x": make_random_array(rng, (2, 6, 5, 7))}, {"scales": np.float32([1, 1, 2, 2])}
    first, last = make_node("MaxPool", "x", "a", kernel_shape=[2, 2]), make_node("MaxPool", "b", kernel_shape=[2, 2])
    nodes = [first, make_node("Resize", "a _ scales", "b", mode=mode), last]
    session = check_against_onnxruntime(any_backend, nodes, feeds, constants)
    baseline = InferenceSession(make_model([first, make_node("Identity", "a", "b"), last], feeds), backend=any_backend)
    assert count_dispatches(session, feeds) == count_dispatches(baseline, feeds) + 1


def test_resize_compiles_no_program_for_new_sizes(backend, rng):
    feeds = {"x": make_random_array(rng, (1, 2, 5, 7)), "scales": np.float32([1, 1, 2, 2])}
    model = make_model([make_node("Resize", "x _ scales", mode="linear")], feeds)
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 4
    session = InferenceSession(model, backend=backend)
    session.run(None, feeds)
    program_count = len(backend.programs.get_sources())
    for shape in [(2, 3, 9, 4), (0, 3, 4, 4)]:
        feeds = {"x": make_random_array(rng, shape), "scales": np.float32([1, 1, 0.7, 3])}
        assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds))
    assert len(backend.programs.get_sources()) == program_count


@pytest.mark.parametrize(
    ("scales", "attributes", "message"),
    [([2], {}, "2 axes"), ([1, -2], {}, "-2"), ([1, 1e12], {}, "limit"), ([1, 2], {"mode": "area"}, "area")],
)
def test_resize_rejects_invalid_arguments(backend, scales, attributes, message):
    feeds = {"x": np.zeros((2, 2), np.float32)}
    model = make_model([make_node("Resize", "x _ scales", **attributes)], feeds, {"scales": np.float32(scales)})
    with pytest.raises(GLBackendError, match=message):
        InferenceSession(model, backend=backend).run(None, feeds)


@pytest.mark.parametrize(
    ("shape", "sizes", "policy", "expected"),
    [
        ((13, 26), (99, 15), "not_larger", (8, 15)),
        ((26, 13), (15, 1), "not_smaller", (15, 8)),
        ((5, 10), (99, 5), "not_larger", (3, 5)),
    ],
)
def test_resize_aspect_ratio_policy_rounds_ties_up(backend, shape, sizes, policy, expected):
    resize = make_node("Resize", "x _ _ sizes", keep_aspect_ratio_policy=policy)
    (y,) = run_nodes(backend, [resize], {"x": np.ones(shape, "f4")}, {"sizes": np.array(sizes)})
    assert y.shape == expected


@pytest.mark.parametrize("layout", [{}, {"packed_axis": 1}, {"packed_axis": 3}, {"storage": "image"}])
@pytest.mark.parametrize(
    ("options", "roi"),
    [
        ({"mode": "linear"}, None),
        ({"coordinate_transformation_mode": "tf_crop_and_resize"}, [0.1, 0.2, 0.8, 0.9]),
        ({"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}, [0.1, 0.2, 0.8, 1.4]),
    ],
)
def test_resize_execution_runs_on_new_tensors_of_any_layout(backend, rng, layout, options, roi):
    execution = GLResize(backend, sizes=(9, 6), axes=(-2, -1), roi=roi, **options)
    operator = make_node("Resize", "x roi _ sizes" if roi else "x _ _ sizes", axes=[2, 3], **options)
    constants = {"sizes": np.array([9, 6]), "roi": np.float32(roi or [])}
    prototype = backend.tensor(np.zeros((2, 3, 5, 8), np.float32), **layout)
    (default_output,) = execution.outputs_for([prototype])
    for y in (default_output, backend.tensor(np.zeros(default_output.shape, np.float32), packed_axis=2)):
        execution.onResize([prototype], [y])
        feeds = {"x": make_random_array(rng, prototype.shape)}
        execution.onExecute([backend.tensor(feeds["x"], **layout)], [y])
        assert_matches([y.numpy()], ReferenceEvaluator(make_model([operator], feeds, constants)).run(None, feeds))


def test_resize_execution_copies_if_no_axis_changes(backend, rng):
    array, execution = make_random_array(rng, (3, 5)), GLResize(backend, scales=[1, 1])
    x, y = backend.tensor(array), backend.tensor(np.zeros_like(array))
    execution.onResize([x], [y])
    execution.onExecute([x], [y])
    np.testing.assert_array_equal(y.numpy(), array)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either scales or sizes"),
        ({"sizes": [2, 2], "scales": [1, 1]}, "either scales or sizes"),
        ({"sizes": [2, 2.5]}, r"sizes must be a sequence of integers, got \[2, 2.5\]"),
        ({"sizes": [2, -1]}, "sizes must not be negative"),
        ({"scales": 2}, "scales must be a sequence of numbers, got 2"),
        ({"scales": [1, 1e308]}, "limit"),
        ({"scales": [2], "axes": [2]}, "axis 2"),
        ({"scales": [2, 2], "mode": "area"}, "mode.*'area'"),
        ({"scales": [2, 2], "cubic_coeff_a": "a"}, "cubic_coeff_a must be a number"),
        ({"scales": [2, 2], "coordinate_transformation_mode": "tf_crop_and_resize", "roi": [0, 1]}, "roi must hold"),
    ],
)
def test_resize_execution_rejects_invalid_arguments(backend, options, message):
    with pytest.raises(GLBackendError, match=message):
        GLResize(backend, **options).outputs_for([backend.tensor(np.zeros((2, 2), np.float32))])
