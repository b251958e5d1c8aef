"""Each operator over a sequence of sizes: symbolic plans serve classes of sizes, and match concrete plans."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from onnx import helper

from glbackend import GLAttention, InferenceSession, InvalidArgumentError, functional
from glbackend.runtime.symbolic.cache import SymbolicPlanCache
from glbackend.runtime.symbolic.step import StepFunction
from tests.fuzz.fresh_plans import call_with_fresh_plans, run_with_fresh_executor
from tests.support.graphs import parse_nodes
from tests.support.helpers import assert_matches, assert_same_bits, make_random_array, run_onnxruntime

# The first size is planned concretely, the second records a symbolic plan, and the third usually reuses it.
SIZES = (13, 17, 21)


class Case(NamedTuple):
    """`make_inputs(n)` and `constants` give arrays, or else the shapes of random float32 arrays."""

    nodes: str
    make_inputs: Callable
    constants: dict | None = None
    outputs: str = "y"
    opset: int = 22


def make_integers(shape, limit, dtype=np.int64):
    return np.random.default_rng(1).integers(0, limit, shape).astype(dtype)


def make_arrays(rng, items):
    return {name: make_random_array(rng, x) if type(x) is tuple else np.asarray(x) for name, x in items.items()}


def make_boxes(count):
    corners = make_integers((count, 2), 12, np.float32)
    return np.hstack([corners, corners + 5])


def make_recurrent_case(op, gate_count, hidden_size, attributes="", direction_count=1):
    rng, row_count = np.random.default_rng(2), gate_count * hidden_size
    recurrence = make_random_array(rng, (direction_count, row_count, hidden_size)) / np.float32(hidden_size)
    return Case(
        f"y, h = {op}<hidden_size={hidden_size}{attributes}>(x, w, r, , lengths)",
        lambda n: {"x": (n, n // 4, 4), "lengths": make_integers(n // 4, n, np.int32) + 1},
        {"w": (direction_count, row_count, 4), "r": recurrence},
        "y h",
    )


def make_image_case(nodes, constants=None, **options):
    return Case(nodes, lambda n: {"x": (1, 4, n, n + 2)}, constants, **options)


def make_sequence_case(nodes, constants=None, **options):
    return Case(nodes, lambda n: {"x": (n // 4, n, 16)}, constants, **options)


def make_pad_case(mode):
    return Case(
        f'y = Pad<mode="{mode}">(x, pads)', lambda n: {"x": (n, n + 2), "pads": np.array([1, n // 2, 0, n // 4])}
    )


QUANTIZATION = {"scale": np.float32(0.0625), "zero": np.uint8(128)}
LENGTH = "shape = Shape(x) length = Gather(shape, one)"
ONE = {"one": np.int64(1)}

CASES = {
    "LSTM": make_recurrent_case("LSTM", 4, 8, ', direction="bidirectional"', 2),
    "LSTM with fused steps": make_recurrent_case("LSTM", 4, 176),
    "GRU": make_recurrent_case("GRU", 3, 8),
    "RNN": make_recurrent_case("RNN", 1, 8, ', direction="reverse"'),
    "TopK": Case("y, i = TopK(x, k)", lambda n: {"x": (2, 20 * n), "k": np.array([n])}, outputs="y i"),
    "sort": Case("k = Shape(x) y, i = TopK(x, k)", lambda n: {"x": (5 * n,)}, outputs="y i"),
    "Unique": Case("y, i, j, c = Unique(x)", lambda n: {"x": make_integers(4 * n, n)}, outputs="y i j c"),
    "Compress": Case("y = Compress<axis=0>(x, c)", lambda n: {"x": (n, 4), "c": np.arange(n) % 2 == 0}),
    "NonZero": Case("y = NonZero(x)", lambda n: {"x": make_integers((n, n), 2, bool)}),
    "NonMaxSuppression": Case(
        "y = NonMaxSuppression(boxes, scores, count, threshold)",
        lambda n: {"boxes": make_boxes(4 * n)[None], "scores": (1, n // 4, 4 * n), "count": np.array([n])},
        {"threshold": np.float32([0.3])},
    ),
    "RoiAlign": Case(
        "y = RoiAlign<output_height=2, output_width=2>(x, rois, indices)",
        lambda n: {"x": (2, 4, n, n + 2), "rois": make_boxes(n), "indices": make_integers(n, 2)},
        opset=21,
    ),
    "GridSample": Case("y = GridSample(x, grid)", lambda n: {"x": (1, 4, n, n + 2), "grid": (1, n + 4, n, 2)}),
    "AffineGrid": make_image_case("size = Shape(x) y = AffineGrid(theta, size)", {"theta": (1, 2, 3)}),
    "DeformConv": Case(
        "y = DeformConv(x, w, offsets)",
        lambda n: {"x": (1, 4, n + 1, n + 3), "offsets": (1, 8, n, n + 2)},
        {"w": (4, 4, 2, 2)},
    ),
    "ScatterElements": Case(
        'y = ScatterElements<reduction="add">(x, indices, updates)',
        lambda n: {"x": (n, 4), "indices": make_integers((8 * n, 4), n), "updates": (8 * n, 4)},
    ),
    "ScatterND": Case(
        "y = ScatterND(x, indices, updates)",
        lambda n: {"x": (2 * n, 4), "indices": 2 * np.arange(n)[:, None], "updates": (n, 4)},
    ),
    "TensorScatter": Case(
        "y = TensorScatter(x, updates)", lambda n: {"x": (n // 4, 32 + n, 4), "updates": (n // 4, n, 4)}, opset=24
    ),
    "GatherND": Case("y = GatherND(x, i)", lambda n: {"x": (n, n + 2, 4), "i": make_integers((n + 4, 2), n)}),
    "GatherElements": Case("y = GatherElements(x, i)", lambda n: {"x": (n, n), "i": make_integers((n + 2, n), n)}),
    "OneHot": Case(
        f"{LENGTH} y = OneHot(x, length, values)", lambda n: {"x": make_integers((2, n), n)}, {**ONE, "values": (2,)}
    ),
    "EyeLike": Case("y = EyeLike<k=1>(x)", lambda n: {"x": (n, n + 2)}),
    "Trilu": Case("y = Trilu(x, k)", lambda n: {"x": (n, n + 2), "k": np.int64(n // 4)}),
    "Tile": Case("y = Tile(x, repeats)", lambda n: {"x": (n, 4), "repeats": np.array([2, n])}),
    **{f"Pad {mode}": make_pad_case(mode) for mode in ("constant", "edge", "reflect", "wrap")},
    "CenterCropPad": Case("y = CenterCropPad(x, shape)", lambda n: {"x": (n, n + 2)}, {"shape": np.array([8, 32])}),
    "ReverseSequence": Case(
        "y = ReverseSequence(x, lengths)", lambda n: {"x": (n, n // 4, 4), "lengths": make_integers(n // 4, n) + 1}
    ),
    "CumSum": make_sequence_case("y = CumSum(x, one)", ONE),
    "Einsum": make_sequence_case('y = Einsum<equation="bik,bjk->bij">(x, x)'),
    "DepthToSpace": make_image_case("d = DepthToSpace<blocksize=2>(x) y = SpaceToDepth<blocksize=2>(d)", outputs="d y"),
    "MaxPool": make_image_case(
        "y, i = MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x)", outputs="y i"
    ),
    "AveragePool": make_image_case('y = AveragePool<kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER">(x)'),
    "GlobalAveragePool": make_image_case("y = GlobalAveragePool(x)"),
    "ConvTranspose": make_image_case("y = ConvTranspose<strides=[2, 2]>(x, w)", {"w": (4, 4, 3, 3)}),
    "Col2Im": Case(
        "y = Col2Im(x, image, block)",
        lambda n: {"x": (1, 4, n * (n + 2)), "image": np.array([n + 1, n + 3])},
        {"block": np.array([2, 2])},
    ),
    "GroupNormalization": make_image_case("y = GroupNormalization<num_groups=2>(x, s, b)", {"s": (4,), "b": (4,)}),
    "InstanceNormalization": make_image_case("y = InstanceNormalization(x, s, b)", {"s": (4,), "b": (4,)}),
    "LpNormalization": make_sequence_case("y = LpNormalization<axis=1>(x)"),
    "MeanVarianceNormalization": make_image_case("y = MeanVarianceNormalization(x)"),
    "LRN": make_image_case("y = LRN<size=3>(x)"),
    "LogSoftmax": Case("y = LogSoftmax(x)", lambda n: {"x": (n // 4, n)}),
    "Hardmax": Case("y = Hardmax(x)", lambda n: {"x": (4, n)}),
    "ArgMax": Case("y = ArgMax<axis=1>(x)", lambda n: {"x": (4, n)}),
    "integer ReduceMean": Case("y = ReduceMean(x)", lambda n: {"x": make_integers(n, 100, np.int32)}),
    "ReduceLogSumExp": Case("y = ReduceLogSumExp(x)", lambda n: {"x": (n,)}),
    "MatMulInteger": make_sequence_case(
        "q, scale, zero = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, zero)",
        {"w": make_integers((16, 8), 100, np.uint8)},
    ),
    "QLinearConv": make_image_case(
        "q = QuantizeLinear(x, scale, zero) c = QLinearConv(q, scale, zero, w, scale, zero, scale, zero)"
        "y = DequantizeLinear(c, scale, zero)",
        {**QUANTIZATION, "w": make_integers((4, 4, 2, 2), 16, np.uint8) + 120},
    ),
    "MatMulNBits": make_sequence_case(
        "y = com.microsoft.MatMulNBits<K=16, N=8, block_size=16>(x, w, scales)",
        {"w": make_integers((8, 1, 8), 256, np.uint8), "scales": (8,)},
    ),
    "contrib encoder": Case(
        "e, lengths = com.microsoft.EmbedLayerNormalization(ids, , words, positions, , gamma, beta, mask)"
        "a = com.microsoft.Attention<num_heads=2>(e, w, b, lengths)"
        "y = com.microsoft.SkipLayerNormalization(a, e, gamma, beta)",
        lambda n: {"ids": make_integers((n // 4, n), 9, np.int32), "mask": np.tri(n // 4, n, 5, np.int32)},
        {"words": (9, 8), "positions": (512, 8), "gamma": (8,), "beta": (8,), "w": (8, 24), "b": (24,)},
    ),
    "Attention": Case(
        "y = Attention<is_causal=1>(q, k, k)", lambda n: {"q": (1, 2, n, 8), "k": (1, 2, n, 8)}, opset=23
    ),
    "RotaryEmbedding": Case(
        "y = RotaryEmbedding(x, cos, sin, positions)",
        lambda n: {"x": (1, 2, n, 8), "positions": np.arange(n)[None]},
        {"cos": (512, 4), "sin": (512, 4)},
        opset=23,
    ),
    "STFT": Case("y = STFT(x, step, window)", lambda n: {"x": (1, 8 * n, 1)}, {"step": np.int64(4), "window": (16,)}),
    "DFT": Case("y = DFT(x)", lambda n: {"x": (n, 16, 2)}),
    "Dropout": make_sequence_case("y, mask = Dropout(x)", outputs="y mask"),
    "nearest Resize": Case(
        "sizes = Shape(target)"
        'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , sizes)',
        lambda n: {"x": (1, 4, n, n), "target": (1, 4, 2 * n - 1, n // 2)},
    ),
    "Resize by a third": Case(
        'y = Resize<mode="linear">(x, , scales)', lambda n: {"x": (1, 4, n)}, {"scales": np.float32([1, 1, 1 / 3])}
    ),
    "Slice of a constant": Case(
        "end = Shape<end=1>(x) s = Slice(c, start, end) y = Add(x, s)",
        lambda n: {"x": (n, 4)},
        {"c": (4,), "start": np.array([0])},
    ),
    "view of a constant": Case(
        "shape = Shape(x) r = Reshape(c, shape) y = Transpose(r)", lambda n: {"x": (n, 4641 // n)}, {"c": (4641,)}
    ),
}  # fmt: skip


def build_model(rng, case):
    feeds = make_arrays(rng, case.make_inputs(SIZES[0]))
    model = parse_nodes(case.nodes, feeds, make_arrays(rng, case.constants or {}), case.outputs, case.opset)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


@pytest.fixture
def per_size_flags(monkeypatch):
    """For each symbolic recording of a graph or of a step, whether it failed or forced a value."""
    flags, record_plan, record_variant = [], SymbolicPlanCache.record_plan, StepFunction._record_variant

    def record_plan_and_flag(cache, table, *arguments):
        index = len(flags)
        flags.append(True)
        plan = record_plan(cache, table, *arguments)
        flags[index] = bool(table.forced_origins)
        return plan

    def record_variant_and_flag(function, arguments):
        result = record_variant(function, arguments)
        flags.append(function.is_per_size)
        return result

    monkeypatch.setattr(SymbolicPlanCache, "record_plan", record_plan_and_flag)
    monkeypatch.setattr(StepFunction, "_record_variant", record_variant_and_flag)
    return flags


@pytest.mark.parametrize("name", CASES)
def test_operator_is_not_planned_for_each_size(any_backend, rng, per_size_flags, name):
    model = build_model(rng, CASES[name])
    session = InferenceSession(model, backend=any_backend)
    for size in SIZES:
        feeds = make_arrays(rng, CASES[name].make_inputs(size))
        outputs = session.run(None, feeds)
        assert_matches(outputs, run_onnxruntime(model, feeds))
        for actual, expected in zip(outputs, run_with_fresh_executor(session, feeds), strict=True):
            assert_same_bits(actual, expected)
    assert per_size_flags and not any(per_size_flags)


@pytest.mark.parametrize("op", ["RandomNormalLike", "Bernoulli"])
def test_unseeded_nodes_draw_new_numbers(any_backend, per_size_flags, op):
    """The two nodes share a step function, and so its key and its run count."""

    def make_feeds(size):
        return {"x": np.full((size, 16), 0.5, np.float32)}

    session = InferenceSession(
        parse_nodes(f"y = {op}(x) z = {op}(x)", make_feeds(1), outputs="y z"), backend=any_backend
    )
    samples = [y[: SIZES[0]].tobytes() for size in 2 * SIZES for y in session.run(None, make_feeds(size))]
    assert len(set(samples)) == len(samples)
    assert per_size_flags and not any(per_size_flags)


def test_float16_range(any_backend, per_size_flags):
    """ONNX Runtime has no such kernel."""
    nodes = "size = Size(x) start = Cast<to=10>(size) end = Add(start, start) r = Range(start, end, step) y = Add(r, x)"
    model = parse_nodes(nodes, {"x": np.zeros(1, np.float16)}, {"step": np.float16(1)})
    session = InferenceSession(model, backend=any_backend)
    for size in SIZES:
        (y,) = session.run(None, {"x": np.zeros(size, np.float16)})
        assert_same_bits(y, np.arange(size, 2 * size, dtype=np.float16))
    assert per_size_flags and not any(per_size_flags)


@pytest.mark.parametrize("has_varying_head_size", [False, True])
def test_causal_attention_execution(any_backend, rng, monkeypatch, per_size_flags, has_varying_head_size):
    """A varying head size forces the default scale, which must keep the dtype that it has in a concrete plan."""
    monkeypatch.setattr("glbackend.backend._CONCRETE_SHAPE_COUNT", 1)
    attention = GLAttention(any_backend, is_causal=True)
    for size in SIZES:
        shapes = [(2, length, size // 8 + 5 if has_varying_head_size else 8) for length in (size, size + 2, size + 2)]
        inputs = [any_backend.tensor(make_random_array(rng, shape)) for shape in shapes]
        (actual,) = functional.execute(attention, *inputs)
        (expected,) = call_with_fresh_plans(any_backend, functional.execute, attention, *inputs)
        assert_same_bits(actual.numpy(), expected.numpy())
    assert per_size_flags and any(per_size_flags) == has_varying_head_size


def test_size_dependent_index_is_validated_on_the_host(backend):
    """The output is empty, so no shader reports the index."""
    nodes, table = "index = Size(x) y = Gather(table, index)", np.zeros((SIZES[-1] + 1, 0), np.float32)
    session = InferenceSession(parse_nodes(nodes, {"x": np.zeros(1), "table": table}), backend=backend)
    for size in SIZES:
        session.run(None, {"x": np.zeros(size), "table": table})
    with pytest.raises(InvalidArgumentError, match="out of range"):
        session.run(None, {"x": np.zeros(len(table)), "table": table})
