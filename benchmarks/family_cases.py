"""A small and a large case of each operator family, as ONNX text and as calls of `functional`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx

from glbackend import functional as F

ArraySpec = tuple[int, ...] | np.ndarray  # a shape denotes random floats


class Case(NamedTuple):
    nodes: str  # the result is y
    feeds: dict[str, ArraySpec]
    constants: dict[str, ArraySpec] = {}  # noqa: RUF012
    function: Callable[..., Any] | None = None  # takes the feeds, then the constants

    def make_arrays(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Return the feeds and the constants. Weights are scaled so that sums stay near 1."""
        rng = np.random.default_rng(0)

        def make_array(spec: ArraySpec, is_weight: bool) -> np.ndarray:
            if isinstance(spec, np.ndarray):
                return spec
            return rng.standard_normal(spec, np.float32) / math.sqrt(math.prod(spec[1:]) if is_weight else 1)

        feeds = {name: make_array(spec, False) for name, spec in self.feeds.items()}
        return feeds, {name: make_array(spec, True) for name, spec in self.constants.items()}

    def serialize_model(self) -> bytes:
        feeds, constants = self.make_arrays()
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        graph = onnx.helper.make_graph(
            [onnx.parser.parse_node(line) for line in self.nodes.split(";")],
            "case",
            inputs,
            [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
            [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()],
        )
        model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)])
        return model.SerializeToString()


def _make_ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _make_image_cases(n: int, c: int, h: int, w: int) -> dict[str, Case]:
    x: dict[str, ArraySpec] = {"x": (n, c, h, w)}
    pair, channels = {**x, "z": x["x"]}, {"g": (c,), "b": (c,)}
    scales: dict[str, ArraySpec] = {"s": np.array([1, 1, 2, 2], np.float32)}

    def make_conv_case(kernel: int, groups: int) -> Case:
        return Case(
            f"y = Conv<pads={[kernel // 2] * 4}, group={groups}>(x, w, b)",
            x,
            {"w": (c, c // groups, kernel, kernel), "b": (c,)},
            lambda x, w, b: F.conv(x, w, b, padding=kernel // 2, groups=groups),
        )

    return {
        "Tanh": Case("y = Tanh(x)", x, {}, F.tanh),
        "Mul, broadcast": Case("y = Mul(x, g)", x, {"g": (c, 1, 1)}, F.multiply),
        "ReduceMean": Case("y = ReduceMean(x, a)", x, {"a": _make_ints(2, 3)}, lambda x, _: F.mean(x, (2, 3), True)),
        "Transpose": Case("y = Transpose<perm=[0, 2, 3, 1]>(x)", x, {}, lambda x: F.permute(x, (0, 2, 3, 1))),
        "Concat": Case("y = Concat<axis=1>(x, z)", pair, {}, lambda *parts: F.concat(parts, 1)),
        "Slice": Case(
            "y = Slice(x, s, e, a)", x, {"s": _make_ints(1, 2), "e": _make_ints(-1, -3), "a": _make_ints(2, 3)},
            lambda x, *_: x.backend.clone(x[:, :, 1:-1, 2:-3]),
        ),
        "Pad": Case('y = Pad<mode="reflect">(x, p)', x, {"p": _make_ints(0, 0, 3, 3, 0, 0, 3, 3)}),
        "DepthToSpace": Case('y = DepthToSpace<blocksize=2, mode="CRD">(x)', x),
        "Conv 3×3": make_conv_case(3, 1),
        "Conv 3×3, grouped": make_conv_case(3, c // 8),
        "Conv 5×5, depthwise": make_conv_case(5, c),
        "ConvTranspose": Case(
            "y = ConvTranspose<strides=[2, 2], pads=[1, 1, 1, 1]>(x, w)", x, {"w": (c, c // 4, 4, 4)},
            lambda x, w: F.conv_transpose(x, w, stride=2, padding=1),
        ),
        "MaxPool": Case(
            "y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(x)", x, {},
            lambda x: F.max_pool(x, 3, 2, 1),
        ),
        "AveragePool": Case(
            "y = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(x)", x, {}, lambda x: F.avg_pool(x, 2)
        ),
        "Resize": Case('y = Resize<mode="linear">(x, , s)', x, scales),
        "GridSample": Case("y = GridSample(x, g)", {**x, "g": (n, h, w, 2)}),
        "InstanceNormalization": Case("y = InstanceNormalization(x, g, b)", x, channels),
        "Softmax over channels": Case("y = Softmax<axis=1>(x)", x, {}, lambda x: F.softmax(x, 1)),
    }  # fmt: skip


def _make_sequence_cases(n: int, length: int, width: int) -> dict[str, Case]:
    x: dict[str, ArraySpec] = {"x": (n, length, width)}
    rng, head_shape = np.random.default_rng(1), (n, width // 64, length, 64)
    rows = rng.permutation(n * length)[: length // 2, None]

    def make_recurrent_case(op: str, gate_count: int, attributes: str = "") -> Case:
        hidden_size = width // 2
        weights: dict[str, ArraySpec] = {
            "w": (1, gate_count * hidden_size, width),
            "r": (1, gate_count * hidden_size, hidden_size),
        }
        return Case(
            f"y = {op}<hidden_size={hidden_size}{attributes}>(x, w, r)", {"x": (length // 4, n, width)}, weights
        )

    return {
        "MatMul": Case("y = MatMul(x, w)", x, {"w": (width, width + 8)}, F.matmul),
        "Attention, decomposed": Case(
            "t = Transpose<perm=[0, 1, 3, 2]>(k); s = MatMul(q, t); p = Softmax(s); y = MatMul(p, v)",
            dict.fromkeys("qkv", head_shape),
        ),
        "LayerNormalization": Case("y = LayerNormalization(x, g, b)", x, {"g": (width,), "b": (width,)}, F.layer_norm),
        "Softmax": Case("y = Softmax(x)", x, {}, F.softmax),
        "Gather": Case(
            "y = Gather(t, i)", {"i": rng.integers(0, 5003, (n, length), np.int32)}, {"t": (5003, width)},
            lambda i, t: F.take(t, i, 0),
        ),
        "ScatterND": Case("y = ScatterND(x, i, u)", {"x": (n * length, width), "u": (len(rows), width)}, {"i": rows}),
        "CumSum": Case("y = CumSum(x, a)", x, {"a": np.array(2)}),
        "TopK": Case("y, i = TopK(x, k)", x, {"k": _make_ints(5)}),
        "Einsum": Case('y = Einsum<equation="bik,bjk->bij">(x, z)', {**x, "z": x["x"]}),
        "DFT": Case("y = DFT(x)", {"x": (n * length, width, 1)}),
        "LSTM": make_recurrent_case("LSTM", 4),
        "GRU": make_recurrent_case("GRU", 3, ", linear_before_reset=1"),
    }  # fmt: skip


SIZES = {
    "small": {**_make_image_cases(1, 24, 19, 27), **_make_sequence_cases(1, 37, 128)},
    "large": {**_make_image_cases(3, 72, 131, 157), **_make_sequence_cases(7, 509, 768)},
}
