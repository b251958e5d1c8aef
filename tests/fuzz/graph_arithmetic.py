"""Node generators for arithmetic operators."""

import numpy as np
from onnx import helper

from tests.fuzz.graph_builder import RUN_COUNT, compute_max_abs, require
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

_INEXACT_UNARY_OPS = (
    "Sigmoid Tanh Erf Exp Log Sqrt Reciprocal Sin Cos Atan Softplus Softsign HardSigmoid HardSwish Elu Selu Celu "
    "LeakyRelu Gelu Mish Asinh Cosh"
)
_REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSumExp"


@register_generator(6, "fi")
def add_unary(g, x):
    if g.draw_bool(0.4) or x.dtype.kind != "f":
        return g(g.choose("Relu", "Relu", "Neg", "Abs", "Sign", "Floor", "Ceil", "Round", "Identity"), x, exact=True)
    g.keep_runs(not np.isneginf(array).any() for array in x.arrays)  # x·f(x) is NaN in the references, and 0 here
    return g(g.choose(*_INEXACT_UNARY_OPS.split()), x)


@register_generator(10, "fiu")
def add_binary(g, x):
    op = g.choose("Add", "Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min", "Pow", "PRelu", "Mod", "Sum", "Mean")
    if op == "Pow":
        return g(op, x, g.add_constant(g.choose(0, 1, 2, 3, *[0.5, -1] * (x.dtype.kind == "f")), x.dtype))
    others = [draw_broadcast_operand(g, x) for _ in range(g.draw_int(0, 7) if op in ("Sum", "Mean", "Max") else 1)]
    operands = [x, *others][:: g.choose(1, -1)]
    if op in ("Div", "Mod"):
        g.keep_runs(array.all() for array in operands[1].arrays)
    return g(op, *operands, **({"fmod": int(x.dtype.kind == "f" or g.draw_bool())} if op == "Mod" else {}))


@register_generator(2, "fiu")
def add_select(g, x):
    if g.draw_bool(0.3):
        return g(
            "Clip",
            x,
            *(g.choose(None, g.add_constant(k, x.dtype), draw_static_operand(g, (), x.dtype)) for k in (0, 2)),
            exact=True,
        )
    condition = g(g.choose("Less", "Greater", "Equal", "LessOrEqual"), x, draw_broadcast_operand(g, x))
    if g.draw_bool(0.3):
        condition = g(g.choose("And", "Or", "Xor"), g("Not", condition), draw_broadcast_operand(g, condition))
    return g("Where", condition, *[x, draw_broadcast_operand(g, x)][:: g.choose(1, -1)], exact=True)


@register_generator(3)
def add_cast(g, x):
    dtype = np.dtype(g.choose("f4", "f4", "f4", "f2", "f8", "i4", "i8", "?", "i1", "u1"))
    if x.dtype.kind == "f" and dtype.kind in "iu":  # undefined out of range
        g.keep_runs(((a >= -127 * (dtype.kind == "i")) & (a < 127)).all() for a in x.arrays)
    if dtype.kind == "b":
        g.keep_runs(not (abs(a) < 9 * error).any() for a, error in zip(x.arrays, x.errors, strict=True))
    if g.draw_bool(0.3):
        return g(
            "CastLike",
            x,
            g.choose(*g.feeds, *g.node_outputs) if x.dtype.kind != "f" else draw_static_operand(g, (3,), dtype),
        )
    return g("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def _draw_window(g, x, dilated=True):
    count = x.rank - 2
    kernel = [g.choose(1, 1, 2, 3, 3, 5) for _ in range(count)]
    attributes = draw_attributes(g, strides=[g.choose(1, 1, 2, 3) for _ in range(count)])
    if g.draw_bool(0.3):
        # Beyond this ONNX Runtime's pooling pads by a negative amount, where ONNX's shape inference has none.
        require(min(np.subtract(kernel, attributes.get("strides", 1))) >= -1)
        return kernel, {**attributes, "auto_pad": g.choose("SAME_UPPER", "SAME_LOWER", "VALID")}
    if dilated and g.draw_bool(0.3):
        attributes["dilations"] = [g.choose(1, 2) for _ in range(count)]
    attributes["pads"] = pads = [g.draw_int(0, size - 1) for size in kernel * 2]
    window_extent = (np.array(kernel) - 1) * attributes.get("dilations", 1) + 1
    g.keep_runs((np.add(pads[:count], pads[count:]) + shape[2:] >= window_extent).all() for shape in x.shapes)
    return kernel, attributes


def _drop_runs_with_nan(g, x):
    g.keep_runs(not np.isnan(array).any() for array in x.arrays)


def _drop_runs_without_a_window(g, x, kernel, attributes):
    g.keep_runs(all(shape[1:]) for shape in x.shapes)
    if attributes.get("auto_pad") == "VALID":
        g.keep_runs(np.greater_equal(shape[2:], kernel).all() for shape in x.shapes)


@register_generator(9, "f", range(3, 6))
def add_conv(g, x):
    channels, (kernel, attributes) = x.get_static_size(1), _draw_window(g, x)
    _drop_runs_without_a_window(g, x, kernel, attributes)
    group = g.choose(1, 1, channels, g.choose(*(k for k in range(1, channels + 1) if channels % k == 0)))
    filters_per_group = g.choose(channels // group, 1, 2, 3, 4, 5, 8, 33)
    bias = g.choose(None, draw_static_operand(g, (group * filters_per_group,), x.dtype))
    if g.draw_bool(0.8):
        y = g(
            "Conv",
            x,
            draw_static_operand(g, (group * filters_per_group, channels // group, *kernel), x.dtype),
            bias,
            group=group,
            **attributes,
        )
    else:
        g.keep_runs(array.size < 1000 for array in x.arrays)  # onnx.reference is slow
        # ONNX Runtime leaves such an output shorter than the specification's input × stride.
        require("auto_pad" not in attributes or min(np.subtract(kernel, attributes.get("strides", 1))) >= 0)
        attributes |= draw_attributes(
            g, output_padding=[g.draw_int(0, k - 1) for k in attributes.get("strides", [1] * len(kernel))]
        )
        # Both runtimes reject an empty output, but ONNX Runtime has no float64 kernel to report it.
        pads = np.reshape(attributes.get("pads", [0, 0] * len(kernel)), (2, -1)).sum(0)
        require(
            x.dtype != np.float64 or all(x.get_min_size(2 + k) + size > pads[k] + 1 for k, size in enumerate(kernel))
        )
        y = g(
            "ConvTranspose",
            x,
            draw_static_operand(g, (channels, filters_per_group, *kernel), x.dtype),
            bias,
            group=group,
            **attributes,
        )
    return g.choose(add_batch_norm, add_binary, add_unary, lambda g, y: y)(g, y)


@register_generator(1, "f", range(2, 6))
def add_batch_norm(g, x):
    variance = g.add_constant(g.rng.uniform(0.5, 2, x.get_static_size(1)), x.dtype)
    statistics = [draw_static_operand(g, (x.get_static_size(1),), x.dtype) for _ in range(3)]
    require(g.opset >= 14)  # before that, onnx.reference runs in training mode
    return g("BatchNormalization", x, *statistics, variance, **draw_attributes(g, epsilon=0.01))


@register_generator(8, "f", range(3, 6))
def add_pool(g, x):
    op = g.choose("MaxPool", "AveragePool", "LpPool", "GlobalAveragePool", "GlobalMaxPool")
    kernel, attributes = _draw_window(g, x, op == "MaxPool" or g.opset >= 19)
    _drop_runs_without_a_window(g, x, kernel, attributes)
    require(op != "LpPool" or x.dtype != np.float64)  # unsupported
    g.keep_runs(array.size < 3000 for array in x.arrays)  # onnx.reference is slow
    if "Max" in op:
        _drop_runs_with_nan(g, x)  # ONNX Runtime may skip it
    if op.startswith("Global"):
        return g(op, x)
    attributes |= draw_attributes(g, ceil_mode=1) | (
        draw_attributes(g, count_include_pad=1) if op == "AveragePool" else {}
    )
    # onnx.reference, which alone has float64, counts what ceil_mode adds as padding.
    require(x.dtype != np.float64 or not {"ceil_mode", "count_include_pad"} <= set(attributes))
    if op == "MaxPool" and g.draw_bool(0.2):
        return g(op, x, kernel_shape=kernel, outputs=2, **attributes)[1]
    return g(op, x, kernel_shape=kernel, **attributes)


@register_generator(6, "fi", range(1, 6))
def add_matmul(g, x):
    column_counts = draw_sizes(g, 0.2)
    if x.rank == 2 and x.dtype.kind == "f" and g.draw_bool():
        a, b = g.draw_int(0, 1), g.draw_int(0, 1)
        shapes = [(shape[1 - a], n)[:: 1 - 2 * b] for shape, n in zip(x.shapes, column_counts, strict=True)]
        bias = g.choose(
            None, draw_static_operand(g, (), x.dtype), draw_operand(g, [(n,) for n in column_counts], x.dtype)
        )
        return g(
            "Gemm",
            x,
            draw_operand(g, shapes, x.dtype),
            bias,
            transA=a,
            transB=b,
            **draw_attributes(g, alpha=0.5, beta=2.0),
        )
    start, is_vector, is_left_operand = g.draw_int(0, x.rank), g.draw_bool(0.1), x.rank > 1 and g.draw_bool(0.2)
    pairs = zip(x.shapes, column_counts, strict=True)
    shapes = [
        (s[-1 - is_left_operand],) if is_vector else (*s[start:-2], *((n, s[-2]) if is_left_operand else (s[-1], n)))
        for s, n in pairs
    ]
    y = g("MatMul", *[x, draw_operand(g, shapes, x.dtype)][:: -1 if is_left_operand else 1])
    return g.choose(add_binary, add_binary, add_unary, add_select, add_cast, lambda g, y: y)(g, y)


@register_generator(1, "f", range(2, 5))
def add_einsum(g, x):
    labels = "abcd"[: x.rank]
    shared_axes = g.rng.permutation(x.rank)[: g.draw_int(1, x.rank)]
    other = draw_operand(g, [(*(shape[k] for k in shared_axes), 3) for shape in x.shapes], x.dtype)
    output_labels = "".join(g.rng.permutation([*labels, "z"])[: g.draw_int(0, x.rank + 1)])
    g.keep_runs(array.size for array in x.arrays)
    return g("Einsum", x, other, equation=f"{labels},{''.join(labels[k] for k in shared_axes)}z->{output_labels}")


@register_generator(4, "fi", range(1, 9))
def add_reduction(g, x):
    op, keepdims = "Reduce" + g.choose(*_REDUCTIONS.split()[: 9 if x.dtype.kind == "f" else 4]), g.draw_int(0, 1)
    g.keep_runs(array.size or op not in ("ReduceMean", "ReduceMax", "ReduceMin") for array in x.arrays)
    # Whether a long product overflows depends on the order of evaluation.
    g.keep_runs(op != "ReduceProd" or array.size < 200 for array in x.arrays)
    require(x.dtype != np.int64 or max(map(compute_max_abs, x.arrays)) < 2**40)  # the references sum in float64
    if g.draw_bool(0.15):
        return g(op, x, keepdims=keepdims)
    return add_node_with_axes(g, op, x, draw_axes(g, x), 13 if op == "ReduceSum" else 18, keepdims=keepdims)


def _compute_cumulative_sum(x, axis, is_exclusive, is_reversed):
    """Sum in float64, and round once."""
    terms = np.moveaxis(x, axis, 0)[:: -1 if is_reversed else 1].astype(np.float64)
    sums = np.cumulative_sum(terms, axis=0, include_initial=True)
    sums = sums[:-1] if is_exclusive else sums[1:]
    return np.ascontiguousarray(np.moveaxis(sums[:: -1 if is_reversed else 1], 0, axis), x.dtype)


@register_generator(3, "fiu", range(1, 9))
def add_scan_or_top_k(g, x):
    axis, flags = draw_axis(g, x), [g.draw_int(0, 1) for _ in range(2)]
    if g.draw_bool(0.3):
        y = g("CumSum", x, g.add_constant(axis), exclusive=flags[0], reverse=flags[1])
        if x.dtype.kind == "f":  # both references sum sequentially, so their rounding error grows with the axis length
            y.raw_arrays = [_compute_cumulative_sum(array, axis, *flags) for array in x.arrays]
        return y
    g.keep_runs(shape[axis] for shape in x.shapes)
    _drop_runs_with_nan(g, x)
    if g.draw_bool():
        return g(
            g.choose("ArgMax", "ArgMin"), x, axis=axis, keepdims=flags[0], **draw_attributes(g, select_last_index=1)
        )
    g.keep_runs(array.size for array in x.arrays)
    return g.choose(
        *g("TopK", x, [g.draw_int(1, x.get_min_size(axis))], axis=axis, largest=flags[0], outputs=2, exact=True)
    )


@register_generator(5, "f", range(1, 7))
def add_normalization(g, x):
    axis = draw_axis(g, x)
    g.keep_runs(np.isfinite(array).all() and 0 not in array.shape[1:] for array in x.arrays)
    op = g.choose("Softmax", "Softmax", "LogSoftmax", "Layer", "Layer", "RMS", "Instance", "Group", "Lp")
    if op.endswith("Softmax"):
        return g(op, x, axis=axis)
    if op == "Lp":
        return g("LpNormalization", x, axis=axis, p=g.choose(1, 2))
    if op in ("Layer", "RMS"):
        affine = [
            draw_operand(g, [s[axis:] for s in x.shapes], x.dtype) for _ in range(g.draw_int(1, 1 + (op == "Layer")))
        ]
        return g(op + "Normalization", x, *affine, axis=axis, epsilon=0.01)
    require(x.rank >= 3)
    groups = {"num_groups": g.choose(1, 2, x.get_static_size(1))} if op == "Group" else {}
    require(x.get_static_size(1) % groups.get("num_groups", 1) == 0)
    return g(
        op + "Normalization",
        x,
        *(draw_static_operand(g, (x.get_static_size(1),), x.dtype) for _ in "ab"),
        epsilon=0.01,
        **groups,
    )


@register_generator(4, "f", [4])
def add_attention(g, x):
    g.keep_runs(array.size and np.isfinite(array).all() for array in x.arrays)
    require(g.opset >= 23)
    is_multi_query, key_counts = g.draw_bool(), [max(1, count) for count in draw_sizes(g)]
    pairs = list(zip(x.shapes, key_counts, strict=True))
    shapes = [(shape[0], 1 if is_multi_query else shape[1], count, shape[3]) for shape, count in pairs]
    k, v = (draw_operand(g, shapes, x.dtype) for _ in "kv")
    mask = draw_operand(g, [(shape[2], count) for shape, count in pairs], g.choose(x.dtype, np.dtype("?")))
    return g("Attention", x, k, v, g.choose(None, mask), **draw_attributes(g, is_causal=1, scale=0.3, softcap=2.0))


@register_generator(5, "f", [3, 4])
def add_resampling(g, x):
    g.keep_runs(array.size and np.isfinite(array).all() for array in x.arrays)
    if x.rank == 4 and g.draw_bool(0.3):
        grid = draw_operand(g, [(shape[0], 3, 5, 2) for shape in x.shapes], x.dtype)
        return g(
            "GridSample",
            x,
            grid,
            padding_mode=g.choose("zeros", "border", "reflection"),
            **draw_attributes(g, align_corners=1),
        )
    scales = g.add_constant([1, 1, *(g.choose(0.5, 1, 1.5, 2, 3) for _ in range(x.rank - 2))], "f4")
    attributes = draw_attributes(
        g,
        mode=g.choose("linear", "cubic"),
        nearest_mode=g.choose("floor", "ceil", "round_prefer_ceil"),
        coordinate_transformation_mode=g.choose("asymmetric", "align_corners", "pytorch_half_pixel"),
    )
    g.keep_runs(array.size < 1000 for array in x.arrays)  # onnx.reference is slow
    return g("Resize", x, g.add_constant([], "f4"), scales, **attributes)


@register_generator(1, "f")
def add_qdq_pair(g, x):
    axis = draw_axis(g, x)
    shape = () if g.draw_bool() else (x.get_static_size(axis),)
    scale, zero_point = (
        g.add_constant(g.rng.uniform(0.05, 0.2, shape), x.dtype),
        draw_static_operand(g, shape, g.choose("u1", "i1")),
    )
    require(x.dtype == np.float32)
    g.keep_runs(np.isfinite(array).all() for array in x.arrays)
    return g("DequantizeLinear", g("QuantizeLinear", x, scale, zero_point, axis=axis), scale, zero_point, axis=axis)


@register_generator(1, "f", [3])
def add_recurrent(g, x):
    g.keep_runs(array.size and np.isfinite(array).all() for array in x.arrays)
    (op, gate_count), hidden_size = g.choose(("RNN", 1), ("GRU", 3), ("LSTM", 4)), g.choose(1, 3, 4, 6)
    shapes = [
        (1, gate_count * hidden_size, x.get_static_size(2)),
        (1, gate_count * hidden_size, hidden_size),
        (1, 2 * gate_count * hidden_size),
    ]
    weights = [draw_operand(g, [shape] * RUN_COUNT, x.dtype) for shape in shapes]
    return g.choose(*g(op, x, *weights, hidden_size=hidden_size, outputs=2))
