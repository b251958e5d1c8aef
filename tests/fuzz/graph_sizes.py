"""Random shape arithmetic. A size value is an int64 vector of one element, which is never negative."""

import numpy as np
from onnx import TensorProto

from tests.fuzz.graph_builder import RUN_COUNT
from tests.fuzz.graph_operands import add_node_with_axes


def add_scalar(g, size):
    return g("Gather", size, g.add_constant(0)) if g.draw_bool() else add_node_with_axes(g, "Squeeze", size, [0], 13)


def add_unsqueeze(g, x, axes):
    return add_node_with_axes(g, "Unsqueeze", x, axes, 13, exact=True)


def add_axis_size(g, x, axis):
    """Return the size of `axis` of `x`, in one of the forms that exporters emit."""
    start = axis % x.rank
    match g.draw_int(0, 3 if g.opset >= 15 else 2):
        case 0:
            return g("Gather", g("Shape", x), [axis])
        case 1:
            return add_unsqueeze(g, g("Gather", g("Shape", x), g.add_constant(axis)), [0])
        case 2:
            return g("Slice", g("Shape", x), [start], [start + 1])
    return g("Shape", x, start=start, end=start + 1)


def add_vector(g, length, default, entries):
    """Return a vector of `length` elements, with the size values of `entries` at their indices and else `default`."""
    return g("Concat", *[entries.get(index, [default]) for index in range(length)], axis=0)


def draw_dynamic_axis(g, x):
    """Return an axis of `x`, and prefer those whose size varies."""
    dynamic_axes = [axis for axis, sizes in enumerate(zip(*x.shapes, strict=True)) if len(set(sizes)) > 1]
    return g.choose(*dynamic_axes * 3, *range(x.rank))


def draw_size_value(g, x, max_depth=2):
    """Return a random function of the shapes of `x` and of the feeds."""
    source = g.choose(x, x, x, g.choose(*g.feeds))
    if source.rank and g.draw_bool(0.85):
        size = add_axis_size(g, source, draw_dynamic_axis(g, source))
    elif source.rank and g.draw_bool():
        size = g("ReduceProd", g("Slice", g("Shape", source), [g.draw_int(0, source.rank - 1)], [source.rank]))
    else:
        size = add_unsqueeze(g, g("Size", source), [0])
    for _ in range(g.draw_int(0, max_depth)):
        size = transform_size(g, x, size)
    return size


def draw_bounded_size(g, x, low, high):
    """Return a size value within [`low`, `high`], which is derived from shapes or sometimes fed."""
    if g.draw_bool(0.1):
        return g.add_feed_arrays(list(g.rng.integers(low, high + 1, (RUN_COUNT, 1))))
    size = draw_size_value(g, x, 1)
    if g.draw_bool():
        return g("Add", g("Mod", size, [high - low + 1]), [low])
    return add_extremum(g, "Max", add_extremum(g, "Min", size, [high]), [low])


def add_extremum(g, op, a, b):
    """Add Min or Max of integers, which before opset 12 needs a Where."""
    if g.opset >= 12 and g.draw_bool(0.8):
        return g(op, a, b)
    return g("Where", g("Less" if op == "Min" else "Greater", a, b), a, b)


def transform_size(g, x, size):
    """Return a random function of `size`, whose other operand is a constant or another size."""
    constant = g.choose(2, 2, 3, 4, 5, 8, 32)
    other = draw_size_value(g, x, 0) if g.draw_bool(0.35) else [constant]
    match g.draw_int(0, 9):
        case 0:
            return g("Add", size, other)
        case 1:
            return g("Mul", size, [g.choose(2, 3)])
        case 2:
            return g(g.choose("Div", "Mod"), size, g("Add", other, [1]) if g.draw_bool() else [constant])
        case 3:
            return add_extremum(g, g.choose("Min", "Max"), size, other)
        case 4:  # round up to a multiple
            return g("Mul", g("Div", g("Add", size, [constant - 1]), [constant]), [constant])
        case 5:  # a negative dividend distinguishes truncation from flooring
            return g("Abs", g(g.choose("Div", "Mod"), g("Sub", other, size), [constant * g.choose(1, -1)]))
        case 6:
            return g("Where", g("Equal", size, g.choose([1], other)), other, size)
        case 7:
            narrow = g(g.choose("Add", "Div"), g("Cast", size, to=TensorProto.INT32), g.add_constant([constant], "i4"))
            return g("Cast", narrow, to=TensorProto.INT64)
    real = g("Cast", size, to=TensorProto.FLOAT, exact=True)
    if g.draw_bool(0.25):
        real = g("Sqrt", real, exact=True)
    else:
        real = g(
            g.choose("Mul", "Div"), real, g.add_constant([g.choose(0.5, 0.7, 1.1, 1.5, 3)], np.float32), exact=True
        )
    if op := g.choose("Floor", "Ceil", None):
        real = g(op, real, exact=True)
    return g("Cast", real, to=TensorProto.INT64)
