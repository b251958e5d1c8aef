"""Node generators for data movement and shape operators."""

import numpy as np

from tests.fuzz.graph_builder import require
from tests.fuzz.graph_operands import (
    add_node_with_axes,
    draw_attributes,
    draw_axes,
    draw_axis,
    draw_broadcast_operand,
    draw_operand,
    draw_sizes,
    draw_static_operand,
    register_generator,
)


@register_generator(4, ranks=range(2, 9))
def add_transpose(g, x):
    channels_last = [0, *range(2, x.rank), 1]
    perm = g.choose(channels_last, np.argsort(channels_last).tolist(), *[g.rng.permutation(x.rank).tolist()] * 2)
    return g("Transpose", x, perm=perm, exact=True)


@register_generator(4)
def add_view(g, x):
    leading_rank = g.draw_int(0, x.rank)
    match g.draw_int(0, 3):
        case 0:
            return g("Flatten", x, axis=leading_rank, exact=True)
        case 1:
            return add_node_with_axes(g, "Unsqueeze", x, [g.draw_int(-x.rank - 1, x.rank)], 13, exact=True)
        case 2:
            return add_node_with_axes(g, "Squeeze", x, [draw_axis(g, x)], 13, exact=True)
    return g("Reshape", x, [0] * leading_rank + g.choose([-1], [1, -1], [2, -1], [-1, 2], [-1, 4], [3, -1]), exact=True)


@register_generator(3, ranks=range(1, 9))
def add_shape_arithmetic(g, x):
    other = g.choose(x, x, x, g.choose(*g.feeds))
    shape, leading_rank = g("Shape", other), g.draw_int(1, max(1, other.rank))
    match g.draw_int(0, 4):
        case 0:
            return g("Expand", draw_broadcast_operand(g, other, expand=False), shape, exact=True)
        case 1:
            return g("Add", x, g("CastLike", g("ConstantOfShape", shape), x))
        case 2:
            count = g("Gather", shape, g.add_constant(-1))
            return g("Add", x, g("CastLike", g("Range", g.add_constant(0), count, g.add_constant(1)), x))
    parts = [
        add_node_with_axes(g, "Unsqueeze", g("Gather", shape, g.add_constant(k)), [0], 13) for k in range(leading_rank)
    ]
    return g("Reshape", x, g("Concat", *parts[:: g.choose(1, 1, -1)], [-1], axis=0), exact=True)


@register_generator(4, ranks=range(1, 9))
def add_slice(g, x):
    axes = draw_axes(g, x)[:2]
    steps = [g.choose(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    bounds = [(g.choose(0, 0, 1, 4, -3, -(2**63)), g.choose(-1, 2, 4, 8, 2**63 - 1))[:: np.sign(k)] for k in steps]
    starts, ends = map(list, zip(*bounds, strict=True))
    if g.draw_bool(0.15):
        starts = g.add_feed_arrays([np.array([g.draw_int(-2, 2) for _ in axes]) for _ in x.arrays])
    return g("Slice", x, starts, ends, axes, steps, exact=True)


@register_generator(4, ranks=range(1, 9))
def add_concat(g, x):
    axis = g.choose(draw_axis(g, x), 1 % x.rank) % x.rank
    parts = [x]
    for _ in range(g.choose(0, 1, 1, 1, 2, 3, 9)):
        shapes = [(*s[:axis], n, *s[axis + 1 :]) for s, n in zip(x.shapes, draw_sizes(g, 0.2), strict=True)]
        parts.insert(g.draw_int(0, len(parts)), draw_operand(g, g.choose(shapes, x.shapes), x.dtype))
    return g("Concat", *parts, axis=axis, exact=True)


@register_generator(2, ranks=range(1, 9))
def add_split(g, x):
    axis = g.choose(draw_axis(g, x), 1 % x.rank)
    lengths = np.diff(
        sorted([0, *(g.draw_int(0, x.get_static_size(axis)) for _ in range(g.draw_int(1, 2))), x.get_static_size(axis)])
    ).tolist()
    inputs, attributes = ([lengths], {}) if g.opset >= 13 else ([], {"split": lengths})
    return g.choose(*g("Split", x, *inputs, axis=axis, outputs=len(lengths), exact=True, **attributes))


@register_generator(2, ranks=range(1, 7))
def add_pad(g, x):
    mode = g.choose("constant", "constant", "edge", "reflect", "wrap" if g.opset >= 19 else "edge")
    g.keep_runs(array.size for array in x.arrays)
    max_pads = [min(3, x.get_min_size(axis) - 1) if mode in ("reflect", "wrap") else 3 for axis in range(x.rank)]
    pads = [g.draw_int(0, max_pad) * g.draw_bool() for max_pad in max_pads * 2]
    return g("Pad", x, pads, g.choose(None, draw_static_operand(g, (), x.dtype)), mode=mode, exact=True)


@register_generator(2, ranks=range(1, 7))
def add_tile_or_expand(g, x):
    if g.draw_bool():
        return g("Tile", x, [g.choose(1, 1, 2, 3) for _ in range(x.rank)], exact=True)
    return g("Expand", x, [g.choose(1, 1, 3) for _ in range(g.draw_int(1, x.rank + 1))], exact=True)


@register_generator(4, ranks=range(1, 7))
def add_gather_or_scatter(g, x):
    axis = draw_axis(g, x)
    g.keep_runs(array.size for array in x.arrays)
    dtype, shape = g.choose("i8", "i4"), g.choose((), (1,), (5,), (2, 3))

    def add_indices(shapes, axis=axis, dtype=dtype):
        pairs = zip(x.shapes, shapes, strict=True)
        return g.add_feed_arrays(
            [
                np.asarray(g.rng.integers(-data_shape[axis], data_shape[axis], shape), dtype)
                for data_shape, shape in pairs
            ]
        )

    match g.draw_int(0, 5):
        case 0:
            return g("GatherElements", x, add_indices(x.shapes), axis=axis, exact=True)
        case 1:
            return g("GatherND", x, add_indices([(*shape, 1)] * len(x.shapes), 0, "i8"), exact=True)
        case 2:
            require(x.dtype.kind != "b" and all(np.isfinite(array).all() for array in x.arrays))
            updates, reduction = draw_operand(g, x.shapes, x.dtype), g.choose("add", "max", "min")
            return g("ScatterElements", x, add_indices(x.shapes), updates, axis=axis, reduction=reduction)
        case 3:
            updates = draw_operand(g, [(1, *data_shape[1:]) for data_shape in x.shapes], x.dtype)
            return g("ScatterND", x, add_indices([(1, 1)] * len(x.shapes), 0, "i8"), updates, exact=True)
    constant_indices = g.add_constant(g.rng.integers(-x.get_min_size(axis), x.get_min_size(axis), shape), dtype)
    return g("Gather", x, g.choose(constant_indices, add_indices([shape] * len(x.shapes))), axis=axis, exact=True)


@register_generator(2, ranks=range(2, 6))
def add_trilu_or_block_rearrangement(g, x):
    if x.rank != 4 or g.draw_bool(0.3):
        return g("Trilu", x, g.add_constant(g.draw_int(-2, 2)), upper=g.draw_int(0, 1), exact=True)
    g.keep_runs(array.size for array in x.arrays)  # ONNX Runtime does not check an empty tensor's sizes
    if g.draw_bool():
        return g("SpaceToDepth", x, blocksize=2, exact=True)
    return g("DepthToSpace", x, blocksize=2, exact=True, **draw_attributes(g, mode="CRD"))


@register_generator(1, ranks=range(1, 5))
def add_data_dependent_shape(g, x):
    if g.draw_bool(0.3):
        return g("NonZero", x)
    axis = draw_axis(g, x)
    return g("Compress", x, draw_operand(g, [(shape[axis],) for shape in x.shapes], "?"), axis=axis, exact=True)
