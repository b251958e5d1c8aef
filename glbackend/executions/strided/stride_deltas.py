"""Strided sums over the coordinates of a flat index, computed without remainders.

Σ coordinate · stride equals Σ ⌊index / period⌋ · delta, which takes half the instructions. An axis's period is its
contiguous stride. Axes are listed innermost first.
"""

from collections.abc import Sequence


def compute_stride_deltas(extents: Sequence[int], strides: Sequence[int]) -> list[int]:
    """Return what is added to the sum at the end of each axis's period, modulo 2³² like the shader's arithmetic."""
    deltas, inner_span = [], 0
    for extent, stride in zip(extents, strides, strict=True):
        delta = stride - inner_span
        deltas.append(delta if -(2**31) <= delta < 2**31 else (delta + 2**31) % 2**32 - 2**31)
        inner_span = extent * stride
    return deltas
