"""Node generators for the patterns that compiler passes and fused kernels match."""

import functools

import numpy as np
from onnx import numpy_helper

from tests.fuzz.graph_arithmetic import add_batch_norm, add_unary
from tests.fuzz.graph_builder import require
from tests.fuzz.graph_operands import (
    add_node_with_axes,
    draw_axes,
    draw_broadcast_operand,
    draw_operand,
    draw_sizes,
    draw_static_axis,
    draw_static_operand,
    register_generator,
)

PATTERNS = []


def register_pattern(weight, dtype_kinds="fiub", ranks=range(9)):
    """Register `function(g, x)` as a node generator, and its near miss as another."""

    def register(function):
        PATTERNS.append((function, dtype_kinds, ranks))
        register_generator((weight + 1) // 2, dtype_kinds, ranks)(functools.partial(add_near_miss, function))
        return register_generator(weight, dtype_kinds, ranks)(function)

    return register


def add_near_miss(pattern, g, x):
    """Add a pattern with a shared intermediate, or with constants and attributes that are mutated or become inputs."""
    start, rate = len(g.node_outputs), g.choose(0.0, 0.2, 0.4)
    with g.mutate_nodes(rate):
        y = pattern(g, x)
    if (intermediates := g.node_outputs[start:-1]) and (not rate or g.draw_bool(0.3)):
        g.share_value(g.choose(*intermediates))
    return y


def _add_weights(g, shape, fan_in, dtype):
    return g.add_constant(g.draw_array(shape, "f4") / np.sqrt(max(1, fan_in)), dtype)


def _add_conv_layer(g, x, filter_count, size=1, group=1, **attributes):
    shape = (filter_count, x.get_static_size(1) // group, size, size)
    weights, bias = (
        _add_weights(g, shape, np.prod(shape[1:]), x.dtype),
        g.choose(None, draw_static_operand(g, (filter_count,), x.dtype)),
    )
    return g("Conv", x, weights, bias, group=group, pads=[g.choose(size // 2, size // 2, size - 1)] * 4, **attributes)


def _add_activation(g, x):
    return g.choose(add_unary, add_unary, add_decomposed_gelu, lambda g, x: x)(g, x)


@register_pattern(5, "f", [4])
def add_conv_sequence(g, x):
    """Add convolutions that have fused or specialised kernels, with enough channels to select them."""
    g.keep_runs(0 < array.size < 3000 for array in x.arrays)
    expanded = _add_activation(g, _add_conv_layer(g, x, channels := g.choose(16, 17, 24, 40)))
    if g.draw_bool():
        y = _add_conv_layer(g, expanded, channels, g.choose(3, 3, 5, 7), channels, strides=[g.choose(1, 1, 2)] * 2)
    else:
        y = _add_conv_layer(g, expanded, g.choose(channels, channels, 16, 35), 3)
    y = _add_activation(g, y)
    return (
        g("Add", y, expanded)
        if y.shapes == expanded.shapes and g.draw_bool()
        else _add_conv_layer(g, y, g.choose(3, 8, 16))
    )


@register_pattern(3, "f", [4])
def add_squeeze_excitation(g, x):
    g.keep_runs(array.size for array in x.arrays)
    axes = g.choose([2, 3], [-1, -2], [3])
    means = g("GlobalAveragePool", x) if g.draw_bool() else add_node_with_axes(g, "ReduceMean", x, axes, 18)
    gate = _add_conv_layer(
        g,
        _add_activation(g, _add_conv_layer(g, means, g.choose(1, 4, 6, 70))),
        g.choose(x.get_static_size(1), x.get_static_size(1), x.get_static_size(1), 1),
    )
    return g(g.choose("Mul", "Mul", "Add"), *[x, g(g.choose("Sigmoid", "HardSigmoid"), gate)][:: g.choose(1, -1)])


@register_pattern(3, "f", [4])
def add_dense_between_convolutions(g, x):
    g.keep_runs(0 < array.size < 5000 for array in x.arrays)
    x = _add_conv_layer(g, x, channels := g.choose(3, 4, 8, 10))
    y = g("MatMul", g("Transpose", x, perm=[0, 2, 3, 1]), _add_weights(g, (channels, channels), channels, x.dtype))
    y = g(
        "Transpose", g("Add", y, draw_broadcast_operand(g, y, expand=False)) if g.draw_bool() else y, perm=[0, 3, 1, 2]
    )
    for _ in range(g.draw_int(0, 2)):
        y = g(g.choose("Add", "Mul", "Sub"), *[y, g.choose(x, draw_broadcast_operand(g, y))][:: g.choose(1, -1)])
    return _add_conv_layer(g, y, 4, g.choose(1, 3)) if g.draw_bool() else y


@register_pattern(2, "f", range(3, 5))
def add_flattened_dense(g, x):
    fan_in, column_count = x.get_static_size(-1), g.choose(1, 4, 7, 40)
    bias = g.choose(None, draw_static_operand(g, g.choose((column_count,), (1, column_count), ()), x.dtype))
    y = g("Gemm", g("Reshape", x, [-1, fan_in]), _add_weights(g, (fan_in, column_count), fan_in, x.dtype), bias)
    leading = g("Slice", g("Shape", x), [0], [g.choose(-1, -1, 1)])
    if g.draw_bool(0.3):  # a 0 copies a size of the Gemm's output, and is only available at run time
        leading = g.add_feed_arrays([np.array(g.choose([-1, 0], [0, 1], [1, -1])) for _ in x.arrays])
    return _add_activation(
        g, g("Reshape", y, g("Concat", leading, *g.choose([[column_count]], [[-1], [column_count]]), axis=0))
    )


@register_pattern(1)
def add_tied_embedding(g, x):
    require(all(array.size < 300 for array in x.arrays) and x.rank < 7)
    table = g.add_constant(g.draw_array((row_count := g.choose(9, 300), g.choose(4, 5, 32)), "f4"))
    ids = g.add_feed_arrays([np.asarray(g.rng.integers(-row_count, row_count, shape)) for shape in x.shapes])
    return g("MatMul", g("Tanh", g("Gather", table, ids)), g("Transpose", table, exact=True))


@register_pattern(2, "f")
def add_decomposed_gelu(g, x):
    g.keep_runs(np.isfinite(array).all() for array in x.arrays)

    def add_scalar(value):
        return g.add_constant(value * g.choose(*[1] * 9, 1.01), x.dtype)  # a near miss is a different function

    if g.draw_bool():
        curve = g("Erf", g("Div", x, add_scalar(2**0.5)))
    else:
        cube = g("Pow", x, g.add_constant(3, x.dtype)) if g.draw_bool() else g("Mul", g("Mul", x, x), x)
        curve = g("Tanh", g("Mul", g("Add", x, g("Mul", cube, add_scalar(0.044715))), add_scalar((2 / np.pi) ** 0.5)))
    factors = [x, g("Add", curve, add_scalar(1)), add_scalar(0.5)]
    first, second, third = (factors[k] for k in g.rng.permutation(3))
    return g("Mul", g("Mul", first, second), third)


@register_pattern(3, "f", range(1, 6))
def add_decomposed_normalization(g, x):
    g.keep_runs(array.size for array in x.arrays)
    axes = g.choose([-1], [-1], [1 % x.rank], draw_axes(g, x))
    if g.draw_bool(0.7):
        x = g("Sub", x, add_node_with_axes(g, "ReduceMean", x, g.choose(axes, axes, axes, [0]), 18))
    squares = (
        g("Mul", x, x) if g.draw_bool() else g("Pow", x, g.add_constant(g.choose(2, [2]), g.choose(x.dtype, "f4")))
    )
    epsilon = g.add_constant(g.choose(0.01, [0.1]), x.dtype)
    deviation = g("Sqrt", g("Add", add_node_with_axes(g, "ReduceMean", squares, axes, 18), epsilon))
    y = g("Div", x, deviation) if g.draw_bool() else g("Mul", g("Reciprocal", deviation), x)
    for op in g.choose((), ("Mul",), ("Mul", "Add"), ("Mul", "Add"), ("Add",)):
        y = g(op, *[y, draw_broadcast_operand(g, y)][:: g.choose(1, -1)])
    return y


@register_pattern(4, "f", range(2, 6))
def add_decomposed_attention(g, x):
    key_counts = draw_sizes(g) if g.draw_bool() else [shape[-2] for shape in x.shapes]
    start = g.choose(0, 0, 0, 1)
    shapes = [(*shape[start:-2], count, shape[-1]) for shape, count in zip(x.shapes, key_counts, strict=True)]
    q, k, v = x, draw_operand(g, shapes, x.dtype), draw_operand(g, shapes, x.dtype)
    if not start and g.draw_bool(0.3):
        width = x.get_static_size(-1)
        q, k, v = (
            g("MatMul", x, g.add_constant(g.draw_array((width, width), "f4") / width**0.5, x.dtype)) for _ in "qkv"
        )
        q, k, v = (g("Add", y, draw_static_operand(g, (width,), x.dtype)) if g.draw_bool(0.8) else y for y in (q, k, v))
    if has_heads := x.rank == 3 and not start and g.draw_bool(0.7):
        head_count = g.choose(*(n for n in (1, 2, 3, 4) if x.get_static_size(-1) % n == 0))
        shape = [0, 0, head_count, x.get_static_size(-1) // head_count]
        q, k, v = (g("Transpose", g("Reshape", y, shape), perm=[0, 2, 1, 3]) for y in (q, k, v))
    k = g("Transpose", k, perm=[*range(k.rank - 2), k.rank - 1, k.rank - 2])
    q, k, v = (
        g(g.choose("Mul", "Div"), y, g.add_constant(g.choose(0.5, [2], -1.5), x.dtype)) if g.draw_bool(0.3) else y
        for y in (q, k, v)
    )
    scores = g("Mul", g("MatMul", q, k), g.add_constant(0.25, x.dtype)) if g.draw_bool() else g("MatMul", q, k)
    for _ in range(g.draw_int(0, 2)):
        if g.draw_bool():
            scores = g(g.choose("Add", "Add", "Mul"), scores, draw_broadcast_operand(g, scores))
        else:
            scores = g(
                "Where",
                draw_broadcast_operand(g, scores, "?"),
                scores,
                g.add_constant(g.choose(-np.inf, -50), x.dtype),
                exact=True,
            )
    weights = g("Softmax", scores, axis=g.choose(-1, -1, -1, scores.rank - 1, -2))
    if g.draw_bool(0.3):
        weights = g("Where", g("IsNaN", weights), g.add_constant(g.choose(0, [0]), x.dtype), weights)
    y = g("MatMul", weights, v)
    return (
        g("Transpose", y, perm=[0, 2, 1, 3] if has_heads else g.rng.permutation(y.rank).tolist())
        if g.draw_bool()
        else y
    )


@register_pattern(2, "f", [4])
def add_padded_conv(g, x):
    g.keep_runs(0 < array.size < 5000 for array in x.arrays)
    before, after = ([g.choose(0, 0, 0, 0, 0, 1), 0, g.choose(0, 1, 2, -1), g.draw_int(0, 2)] for _ in "ab")
    value = g.choose(None, None, g.add_constant(0, x.dtype), g.add_constant(1, x.dtype))
    y = g("Pad", x, before + after, value, mode=g.choose("constant", "constant", "edge"))
    g.keep_runs(array.size for array in y.arrays)
    return _add_conv_layer(g, y, 4, g.choose(1, 3), strides=[g.choose(1, 2)] * 2)


@register_pattern(1, "fi")
def add_full_like(g, x):
    value = numpy_helper.from_array(np.array([g.draw_int(0, 2)], x.dtype))
    fill = g("ConstantOfShape", g("Shape", x), value=value, exact=True)
    return g(g.choose("Add", "Mul", "Max"), g.choose(x, x, draw_broadcast_operand(g, x)), fill)


@register_pattern(3, "f", range(1, 6))
def add_gated_linear_unit(g, x):
    axis = draw_static_axis(g, x)
    require(half := x.get_static_size(axis) // 2)
    first = g("Slice", x, [0], [half], [axis], exact=True)
    bounds = g.choose((-half, 2**62, 1), (-1, -half - 1, -1), (1, 2 * half, 2))
    second = g("Slice", x, [bounds[0]], [bounds[1]], [axis], [bounds[2]], exact=True)
    return g(g.choose("Mul", "Sub"), first, g(g.choose("Sigmoid", "Neg"), second))


@register_pattern(2, "f")
def add_exported_atan2(g, x):
    """Zero operands are excluded: there the result intentionally differs from the references (see test_atan2.py)."""
    y = draw_broadcast_operand(g, x)
    for operand in (x, y):
        g.keep_runs(np.isfinite(array).all() and array.all() for array in operand.arrays)
    zero, pi = g.add_constant(0, x.dtype), g.add_constant(np.pi, x.dtype)
    angle = g("Atan", g("Div", y, x))
    corrected = g("Where", g("Greater", y, zero), g("Add", angle, pi), g("Sub", angle, pi))
    angle = g("Where", g("Less", x, zero), corrected, angle)
    return g("Where", g("IsNaN", angle), zero, angle) if g.draw_bool() else angle


@register_pattern(1, "f", [4])
def add_conv_batch_norm(g, x):
    g.keep_runs(0 < array.size < 5000 for array in x.arrays)
    return add_batch_norm(g, _add_conv_layer(g, x, g.choose(3, 8), g.choose(1, 3)))


@register_pattern(1, "f", [4])
def add_concat_conv(g, x):
    g.keep_runs(0 < array.size < 3000 for array in x.arrays)
    parts = [_add_conv_layer(g, x, g.choose(4, 4, 8, 5)) for _ in range(g.draw_int(2, 3))]
    return _add_conv_layer(g, g("Concat", *parts, axis=1, exact=True), 8)


@register_pattern(1, "f", range(3, 5))
def add_transposed_layer_norm(g, x):
    require(g.opset >= 17)
    g.keep_runs(array.size for array in x.arrays)
    permutation = g.rng.permutation(x.rank)
    y = g("Transpose", x, perm=permutation.tolist(), exact=True)
    scale, bias = (draw_static_operand(g, (y.get_static_size(-1),), x.dtype) for _ in range(2))
    y = g("LayerNormalization", y, scale, bias, axis=-1, epsilon=0.01)
    return g("Transpose", y, perm=np.argsort(permutation).tolist(), exact=True)


@register_pattern(1, ranks=range(1, 6))
def add_split_concat(g, x):
    axis = draw_static_axis(g, x)
    require(g.opset >= 13 and x.get_static_size(axis) > 1)
    parts = g("Split", x, [1, x.get_static_size(axis) - 1], axis=axis, outputs=2, exact=True)
    return g("Concat", *parts[:: g.choose(1, 1, -1)], axis=axis, exact=True)


@register_pattern(1, ranks=range(2, 6))
def add_reshape_to_input_size(g, x):
    size = add_node_with_axes(g, "Unsqueeze", g("Gather", g("Shape", x), g.add_constant(0)), [0], 13)
    return g("Reshape", x, g("Concat", size, [-1], axis=0), exact=True)
