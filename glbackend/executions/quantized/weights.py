"""The layout in which constant weights stay quantised on the device: see glsl/quantized/table.glsl."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import FLOAT32, UINT32, Shape
from glbackend.core.tensor import Tensor
from glbackend.executions.gemm.gemm import Loader
from glbackend.shader.params import Divisor

Array = NDArray[Any]


class WeightEncoding(NamedTuple):
    shape: Shape  # of the decoded weights
    is_4bit: bool
    block_size: int  # along K; 0 if each column has one scale
    zero_point: int | None  # None if the table holds the zero points

    def make_loader(self, values: Tensor, table: Tensor) -> Loader:
        """Return the GEMM loader that dequantises `values` with the scales and zero points in `table`."""
        loads_words = values.dtype == UINT32
        return Loader(
            "quantized",
            "quantized/weights.glsl",
            {
                "IS_4BIT": self.is_4bit,
                "BLOCKED": self.block_size > 0,
                "HAS_ZERO_POINTS": self.zero_point is None,
                **({"WORD_LOADS": True} if loads_words else {}),
            },
            {
                "block_size": Divisor(self.block_size),
                "k_group_count": values.shape[1],
                "zero_point": self.zero_point or 0,
                "plane_stride": math.prod(table.shape[2:]) // 4,
            },
            {"table": table},
            loads_fragments=loads_words,
        )


def encode_weights(
    matrices: Array, scales: Array, zero_points: Array, shape: Shape, block_size: int = 0
) -> tuple[Array, Array, WeightEncoding]:
    """Return the packed values, the table and the encoding of integer `matrices` of shape [batches, K, N].

    `scales` and `zero_points` broadcast to [blocks, batches, N]. 8-bit values that span less than 16 take 4 bits each.
    """
    minimum, maximum = int(matrices.min()), int(matrices.max())
    unsigned = np.dtype(f"u{matrices.itemsize}")
    is_4bit = maximum - minimum < 16 and matrices.itemsize == 1
    values = _pack_values(matrices.view(unsigned) - unsigned.type(minimum % 256**matrices.itemsize), is_4bit)

    offsets = zero_points.astype(np.float32) - minimum
    common_offset = int(offsets.flat[0]) if np.all(offsets == np.round(offsets.flat[0])) else None
    planes = [scales] if common_offset is not None else [scales, offsets]
    # float16 represents the zero points exactly only if they are small integers.
    is_exact = common_offset is not None or (zero_points.dtype.kind != "f" and matrices.itemsize == 1)
    plane_shape = (max(len(scales), len(offsets)), len(matrices), matrices.shape[2])
    table = np.stack([np.broadcast_to(plane, plane_shape) for plane in planes], 1)
    table = _pad_to_multiples(table, 4).astype(scales.dtype if is_exact or scales.dtype.kind != "f" else FLOAT32)
    return values, table, WeightEncoding(shape, is_4bit, block_size if len(table) > 1 else 0, common_offset)


def _pack_values(matrices: Array, is_4bit: bool) -> Array:
    """Return [batches, groups along K, column vec4s, rows in a group, elements in a row]."""
    group_k = 8 if is_4bit else 4
    matrices = _pad_to_multiples(matrices, group_k, 4)
    if is_4bit:
        pairs = matrices[..., ::2] | matrices[..., 1::2] << 4
        matrices = pairs[..., ::2] | pairs[..., 1::2].astype(np.uint16) << 8
    batch_size, k, _ = matrices.shape
    groups = matrices.reshape(batch_size, k // group_k, group_k, -1, 1 if is_4bit else 4)
    return np.ascontiguousarray(groups.swapaxes(2, 3))


def _pad_to_multiples(array: Array, *multiples: int) -> Array:
    """Pad the last axes with zeros."""
    pads = [-size % multiple for size, multiple in zip(array.shape[-len(multiples) :], multiples, strict=True)]
    return np.pad(array, [(0, 0)] * (array.ndim - len(pads)) + [(0, n) for n in pads]) if any(pads) else array
