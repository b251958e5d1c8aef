"""One symbolic plan serves many shapes, with the bits of a concrete plan."""

import collections
import gc
import tracemalloc

import numpy as np
import pytest

from glbackend import Execution, InferenceSession, InvalidArgumentError
from glbackend import functional as F
from glbackend.runtime.plan import Plan
from glbackend.runtime.symbolic.cache import SymbolicPlanCache
from glbackend.runtime.symbolic.layout import Layout
from glbackend.runtime.symbolic.step import StepFunction
from glbackend.shader.tuning import Tuning
from tests.fuzz.fresh_plans import call_with_fresh_plans, run_with_fresh_executor
from tests.support.graphs import make_random_arrays, parse_nodes
from tests.support.helpers import assert_matches, assert_same_bits, make_random_array, run_onnxruntime

ATTENTION = """
    shape = Shape(ids) length = Gather(shape, one_scalar) positions = Range(zero_scalar, length, one_scalar)
    tokens = Gather(table, ids) offsets = Gather(table, positions) x = Add(tokens, offsets)
    split_shape = Concat<axis=0>(shape, heads) projected = MatMul(x, w) split = Reshape(projected, split_shape)
    q = Transpose<perm=[0, 2, 1, 3]>(split) k = Transpose<perm=[0, 2, 3, 1]>(split) scores = MatMul(q, k)
    rows = Unsqueeze(positions, one) is_visible = LessOrEqual(positions, rows) masked = Where(is_visible, scores, low)
    weights = Softmax(masked) context = MatMul(weights, q) merged = Transpose<perm=[0, 2, 1, 3]>(context)
    merged_shape = Concat<axis=0>(shape, minus_one) flat = Reshape(merged, merged_shape) sum = Add(flat, x)
    count = Cast<to=1>(length) scale = Sqrt(count) y = Div(sum, scale)
"""
INTEGERS = {"zero_scalar": 0, "one_scalar": 1, "zero": [0], "one": [1], "minus_one": [-1], "heads": [2, 8]}


@pytest.fixture
def counts(monkeypatch):
    """Counts the concrete plans, symbolic plans, variants and layouts that are made."""
    counter = collections.Counter()

    def count_calls(owner, name, key):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: counter.update([key]) or function(*a, **k))

    count_calls(Plan, "__init__", "concrete")
    count_calls(SymbolicPlanCache, "record_plan", "symbolic")
    count_calls(StepFunction, "_record_body", "variant")
    count_calls(Layout, "__init__", "layout")
    return counter


def check_runs(backend, counts, nodes, constants, warm_up_feeds, feeds, outputs="y"):
    """Check all runs against ONNX Runtime and concrete plans. Return the counts of those for `feeds`."""
    model = parse_nodes(nodes, feeds[0], constants, outputs)
    session = InferenceSession(model, backend=backend)
    results = [session.run(None, feed) for feed in warm_up_feeds]
    counts.clear()
    results += [session.run(None, feed) for feed in feeds]
    new_counts = dict(counts)
    for feed, actual in zip(warm_up_feeds + feeds, results, strict=True):
        for y, expected in zip(actual, run_with_fresh_executor(session, feed), strict=True):
            assert_same_bits(y, expected)
        assert_matches(actual, run_onnxruntime(model, feed))
    return new_counts


def make_attention_constants(rng):
    return INTEGERS | make_random_arrays(rng, table=(64, 16), w=(16, 16)) | {"low": np.float32(-1e4)}


def test_attention_with_shape_arithmetic_and_a_mask_needs_no_recording(any_backend, counts, rng):
    shapes = [(2, 5), (4, 31), (3, 27), (4, 28), (3, 23), (4, 19), (3, 24), (3, 29), (4, 20)]
    feeds = [{"ids": rng.integers(0, 64, shape)} for shape in shapes]
    assert check_runs(any_backend, counts, ATTENTION, make_attention_constants(rng), feeds[:4], feeds[4:]) == {}


def test_image_network_needs_no_recording_when_three_axes_vary(any_backend, counts, rng):
    nodes = """
        a = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(x, w) b = Relu(a) c = Conv(b, p) d = Conv<group=8>(c, k)
        mean = GlobalAveragePool(d) gated = Mul(d, mean) shape = Shape<start=2>(x)
        y = Resize<mode="linear", axes=[2, 3]>(gated, "", "", shape)
    """
    constants = make_random_arrays(rng, w=(8, 3, 3, 3), p=(8, 8, 1, 1), k=(8, 1, 3, 3))
    sizes = [(1, 9, 9), (4, 37, 41), (3, 33, 35), (3, 31, 39), (4, 29, 37), (3, 35, 33)]
    feeds = [make_random_arrays(rng, x=(batch_size, 3, *sides)) for batch_size, *sides in sizes]
    assert check_runs(any_backend, counts, nodes, constants, feeds[:3], feeds[3:]) == {}


@pytest.mark.parametrize(
    "nodes",
    [
        "s = ReduceSum<keepdims=0>(x) n = Cast<to=7>(s) r = Range(zero_scalar, n, one_scalar) y = Mul(r, r)",
        "sum = ReduceSum<keepdims=0>(x) start = Sub(sum, sum) step = Div(sum, sum) y = Range(start, sum, step)",
        "indices = NonZero(x) flat = Reshape(indices, minus_one) kept = Gather(x, flat) y = Sqrt(kept)",
    ],
)
def test_run_does_not_plan_again_after_a_read_back(backend, counts, nodes):
    feeds = [{"x": np.float32(np.arange(40) < count)} for count in (5, 39, 38, 9, 21, 30)]
    assert check_runs(backend, counts, nodes, INTEGERS, feeds[:3], feeds[3:]) == {}


def test_each_branch_on_a_shape_has_one_plan(backend, counts, rng):
    nodes = """
        size = Size(x) is_long = Greater(size, limit)
        y = If(is_long) <then_branch = t () => (float[?] a) { a = Relu(x) },
                         else_branch = e () => (float[?] b) { b = Concat<axis=0>(x, x) }>
    """
    feeds = [make_random_arrays(rng, x=size) for size in (3, 30, 9, 10, 11, 7, 25)]
    assert check_runs(backend, counts, nodes, {"limit": 10}, feeds[:3], feeds[3:]) == {}


def test_loop_with_a_growing_tensor_records_its_body_once(backend, counts, rng):
    nodes = """
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[?, 4] s) => (bool d, float[?, 4] t) {
            d = Identity(c) start = Unsqueeze(i, zero) end = Add(start, one) row = Slice(s, start, end, zero)
            next = Tanh(row) t = Concat<axis=0>(s, next) }>
    """
    feeds = [{"n": np.array(40), "x": make_random_array(rng, (3, 4))}]
    new_counts = check_runs(backend, counts, nodes, INTEGERS, [], feeds)
    assert new_counts["symbolic"] == 1
    assert new_counts["concrete"] + new_counts["variant"] < 10


def test_unconverted_operator_is_lowered_alone(backend, counts, rng):
    nodes = 'a = Relu(x) b = Resize<mode="cubic", exclude_outside=1>(a, "", scales) y = Softmax(b)'
    feeds = [make_random_arrays(rng, x=(2, 2 * size)) for size in (3, 40, 38, 5, 7, 9, 11, 13, 15, 17)]
    new_counts = check_runs(backend, counts, nodes, {"scales": np.float32([1, 2])}, feeds[:3], feeds[3:])
    assert new_counts == {"variant": 7}


def test_host_array_of_a_varying_size_stops_being_recorded(backend, counts, rng):
    nodes = """
        size = Size(x) r = Range(zero_scalar, size, one_scalar) last = ReduceMax(r) y = Slice(x, zero, last, zero)
    """
    feeds = [make_random_arrays(rng, x=size) for size in range(2, 32)]
    assert check_runs(backend, counts, nodes, INTEGERS, [], feeds)["symbolic"] <= 6


def test_sizes_that_change_a_broadcast_or_are_zero(any_backend, counts, rng):
    shapes = [
        ((3, 5), (3, 5)),
        ((4, 6), (4, 6)),
        ((4, 1), (4, 6)),
        ((1, 6), (4, 1)),
        ((0, 6), (1, 6)),
        ((2, 2), (2, 2)),
    ]
    feeds = [make_random_arrays(rng, a=a, b=b) for a, b in shapes]
    assert check_runs(any_backend, counts, "s = Add(a, b) y = Transpose(s)", {}, [], feeds)["symbolic"] > 1


def test_failed_runs_name_their_cause_and_leave_later_runs_right(backend, rng):
    feeds = [{"ids": rng.integers(0, 64, (2, length))} for length in (5, 30, 9, 11)]
    model = parse_nodes(ATTENTION, feeds[0], make_attention_constants(rng))
    session = InferenceSession(model, backend=backend)
    for feed in feeds:
        assert_matches(session.run(None, feed), run_onnxruntime(model, feed))
        with pytest.raises(InvalidArgumentError, match="Gather: index 64 is out of range"):
            session.run(None, {"ids": np.full((2, feed["ids"].shape[1] + 1), 64)})
    session = InferenceSession(parse_nodes("y = Add(a, b)", make_random_arrays(rng, a=1, b=1)), backend=backend)
    for size in (3, 4, 5):
        session.run(None, make_random_arrays(rng, a=size, b=size))
    with pytest.raises(InvalidArgumentError, match=r"shapes \(6,\) and \(7,\) do not broadcast"):
        session.run(None, make_random_arrays(rng, a=6, b=7))


def test_tuned_configuration_applies_to_its_shape_alone(gpu_backend, monkeypatch, rng):
    feeds = [make_random_arrays(rng, x=(row_count, 64)) for row_count in (200, 201, 202, 203)]
    model = parse_nodes("y = MatMul(x, w)", feeds[0], make_random_arrays(rng, w=(64, 64)))
    monkeypatch.setattr(gpu_backend, "tuning", Tuning(record_search_spaces=True))
    InferenceSession(model, backend=gpu_backend).run(None, feeds[2])
    ((name, candidates),) = gpu_backend.tuning.search_spaces.items()
    monkeypatch.setattr(gpu_backend, "tuning", Tuning({name: next(x for x in candidates if x.startswith("(<64, 64"))}))
    session = InferenceSession(model, backend=gpu_backend)
    with gpu_backend.profile() as timings:
        for feed in feeds:
            assert_matches(session.run(None, feed), run_onnxruntime(model, feed))
    assert ["#define TILE_N 64" in dispatch.kernel.program.source for dispatch, _ in timings] == [0, 0, 1, 0]


def test_seeded_random_numbers_do_not_depend_on_earlier_shapes(backend):
    feeds = [{"x": np.zeros(size, np.float32)} for size in (3, 5, 8)]
    session = InferenceSession(parse_nodes("y = RandomNormalLike<seed=1.0>(x)", feeds[0]), backend=backend)
    for feed in feeds:
        assert_same_bits(session.run(None, feed)[0], run_with_fresh_executor(session, feed)[0])


def test_memory_is_bounded_over_many_shapes(unchecked_backend, rng):
    nodes = "a = Softmax(x) b = Transpose(a) c = Softmax(b) d = Transpose(c) e = Softmax(d) y = ReduceSum(e)"
    session = InferenceSession(parse_nodes(nodes, make_random_arrays(rng, x=(1, 1))), backend=unchecked_backend)

    def run_shapes(count):
        for shape in [(300, 300), *rng.integers(2, 60, (count, 2))]:
            session.run(None, {"x": np.zeros(shape, np.float32)})
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(unchecked_backend.context.objects)

    run_shapes(300)
    tracemalloc.start()
    try:
        (host_bytes, object_count), (later_bytes, later_count) = run_shapes(100), run_shapes(400)
    finally:
        tracemalloc.stop()
    assert later_bytes - host_bytes < 2**18
    assert later_count - object_count < 16
    assert session.executor.arena.nbytes <= 1.5 * 2 * 300 * 300 * 4


def test_scratch_memory_of_a_step_is_not_reserved_for_its_whole_duration(gpu_backend, rng):
    """Each convolution converts its input to channels-last, after which only two tensors are live."""
    nodes = "a = Softmax(x) b = Conv(a, w) y = GlobalMaxPool(b)"
    feeds = [make_random_arrays(rng, x=(1, 8, length)) for length in (100, 9001)]
    session = InferenceSession(parse_nodes(nodes, feeds[0], make_random_arrays(rng, w=(8, 8, 1))), backend=gpu_backend)
    for feed in feeds:
        session.run(None, feed)
    assert session.executor.arena.nbytes <= 1.5 * 2 * feeds[1]["x"].nbytes


def test_eager_call_stops_recording(backend, counts, rng):
    weights = backend.tensor(array := make_random_array(rng, (12, 7)))

    def apply_layer(x):
        return F.softmax(F.matmul(backend.tensor(x), weights)).numpy()

    for row_count in range(90, 70, -1):
        apply_layer(make_random_array(rng, (3, row_count, 12)))
    counts.clear()
    inputs = [make_random_array(rng, (3, row_count, 12)) for row_count in range(66, 71)]
    results = list(map(apply_layer, inputs))
    assert not counts
    for x, y in zip(inputs, results, strict=True):
        assert_same_bits(y, call_with_fresh_plans(backend, apply_layer, x))
        np.testing.assert_allclose(y, np.exp(x @ array) / np.exp(x @ array).sum(-1, keepdims=True), rtol=1e-4)


def test_custom_execution_gets_real_integers(backend):
    size_types = set()

    class GLCopy(Execution):
        def output_specs(self, inputs):
            size_types.update(map(type, inputs[0].shape))
            return list(inputs)

        def onResize(self, inputs, outputs):
            self.copy(inputs[0], outputs[0])

    execution = GLCopy(backend)
    function = backend.compile(lambda x: F.execute(execution, x + 1)[0])
    for size in range(2, 8):
        assert function(backend.tensor(np.zeros(size, np.float32))).numpy().tolist() == [1] * size
    assert size_types == {int}
