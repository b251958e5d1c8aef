"""Node generators for operators whose static inputs come from shape arithmetic."""

import numpy as np
from onnx import numpy_helper

from tests.fuzz.graph_builder import require
from tests.fuzz.graph_operands import draw_attributes, register_generator
from tests.fuzz.graph_sizes import (
    add_axis_size,
    add_extremum,
    add_unsqueeze,
    add_vector,
    draw_bounded_size,
    draw_dynamic_axis,
    draw_size_value,
    transform_size,
)


@register_generator(4, ranks=range(1, 6))
def add_computed_reshape(g, x):
    """Merge two axes, swap their sizes, or pad an axis to a multiple of a window and split it."""
    axis = draw_dynamic_axis(g, x)
    sizes = [add_axis_size(g, x, index) for index in range(x.rank)]
    if axis and g.draw_bool(0.6):
        a, b = sizes[axis - 1 : axis + 1]
        sizes[axis - 1 : axis + 1] = [g("Mul", a, b)] if g.draw_bool() else [b, a]
    else:
        window = g.choose(2, 3, 4, 7)
        padding = g("Mod", g("Sub", [window], g("Mod", sizes[axis], [window])), [window])
        x = g("Pad", x, add_vector(g, 2 * x.rank, 0, {x.rank + axis: padding}), exact=True)
        sizes[axis : axis + 1] = g("Div", g("Add", sizes[axis], padding), [window]), [window]
    attributes = draw_attributes(g, allowzero=1) if g.opset >= 14 else {}
    if not attributes and g.draw_bool(0.4):
        sizes[g.draw_int(0, len(sizes) - 1)] = [-1]
    return g("Reshape", x, g("Concat", *sizes, axis=0), exact=True, **attributes)


@register_generator(2, ranks=range(5))
def add_computed_expand(g, x):
    axis = g.draw_int(0, x.rank)
    y = add_unsqueeze(g, x, [axis])
    shape = add_vector(g, y.rank, default := g.choose(1, -1), {axis: draw_bounded_size(g, x, g.draw_int(0, 1), 5)})
    if default == -1:  # PyTorch's export of `expand`
        one = numpy_helper.from_array(np.int64([1]))
        ones = g("ConstantOfShape", g("Shape", shape), value=one)
        shape = g("Where", g("Equal", shape, g("Mul", ones, g.add_constant(-1))), ones, shape)
    return g("Expand", y, shape, exact=True)


@register_generator(4, ranks=range(1, 7))
def add_computed_slice(g, x):
    """The bounds are negative or past the end in some runs, and so are clamped only there."""

    def draw_bound():
        size = draw_size_value(g, x)
        return g("Sub", g.choose([0], [0], [3]), size) if g.draw_bool(0.3) else size

    start, end = g.choose((None, [2**63 - 1]), ([0], None), ([1], None), (None, None))
    start, end, step = start or draw_bound(), end or draw_bound(), g.choose(1, 1, 1, 2, -1)
    start, end = (start, end) if step > 0 else (end, start)
    steps = draw_bounded_size(g, x, 1, 3) if step == 2 and g.draw_bool() else [step]
    y = g("Slice", x, start, end, [draw_dynamic_axis(g, x)], steps, exact=True)
    require(sum(array.size > 0 for array in y.arrays) >= 4)
    return y


@register_generator(2, ranks=range(1, 6))
def add_computed_pad(g, x):
    mode = g.choose("constant", "constant", "edge", "reflect")
    g.keep_runs(array.size for array in x.arrays)
    pads = {draw_dynamic_axis(g, x) + x.rank * g.draw_bool(): draw_bounded_size(g, x, 0, 4) for _ in range(2)}
    for index, pad in pads.items():
        if mode == "reflect":
            pads[index] = add_extremum(g, "Min", pad, g("Sub", add_axis_size(g, x, index % x.rank), [1]))
    return g("Pad", x, add_vector(g, 2 * x.rank, 0, pads), mode=mode, exact=True)


@register_generator(2, ranks=range(1, 6))
def add_computed_tile(g, x):
    repeats = {g.draw_int(0, x.rank - 1): draw_bounded_size(g, x, g.choose(0, 1, 1), 3)}
    return g("Tile", x, add_vector(g, x.rank, 1, repeats), exact=True)


def add_resize_to_sizes(g, x, sizes):
    """Resize the axes of `x` after the first two to the size values `sizes`."""
    attributes = draw_attributes(
        g, mode=g.choose("linear", "cubic"), coordinate_transformation_mode=g.choose("asymmetric", "align_corners")
    )
    shape = g("Concat", g("Slice", g("Shape", x), [0], [2]), *sizes, axis=0)
    g.keep_runs(0 < array.prod() < 1500 for array in shape.arrays)  # onnx.reference is slow
    empty = g.add_constant([], "f4") if g.opset < 13 else None
    return g("Resize", x, empty, empty, shape, **attributes)


@register_generator(3, "f", [3, 4])
def add_computed_resize(g, x):
    g.keep_runs(0 < array.size < 1500 and np.isfinite(array).all() for array in x.arrays)
    sizes = [transform_size(g, x, add_axis_size(g, x, axis)) for axis in range(2, x.rank)]
    return add_resize_to_sizes(g, x, [add_extremum(g, "Max", size, [1]) for size in sizes])


@register_generator(2, ranks=range(1, 7))
def add_computed_constant_of_shape(g, x):
    axis = draw_dynamic_axis(g, x)
    sizes = [draw_bounded_size(g, x, 0, 9) if k == axis else add_axis_size(g, x, k) for k in range(x.rank)]
    value = numpy_helper.from_array(np.array([g.draw_int(0, 2)], x.dtype))
    fill = g("ConstantOfShape", g("Concat", *sizes, axis=0), value=value, exact=True)
    return g("Concat", *[x, fill][:: g.choose(1, -1)], axis=axis, exact=True)


@register_generator(2, ranks=range(1, 7))
def add_computed_split(g, x):
    require(g.opset >= 13)
    size = add_axis_size(g, x, axis := draw_dynamic_axis(g, x))
    if g.opset >= 18 and g.draw_bool(0.3):
        g.keep_runs(shape[axis] > 1 for shape in x.shapes)
        return g.choose(*g("Split", x, axis=axis, num_outputs=2, outputs=2, exact=True))
    first = add_extremum(g, "Min", transform_size(g, x, size), g("Div", g("Add", size, [1]), [2]))
    parts = g("Split", x, g("Concat", first, g("Sub", size, first), axis=0), axis=axis, outputs=2, exact=True)
    return g("Concat", *parts[::-1], axis=axis, exact=True) if g.draw_bool() else g.choose(*parts)


@register_generator(2, "fi", range(1, 6))
def add_computed_top_k(g, x):
    g.keep_runs(array.size and not np.isnan(array).any() for array in x.arrays)
    size = add_axis_size(g, x, axis := draw_dynamic_axis(g, x))
    k = add_extremum(g, "Min", size, g.choose([3], [8], draw_size_value(g, x)))
    return g.choose(*g("TopK", x, k, axis=axis, largest=g.draw_int(0, 1), outputs=2, exact=True))
