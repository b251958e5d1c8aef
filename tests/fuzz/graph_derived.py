"""Node generators for tensors that derive from shapes, and for sizes that derive from data."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.fuzz.graph_builder import require
from tests.fuzz.graph_operands import add_node_with_axes, draw_operand, register_generator
from tests.fuzz.graph_shape_inputs import add_resize_to_sizes
from tests.fuzz.graph_sizes import (
    add_axis_size,
    add_scalar,
    add_unsqueeze,
    draw_bounded_size,
    draw_dynamic_axis,
    draw_size_value,
)


def _add_cast(g, x, dtype):
    return g("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), exact=True)


def _add_range(g, size):
    return g("Range", g.add_constant(0), add_scalar(g, size), g.add_constant(1))


def _combine_along_axis(g, x, vector, axis):
    """Return an elementwise function of `x` and of `vector`, which is broadcast along `axis`."""
    if trailing_rank := x.rank - 1 - axis:
        vector = add_unsqueeze(g, vector, list(range(1, trailing_rank + 1)))
    return g(g.choose("Add", "Mul", "Sub"), x, _add_cast(g, vector, x.dtype))


@register_generator(3, "fi", range(1, 6))
def add_position_range(g, x):
    """Add positions with an offset and a step, as integers or through float arithmetic."""
    size = add_axis_size(g, x, axis := draw_dynamic_axis(g, x))
    start, step = draw_bounded_size(g, x, 0, 40), g.choose(1, 1, 2, -1)
    bounds = [add_scalar(g, bound) for bound in (start, g("Add", start, g("Mul", size, [step])))]
    if x.dtype.kind != "f" or g.draw_bool(0.3):
        return _combine_along_axis(g, x, g("Range", *bounds, g.add_constant(step)), axis)
    if g.draw_bool():
        positions = _add_cast(g, g("Range", *bounds, g.add_constant(step)), "f4")
    else:
        positions = g("Range", *(_add_cast(g, bound, "f4") for bound in bounds), g.add_constant(step, "f4"), exact=True)
    if g.draw_bool():
        positions = g(g.choose("Sin", "Cos"), g("Mul", positions, g.add_constant(0.1, "f4")))
    else:
        positions = g("Div", g("Add", positions, g.add_constant(0.5, "f4")), _add_cast(g, g("Add", size, [1]), "f4"))
    require(x.dtype != np.float16)  # the cast's rounding error is not estimated
    return _combine_along_axis(g, x, positions, axis)


@register_generator(3, "f", range(2, 6))
def add_causal_mask(g, x):
    row_count, column_count = add_axis_size(g, x, -2), add_axis_size(g, x, -1)
    offset = g("Sub", column_count, row_count) if g.draw_bool() else g.add_constant([0], np.int64)
    if g.opset >= 14 and g.draw_bool():
        value = numpy_helper.from_array(np.float32([-50]))
        fill = g("ConstantOfShape", g("Concat", row_count, column_count, axis=0), value=value, exact=True)
        mask = g("Trilu", fill, add_scalar(g, g("Add", offset, [1])), exact=True)
        y = g("Add", x, _add_cast(g, mask, x.dtype))
    else:
        rows = add_unsqueeze(g, g("Add", _add_range(g, row_count), offset), [1])
        y = g("Where", g("Greater", _add_range(g, column_count), rows), g.add_constant(-50, x.dtype), x, exact=True)
    return g("Softmax", y, axis=-1) if g.draw_bool() else y


@register_generator(3, "fi", range(1, 6))
def add_sliced_table(g, x):
    """Add a prefix of a constant table, which in some graphs is too short for the longest run."""
    size = add_axis_size(g, x, axis := draw_dynamic_axis(g, x))
    row_count = max(1, max(shape[axis] for shape in x.shapes) + g.choose(-1, 0, 3, 1000))
    table = g.add_constant(g.draw_array((row_count,), x.dtype))
    rows = (
        g("Slice", table, [0], size, exact=True)
        if g.draw_bool()
        else g("Gather", table, _add_range(g, size), exact=True)
    )
    return _combine_along_axis(g, x, rows, axis)


@register_generator(2, "f", [3, 4])
def add_resized_table(g, x):
    table = g.add_constant(g.draw_array((1, 1, *(g.choose(2, 4, 7) for _ in range(x.rank - 2))), "f4"))
    resized = add_resize_to_sizes(g, table, [add_axis_size(g, x, axis) for axis in range(2, x.rank)])
    require(x.dtype == np.float32)
    return g("Add", x, resized)


@register_generator(3, "fi")
def add_size_operand(g, x):
    size = draw_size_value(g, x)
    size = _add_cast(g, add_scalar(g, size) if g.draw_bool() else size, x.dtype)
    if x.dtype.kind == "f" and g.draw_bool():
        return g("Div", x, g("Sqrt", g("Add", size, g.add_constant(1, x.dtype))))
    return g(g.choose("Add", "Mul", "Sub", "Max"), *[x, size][:: g.choose(1, -1)])


@register_generator(1)
def add_size_output(g, x):
    size = draw_size_value(g, x, 3)
    g.share_value(g("Concat", size, g("Shape", x), axis=0) if g.draw_bool() else _add_range(g, size))
    return x


@register_generator(3, ranks=range(1, 5))
def add_length_regulator(g, x):
    """Repeat or select the elements of an axis by fed durations, as a speech synthesiser does."""
    axis = draw_dynamic_axis(g, x)
    g.keep_runs(0 < shape[axis] < 130 for shape in x.shapes)
    durations = g.add_feed_arrays([np.float32(g.rng.uniform(-0.9, 2, shape[axis])) for shape in x.shapes])
    durations = g("Cast", g("Ceil", durations, exact=True), to=TensorProto.INT64)
    if g.draw_bool(0.3):
        frames = _add_range(g, g("ReduceMax", durations))
        return g("Gather", x, g("Mod", frames, add_axis_size(g, x, axis)), axis=axis, exact=True)
    frames = add_unsqueeze(g, _add_range(g, g("ReduceSum", durations)), [1])
    has_ended = g("Not", g("Less", frames, g("CumSum", durations, g.add_constant(0))))
    indices = add_node_with_axes(g, "ReduceSum", _add_cast(g, has_ended, "i8"), [1], 13, keepdims=0)
    return g("Gather", x, indices, axis=axis, exact=True)


@register_generator(3, ranks=range(1, 5))
def add_masked_selection(g, x):
    """Select by a mask, so that later nodes see a size that depends on data."""
    axis = draw_dynamic_axis(g, x)
    mask = draw_operand(g, [(shape[axis],) for shape in x.shapes], "?")
    if g.draw_bool():
        return g("Compress", x, mask, axis=axis, exact=True)
    return g("Gather", x, g("Reshape", g("NonZero", mask), [-1]), axis=axis, exact=True)
