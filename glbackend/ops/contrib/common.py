"""Subgraphs that several contrib decompositions emit."""

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value


def emit_sum(builder: Builder, *terms: Value | None) -> Value:
    """Add the `terms` that are not omitted."""
    return builder.emit("Sum", *filter(None, terms))


def emit_axis_size(builder: Builder, x: Value, axis: int) -> Value:
    return builder.emit("Gather", builder.emit("Shape", x), builder.add_constant(axis))


def emit_position_ids(builder: Builder, x: Value) -> Value:
    """Return 0, 1, 2, … for the sequence axis of `x`, which is [batch, sequence, …]."""
    return builder.emit("Range", builder.add_constant(0), emit_axis_size(builder, x, 1), builder.add_constant(1))
