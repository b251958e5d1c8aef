"""Winograd convolution."""

import numpy as np
import pytest

from glbackend import GLConv, InferenceSession
from glbackend.executions.conv import conv, winograd
from tests.support.helpers import compute_relative_error, make_model, make_node, make_random_array


@pytest.fixture
def force_winograd(monkeypatch):
    monkeypatch.setattr(conv, "is_winograd_faster", lambda *_: True)


def compute_reference(x, weights, pads):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    return np.einsum("nchwij,ocij->nohw", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)), weights)


def run_model(backend, nodes, feeds, constants):
    """Return the output, and whether the Winograd kernels computed it."""
    session = InferenceSession(make_model(nodes, feeds, constants), backend=backend)
    with backend.profile() as timings:
        (y,) = session.run(None, feeds)
    return y, any("winograd" in dispatch.kernel.program.name for dispatch, _ in timings)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float16", 5e-4)])
@pytest.mark.parametrize(
    ("shape", "filters", "pads"),
    [((2, 16, 8, 8), 32, [1] * 4), ((3, 19, 7, 13), 22, [0, 2, 3, 1]), ((1, 72, 3, 3), 16, [0] * 4)],
)
def test_winograd_matches_float64(gpu_backend, force_winograd, rng, shape, filters, pads, dtype, tolerance):
    x, weights = make_random_array(rng, shape, dtype), make_random_array(rng, (filters, shape[1], 3, 3), dtype)
    convolved, bias = compute_reference(x, weights, pads), make_random_array(rng, (filters,), dtype)
    feeds = {"x": x, "r": make_random_array(rng, convolved.shape, dtype)}
    nodes = [make_node("Conv", "x w b", "c", pads=pads), make_node("Add", "c r", "s"), make_node("Relu", "s")]
    y, used_winograd = run_model(gpu_backend, nodes, feeds, {"w": weights, "b": bias})
    assert used_winograd
    assert compute_relative_error(y, np.maximum(convolved + bias[:, None, None] + feeds["r"], 0)) < tolerance


def test_large_image_is_processed_in_chunks(gpu_backend, force_winograd, monkeypatch, rng):
    monkeypatch.setattr(winograd, "_SCRATCH_FLOATS_PER_COMPUTE_UNIT", 8000 // gpu_backend.device.compute_unit_count)
    x, weights = make_random_array(rng, (2, 16, 17, 18)), make_random_array(rng, (16, 16, 3, 3))
    y, used_winograd = run_model(gpu_backend, [make_node("Conv", "x w", pads=[1] * 4)], {"x": x, "w": weights}, {})
    assert used_winograd
    assert compute_relative_error(y, compute_reference(x, weights, [1] * 4)) < 2e-6


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_pixel_affects_only_its_windows(gpu_backend, force_winograd, rng, value):
    x, weights = make_random_array(rng, (1, 16, 12, 12)), make_random_array(rng, (16, 16, 3, 3)) / 8
    x[0, 3, 5, 6] = value
    y, used_winograd = run_model(gpu_backend, [make_node("Conv", "x w", pads=[1] * 4)], {"x": x}, {"w": weights})
    assert used_winograd
    np.testing.assert_allclose(y, compute_reference(x, weights, [1] * 4), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("shape", "expected"), [((1, 32, 6, 6), False), ((16, 256, 28, 28), True)])
@pytest.mark.parametrize("has_dynamic_shapes", [False, True])
def test_winograd_is_the_default_only_for_large_convs(gpu_backend, shape, expected, has_dynamic_shapes):
    inputs = [gpu_backend.empty(shape), gpu_backend.empty((shape[1], shape[1], 3, 3))]
    execution = GLConv(gpu_backend)
    with gpu_backend.context:
        dispatches = execution.record(inputs, execution.outputs_for(inputs), has_dynamic_shapes)
    assert any("winograd" in dispatch.kernel.program.name for dispatch in dispatches) == expected
