"""Pooling over sliding windows."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from glbackend.core.spec import FLOAT16, FLOAT32, INT64, TensorSpec, compute_strides
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.executions.window import make_window_options, to_int_tuple, to_xyz
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor

PoolOp = Literal["max", "mean", "norm"]

_ITERATIONS_PER_TAP = 8  # loop iterations, if the driver unrolls no loop
_MAX_PLANAR_TAPS = 25  # a larger window amortises the conversion to channels-last


class GLPool(Execution):
    """The maximum, mean or p-norm of sliding windows over one to three spatial axes.

    The input has shape `[N, C, *spatial]`, in any storage and packing. The output has shape `[N, C, *output]`, and
    the input's dtype and storage. The window parameters mean what they do in ONNX's MaxPool and AveragePool.

    Args:
        backend: The backend that runs the execution.
        op: "max" for any dtype, "mean" for floating-point dtypes, or "norm" for float16 and float32.
        kernel_shape: The window size along each spatial axis.
        strides: The distance between windows along each spatial axis; 1 by default.
        pads: The padding at the start of each spatial axis, then at the end of each; 0 by default.
        dilations: The distance between a window's elements along each spatial axis; 1 by default.
        auto_pad: "NOTSET" uses `pads`, and "VALID" does not pad. "SAME_UPPER" and "SAME_LOWER" pad to an output size
            of ceil(size / stride), with any odd element at the end or at the start.
        ceil_mode: Whether the output size is rounded up, which adds a partial window.
        count_include_pad: For "mean", whether padding counts in the divisor.
        p: For "norm", the positive order of the norm.
        indices: For "max", adds an int64 output of each maximum's flat index in the input, with the spatial axes in
            row-major ("C") or column-major ("F") order.
        channels_last: Whether `outputs_for` allocates channels-last buffers, which `GLConv` reads without a copy.

    Raises:
        InvalidArgumentError: If an argument is invalid; from `outputs_for` and `onResize`, if the window parameters
            do not match the input's shape.
        UnsupportedError: From `outputs_for` and `onResize`, for a dtype that `op` does not support, more than three
            spatial axes, or a window that exceeds the driver's loop limit.
    """

    input_count = 1
    any_layout = True

    def __init__(
        self,
        backend: Runtime,
        op: PoolOp,
        kernel_shape: Sequence[int],
        *,
        strides: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        auto_pad: str = "NOTSET",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
        p: float = 2,
        indices: Literal["C", "F"] | None = None,
        channels_last: bool = False,
    ) -> None:
        super().__init__(backend)
        if op not in ("max", "mean", "norm"):
            raise InvalidArgumentError(f"op must be 'max', 'mean' or 'norm', got {op!r}")
        if not (isinstance(p, int | float | np.integer | np.floating) and p > 0):
            raise InvalidArgumentError(f"p must be a positive number, got {p!r}")
        if indices is not None and (indices not in ("C", "F") or op != "max"):
            raise InvalidArgumentError(f"indices must be None, or 'C' or 'F' for 'max', got {indices!r} for {op!r}")
        self.op, self.p, self.indices, self.channels_last = op, float(p), indices, channels_last
        self.kernel_shape = to_int_tuple("kernel_shape", kernel_shape)
        self.options = make_window_options(strides, pads, dilations, auto_pad, ceil_mode)
        self.count_include_pad = bool(count_include_pad) and op == "mean"

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        if len(x.shape) < 3:
            raise InvalidArgumentError(f"pooling expects an input of shape [N, C, *spatial], got {x}")
        if (self.op == "mean" and x.dtype.kind != "f") or (self.op == "norm" and x.dtype not in (FLOAT16, FLOAT32)):
            expected = "a floating-point dtype" if self.op == "mean" else "float16 or float32"
            raise UnsupportedError(f"{self.op} pooling expects {expected}, got {x.dtype}")
        y = TensorSpec(x.shape[:2] + self.options.resolve_window(x.shape[2:], self.kernel_shape).output, x.dtype)
        y = y.to_channels_last() if self.channels_last else y.with_storage(x.storage)
        return [y, y._replace(dtype=INT64)] if self.indices else [y]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        is_planar = inputs[0].packing == outputs[0].packing == 1 and math.prod(self.kernel_shape) <= _MAX_PLANAR_TAPS
        to_layout = TensorSpec.to_contiguous if is_planar else TensorSpec.to_channels_last
        x = self.convert(inputs[0], to_layout(inputs[0].spec))
        window = self.options.resolve_window(x.shape[2:], self.kernel_shape)
        check_loop_limit(self.backend.device, window.tap_count, _ITERATIONS_PER_TAP, "elements in a window")
        results = [y if y.spec == to_layout(y.spec) else self.scratch(to_layout(y.spec)) for y in outputs]
        index_strides = (
            compute_strides(window.input[::-1])[::-1] if self.indices == "F" else compute_strides(window.input)
        )
        padded_end = [size + pad for size, pad in zip(window.input, window.pads_after, strict=True)]
        self.dispatch(
            "pool/pool.comp",
            reads={"x": x},
            writes=dict(zip(("y", "indices"), results, strict=False)),
            defines={
                **window.get_defines(), **window.get_kernel_defines(), "COUNT_PADDING": self.count_include_pad,
                "MAX": self.op == "max", "MEAN": self.op == "mean", "NORM": self.op == "norm",
                "INDICES": self.indices is not None, "FLOATING": x.dtype.kind == "f", "PLANAR": is_planar,
                "SCALED_SUM": self.op == "mean" and x.dtype == FLOAT32,
            },
            params={
                **window.get_params(), "channel_vec4_count": Divisor(x.packing // 4), "channel_count": x.shape[1],
                "padded_end": to_xyz(padded_end, 1), "index_strides": to_xyz(index_strides, 0), "power": self.p,
                "last_element": outputs[0].size - 1,
            },
            threads=results[0].spec.quads,
        )  # fmt: skip
        for result, y in zip(results, outputs, strict=True):
            if result is not y:
                self.copy(result, y)
