"""The workloads whose choices are stored in the version 1 tuning file in data/.

The last release that wrote version 1 ran these cases on a device with `DEVICE_FIELDS`, and saved a non-default
candidate for each. They use only the public API, and their shapes must not change.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from onnx import helper, numpy_helper, parser

from glbackend import Execution

DEVICE_FIELDS = {
    "name": "Fixture GPU", "driver": "4.3 fixture", "software": False, "max_shared_bytes": 32768,
    "max_local_size": 1024,
}  # fmt: skip
COMPUTE_UNIT_COUNT = 32


class Case(NamedTuple):
    """With the stored candidate, the model dispatches `shader` if `is_dispatched`; by default it is the opposite."""

    shader: str
    is_dispatched: bool
    input_shape: tuple
    nodes: str
    weight_shapes: dict

    def make_model(self):
        """Return the model and its feeds. Weights whose name starts with q are int8."""
        rng, sizes = np.random.default_rng(0), ", ".join(map(str, self.input_shape))
        model = parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 21]> g (float[{sizes}] x) => (float y) {{ {self.nodes} }}'
        )
        model.graph.output[0].CopyFrom(helper.make_empty_tensor_value_info("y"))
        for name, shape in self.weight_shapes.items():
            array = (
                rng.integers(-99, 99, shape, np.int8) if name[0] == "q" else rng.uniform(-0.2, 0.2, shape).astype("f4")
            )
            model.graph.initializer.append(
                numpy_helper.from_array(array if name[0] == "q" else np.float32(array), name)
            )
        return model, {"x": rng.standard_normal(self.input_shape, np.float32)}


_SPLIT_K = "gemm/split_k_reduce.comp"
CASES = {
    "gemm": Case(_SPLIT_K, True, (9, 96), "y = MatMul(x, w)", {"w": (96, 12)}),
    "gemv": Case(_SPLIT_K, True, (1, 2048), "y = MatMul(x, w)", {"w": (2048, 12)}),
    "im2col": Case(_SPLIT_K, True, (1, 12, 5, 5), "y = Conv(x, w)", {"w": (8, 12, 3, 3)}),
    "transposed_im2col": Case(_SPLIT_K, True, (1, 12, 5, 5), "y = ConvTranspose(x, w)", {"w": (12, 8, 3, 3)}),
    "quantized": Case(
        _SPLIT_K, True, (9, 128), "w = DequantizeLinear(q, scale) y = MatMul(x, w)", {"q": (128, 64), "scale": ()}
    ),
    "concat": Case(
        _SPLIT_K, True, (1, 48, 3, 3), "a = Conv(x, u) c = Concat<axis = 1>(a, a) y = Conv(c, w)",
        {"u": (48, 48, 1, 1), "w": (8, 96, 1, 1)},
    ),
    "concat_conv": Case(
        "strided/concat.comp", True, (1, 4, 3, 3), "a = Conv(x, u) c = Concat<axis = 1>(a, a) y = Conv(c, w)",
        {"u": (8, 4, 1, 1), "w": (4, 16, 1, 1)},
    ),
    "winograd": Case("conv/winograd_output.comp", True, (1, 16, 6, 6), "y = Conv(x, w)", {"w": (16, 16, 3, 3)}),
    "depthwise_tiled": Case(
        "conv/depthwise_tiled.comp", True, (1, 8, 9, 9), "y = Conv<group = 8>(x, w)", {"w": (8, 1, 3, 3)}
    ),
    "depthwise_direct": Case(
        "conv/depthwise.comp", True, (1, 8, 9, 9), "y = Conv<group = 8>(x, w)", {"w": (8, 1, 5, 5)}
    ),
    "pointwise_depthwise_unfused": Case(
        "conv/pointwise_depthwise.comp", False, (1, 8, 7, 7), "a = Conv(x, u) y = Conv<group = 12>(a, w)",
        {"u": (12, 8, 1, 1), "w": (12, 1, 3, 3)},
    ),
    "pointwise_depthwise_fused": Case(
        "conv/pointwise_depthwise.comp", True, (1, 96, 40, 40), "a = Conv(x, u) y = Conv<group = 96>(a, w)",
        {"u": (96, 96, 1, 1), "w": (96, 1, 3, 3)},
    ),
    "recurrent": Case(
        "recurrent/persistent.comp", False, (2, 1, 4), "y = RNN<hidden_size = 4>(x, w, r)",
        {"w": (1, 4, 4), "r": (1, 4, 4)},
    ),
}  # fmt: skip


class Mode(enum.Enum):
    FAST = 1


class Tile(NamedTuple):
    """A user's class that has the name of a built-in one."""

    size: object


class Strip(NamedTuple):
    size: object


@dataclass
class Config:
    spec: object


def list_user_choices(spec):
    """Return the family, key and candidates of each choice. The file stores the last candidate."""
    return [
        ("my kernel", (spec.shape, spec.dtype.name), [256, 64]),
        ("user's spec", (spec, Mode.FAST, [spec], "a (b=", repr(spec), Config(spec), Tile(spec)), ["a", spec]),
        ("product", (3, "conv/patches.glsl"), [(4,), Strip(4), Tile(4)]),
        ("depthwise", Tile(1), [Config(1), Config(2)]),
        ("recurrence", {"size": 1}, [False, None]),
    ]


class UserExecution(Execution):
    """Copies its input, and records its choices."""

    def output_specs(self, inputs):
        return list(inputs)

    def onResize(self, inputs, outputs):
        self.chosen = [self.choose(*choice) for choice in list_user_choices(inputs[0].spec)]
        self.copy(inputs[0], outputs[0])
