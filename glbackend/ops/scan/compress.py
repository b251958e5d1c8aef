"""Compress, as NonZero and Gather."""

import numpy as np

from glbackend.core.spec import INT64
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.registry import OpDef, register_op


def add_int64_vector(builder: Builder, value: int) -> Value:
    """Return a constant of shape [1] that holds `value`."""
    return builder.add_constant(np.array([value], INT64))


def emit_flatten(builder: Builder, x: Value) -> Value:
    """Return `x` reshaped to rank 1."""
    return builder.emit("Reshape", x, add_int64_vector(builder, -1))


def decompose_compress(builder: Builder, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    x, axis = (emit_flatten(builder, x), 0) if axis is None else (x, axis)
    # Elements of `condition` past the end of the axis are ignored.
    extent = builder.emit("Gather", builder.emit("Shape", x), add_int64_vector(builder, axis))
    condition = builder.emit("Slice", emit_flatten(builder, condition), add_int64_vector(builder, 0), extent)
    return builder.emit("Gather", x, emit_flatten(builder, builder.emit("NonZero", condition)), axis=axis)


register_op(OpDef("Compress", decompose=decompose_compress))
