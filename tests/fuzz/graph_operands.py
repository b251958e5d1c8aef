"""The registry of node generators, and their random shapes, axes and operands."""

import math

import numpy as np

from tests.fuzz.graph_builder import MAX_ELEMENTS, RUN_COUNT, require
from tests.fuzz.size_sequences import draw_size_sequence, limit_element_count

GENERATORS = []
_SMALL_SIZES = (1, 1, 2, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33)
_LARGE_SIZES = (32, 63, 64, 65, 100, 128, 130, 257, 1025)


def register_generator(weight=1, dtype_kinds="fiub", ranks=range(9)):
    """Register `function(g, x)`, which adds consumers of the value `x` to the builder `g`."""

    def register(function):
        GENERATORS.extend([(function, dtype_kinds, ranks)] * weight)
        return function

    return register


def draw_sizes(g, dynamic_probability=0.5):
    """Return the size of one axis for each run."""
    if g.draw_bool(dynamic_probability):
        max_size = g.choose(9, 17, 33, 65, *(129, 257, 257, 1025) * g.has_large_sizes)
        g.size_sequences.append(draw_size_sequence(g.rng, RUN_COUNT, max_size, g.size_sequences))
        return g.size_sequences[-1]
    return [g.choose(*_SMALL_SIZES, *_LARGE_SIZES * g.has_large_sizes)] * RUN_COUNT


def add_random_feed(g, is_image):
    rank = g.choose(3, 4, 4, 4, 4, 5) if is_image else g.choose(0, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 8)
    static_axis = 1 if is_image else g.choose(rank - 1, None)  # channels or features, which vary less often
    axes = [draw_sizes(g, 0.1 if axis == static_axis else 0.7) for axis in range(rank)]
    if rank and not g.size_sequences:
        axes[g.choose(0, rank - 1)] = draw_sizes(g, 1)
    max_elements = g.choose(*[30_000] * g.has_large_sizes, 600, 2500)
    shapes = limit_element_count(g.rng, axes, max_elements) or [()] * RUN_COUNT
    g.size_sequences = [list(sizes) for sizes in zip(*shapes, strict=True) if len(set(sizes)) > 1]
    x = g.add_feed(
        shapes, g.choose(*["f4"] * 10, "f2", "f2", *([] if is_image else ["f8", "i4", "i8", "u1", "i1", "?"]))
    )
    if x.dtype.kind == "f" and x.arrays[1].size and g.draw_bool(0.1):
        x.arrays[1].flat[g.draw_int(0, x.arrays[1].size - 1)] = g.choose(np.nan, np.inf, -np.inf)
    return x


def draw_operand(g, shapes, dtype):
    """Return an existing value, a new constant or a new feed that has `shapes[run]` in each run."""
    shapes = list(map(tuple, shapes))
    require(max(map(math.prod, shapes)) < 5 * MAX_ELEMENTS and len(shapes[0]) <= 8)
    matches = [x for x in (*g.feeds, *g.constants, *g.node_outputs) if x.shapes == shapes and x.dtype == dtype]
    if matches and g.draw_bool(0.6):
        return g.choose(*matches)
    if len(set(shapes)) == 1 and g.draw_bool(0.7):
        if dtype == np.float32 and len(shapes[0]) > 1 and g.opset >= 13 and g.draw_bool(0.3):
            return _add_quantized_constant(g, shapes[0])
        return g.add_constant(g.draw_array(shapes[0], dtype))
    return g.add_feed(shapes, dtype)


def _add_quantized_constant(g, shape):
    axis, dtype = g.draw_int(-len(shape), len(shape) - 1), g.choose("i1", "u1")
    scale_shape, attributes = g.choose((), (shape[axis],), (shape[axis],)), {}
    if g.opset >= 21 and g.draw_bool(0.3):
        attributes["block_size"] = g.choose(2, 4, 16)
        scale_shape = list(shape)
        scale_shape[axis] = -(-shape[axis] // attributes["block_size"])
    scale, zero_point = (
        g.add_constant(g.rng.uniform(0.05, 0.2, scale_shape), "f4"),
        g.choose(None, g.add_constant(g.draw_array(scale_shape, dtype))),
    )
    return g("DequantizeLinear", g.add_constant(g.draw_array(shape, dtype)), scale, zero_point, axis=axis, **attributes)


def draw_static_operand(g, shape, dtype):
    return draw_operand(g, [shape] * RUN_COUNT, dtype)


def draw_broadcast_operand(g, x, dtype=None, expand=True):
    """Return a value that broadcasts with `x`. With `expand`, the broadcast shape may be larger than that of `x`."""
    dtype = dtype or x.dtype
    if g.draw_bool(0.3):
        return draw_operand(g, x.shapes, dtype)
    if x.rank and g.draw_bool(0.3):
        return draw_operand(g, _draw_varying_broadcast_shapes(g, x, expand), dtype)
    is_axis_kept = g.choose([False] * x.rank, np.arange(x.rank) == g.draw_int(0, x.rank), g.rng.random(x.rank) < 0.6)
    start, leading_shape = g.choose(0, 0, g.draw_int(0, x.rank)), (g.choose(1, 2),) * (expand and g.draw_bool(0.1))
    expanded_size = 3 if expand and g.draw_bool(0.15) else 1
    broadcast_sizes = [expanded_size if all(shape[axis] == 1 for shape in x.shapes) else 1 for axis in range(x.rank)]
    shapes = [tuple(np.where(is_axis_kept, shape, broadcast_sizes).astype(int).tolist())[start:] for shape in x.shapes]
    return draw_operand(g, [leading_shape + shape if not start else shape for shape in shapes], dtype)


def _draw_varying_broadcast_shapes(g, x, expand):
    """Return shapes with axes that are full in some runs and 1 in others. With `expand`, `x` is broadcast too."""
    shapes, start = np.array(x.shapes), g.choose(0, 0, g.draw_int(0, x.rank - 1))
    for axis in {g.draw_int(start, x.rank - 1) for _ in range(2)}:
        is_changed = g.rng.random(RUN_COUNT) < 0.4
        is_changed[: g.draw_int(0, 3)] = g.draw_bool()
        shapes[is_changed, axis] = np.where(shapes[is_changed, axis] == 1, g.choose(2, 4, 5) if expand else 1, 1)
    return shapes[:, start:].tolist()


def draw_axis(g, x):
    require(x.rank)
    return g.draw_int(-x.rank, x.rank - 1)


def draw_static_axis(g, x):
    """Return an axis whose size is the same in every run."""
    axes = [axis for axis in range(-x.rank, x.rank) if len({shape[axis] for shape in x.shapes}) == 1]
    require(axes)
    return g.choose(*axes)


def draw_axes(g, x):
    require(x.rank)
    return [int(axis) - x.rank * g.draw_bool(0.3) for axis in g.rng.permutation(x.rank)[: g.draw_int(1, x.rank)]]


def add_node_with_axes(g, op, x, axes, since_opset, **attributes):
    """Add a node whose `axes` are an input from opset `since_opset`, and an attribute before it."""
    return g(op, x, axes, **attributes) if g.opset >= since_opset else g(op, x, axes=axes, **attributes)


def draw_attributes(g, **attributes):
    """Return a random subset of `attributes`, so that the others keep their defaults."""
    return {name: value for name, value in attributes.items() if g.draw_bool(0.6)}
