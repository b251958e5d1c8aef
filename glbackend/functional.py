"""Functions of tensors, with NumPy's names and rules where NumPy has them.

A call runs eagerly, or becomes a node of the graph inside `GLBackend.compile`. An operand is a tensor, an array, a
number or a `Scalar`; an eager call needs at least one tensor. A result is an image if any operand is.

Every function raises a `GLBackendError`, before any dispatch, for an invalid or unsupported shape, axis, dtype or
option.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from glbackend.core.spec import BOOL, Storage, validate_dtype
from glbackend.core.tensor import Tensor
from glbackend.eager.apply import Operand, apply_expression, apply_op, run_call
from glbackend.eager.calls import OpCall
from glbackend.eager.elementwise import define_binary, define_unary
from glbackend.eager.operands import convert_errors, convert_to_array, expand_sizes, get_shape
from glbackend.eager.shape_views import (
    broadcast_tensor,
    permute_tensor,
    reshape_tensor,
    squeeze_tensor,
    unsqueeze_tensor,
)
from glbackend.eager.tracer import TracedTensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, make_call, make_cast
from glbackend.ops.elementwise.arithmetic import make_clip, make_greater, make_greater_or_equal
from glbackend.ops.execute import EXECUTE
from glbackend.ops.strided.convert_layout import CONVERT_LAYOUT
from glbackend.ops.strided.packing import PACK
from glbackend.runtime.execution import Execution

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "argmax",
    "argmin", "asin", "asinh", "astype", "atan", "atanh", "avg_pool", "bitwise_and", "bitwise_or", "bitwise_xor",
    "broadcast_to", "ceil", "clip", "concat", "concatenate", "conv", "conv_transpose", "cos", "cosh", "divide", "elu",
    "equal", "erf", "execute", "exp", "expand_dims", "expm1", "floor", "floor_divide", "fmod", "gelu", "gelu_tanh",
    "greater", "greater_equal", "hardswish", "invert", "isfinite", "isinf", "isnan", "layer_norm", "leaky_relu",
    "left_shift", "less", "less_equal", "log", "log1p", "log_softmax", "logical_and", "logical_not", "logical_or",
    "logical_xor", "matmul", "max", "max_pool", "maximum", "mean", "min", "minimum", "mish", "mod", "multiply", "neg",
    "negative", "not_equal", "pack", "permute", "power", "prod", "reciprocal", "relu", "remainder", "reshape",
    "right_shift", "round", "rsqrt", "sample", "sample_coords_grad", "sample_grad", "sigmoid", "sign", "silu", "sin",
    "sinh", "softmax", "softplus", "sqrt", "square", "squeeze", "stack", "subtract", "sum", "take", "tan", "tanh",
    "to_storage", "transpose", "true_divide", "where",
]  # fmt: skip

Axes = int | Sequence[int] | None
Sizes = int | Sequence[int]
Padding = Sizes | Literal["same", "valid"]

_MAX_OUTPUT_COUNT = 2**16
_AUTO_PADS = {"same": "SAME_UPPER", "valid": "VALID"}


def _make_relu(x: Expression) -> Expression:
    return make_call("maximum", x, 0)


def _make_isfinite(x: Expression) -> Expression:
    return make_call("invert", make_call("bitwise_or", make_call("isnan", x), make_call("isinf", x)))


def _make_logical_not(x: Expression) -> Expression:
    return make_call("invert", make_cast(x, BOOL))


def _make_logical(name: str, a: Expression, b: Expression) -> Expression:
    return make_call(f"bitwise_{name}", make_cast(a, BOOL), make_cast(b, BOOL))


abs = define_unary("abs", "`|x|`")
neg = define_unary("neg", "`−x`")
sign = define_unary("sign", "−1, 0 or 1, with the sign of `x`")
square = define_unary("square", "`x²`")
ceil = define_unary("ceil", "the smallest integer that is at least `x`")
floor = define_unary("floor", "the largest integer that is at most `x`")
round = define_unary("round", "the integer nearest to `x`, with ties to even")
sqrt = define_unary("sqrt", "`√x`")
rsqrt = define_unary("rsqrt", "`1 / √x`")
reciprocal = define_unary("reciprocal", "`1 / x`")
erf = define_unary("erf", "the error function of `x`")
exp = define_unary("exp", "`eˣ`")
expm1 = define_unary("expm1", "`eˣ − 1`, accurately near 0")
log = define_unary("log", "the natural logarithm of `x`")
log1p = define_unary("log1p", "`log(1 + x)`, accurately near 0")
sin = define_unary("sin", "the sine of `x` radians")
cos = define_unary("cos", "the cosine of `x` radians")
tan = define_unary("tan", "the tangent of `x` radians")
asin = define_unary("asin", "the inverse sine of `x`, in radians")
acos = define_unary("acos", "the inverse cosine of `x`, in radians")
atan = define_unary("atan", "the inverse tangent of `x`, in radians")
sinh = define_unary("sinh", "the hyperbolic sine of `x`")
cosh = define_unary("cosh", "the hyperbolic cosine of `x`")
tanh = define_unary("tanh", "the hyperbolic tangent of `x`")
asinh = define_unary("asinh", "the inverse hyperbolic sine of `x`")
acosh = define_unary("acosh", "the inverse hyperbolic cosine of `x`")
atanh = define_unary("atanh", "the inverse hyperbolic tangent of `x`")
sigmoid = define_unary("sigmoid", "`1 / (1 + exp(−x))`")
silu = define_unary("silu", "`x · sigmoid(x)`")
hardswish = define_unary("hardswish", "`x · clip(x + 3, 0, 6) / 6`")
softplus = define_unary("softplus", "`log(1 + eˣ)`")
mish = define_unary("mish", "`x · tanh(softplus(x))`")
gelu = define_unary("gelu", "`x · (1 + erf(x / √2)) / 2`")
gelu_tanh = define_unary("gelu_tanh", "`x · (1 + tanh(√(2 / π) · (x + 0.044715 · x³))) / 2`")
relu = define_unary("relu", "`maximum(x, 0)`", _make_relu)
isnan = define_unary("isnan", "whether `x` is NaN")
isinf = define_unary("isinf", "whether `x` is infinite")
isfinite = define_unary("isfinite", "whether `x` is neither NaN nor infinite", _make_isfinite)
invert = define_unary("invert", "`~x`, for integers or booleans")
logical_not = define_unary("logical_not", "whether `x` is zero", _make_logical_not)

add = define_binary("add", "`a + b`")
subtract = define_binary("subtract", "`a − b`")
multiply = define_binary("multiply", "`a · b`")
divide = define_binary("divide", "`a / b`, in float32 for integers", functools.partial(make_call, "true_divide"))
floor_divide = define_binary("floor_divide", "`⌊a / b⌋`")
remainder = define_binary("remainder", "the remainder of `a / b` that has the sign of `b`")
fmod = define_binary("fmod", "the remainder of `a / b` that has the sign of `a`")
power = define_binary("power", "`a` to the power of `b`")
maximum = define_binary("maximum", "the larger of `a` and `b`, or NaN if either is NaN")
minimum = define_binary("minimum", "the smaller of `a` and `b`, or NaN if either is NaN")
left_shift = define_binary("left_shift", "`a << b`, for integers")
right_shift = define_binary("right_shift", "`a >> b`, for integers")
bitwise_and = define_binary("bitwise_and", "`a & b`, for integers or booleans")
bitwise_or = define_binary("bitwise_or", "`a | b`, for integers or booleans")
bitwise_xor = define_binary("bitwise_xor", "`a ^ b`, for integers or booleans")
logical_and = define_binary(
    "logical_and", "whether both `a` and `b` are nonzero", functools.partial(_make_logical, "and")
)
logical_or = define_binary("logical_or", "whether `a` or `b` is nonzero", functools.partial(_make_logical, "or"))
logical_xor = define_binary(
    "logical_xor", "whether exactly one of `a` and `b` is nonzero", functools.partial(_make_logical, "xor")
)
equal = define_binary("equal", "whether `a == b`")
not_equal = define_binary("not_equal", "whether `a != b`")
less = define_binary("less", "whether `a < b`")
less_equal = define_binary("less_equal", "whether `a <= b`")
greater = define_binary("greater", "whether `a > b`", make_greater)
greater_equal = define_binary("greater_equal", "whether `a >= b`", make_greater_or_equal)

absolute, negative, mod, true_divide = abs, neg, remainder, divide
arcsin, arccos, arctan, arcsinh, arccosh, arctanh = asin, acos, atan, asinh, acosh, atanh

_make_where = functools.partial(make_call, "where")


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """Select elementwise from `a` or `b`.

    Args:
        condition: True where the result takes `a`.
        a: The values where `condition` is true.
        b: The values where `condition` is false.

    Returns:
        A new tensor with the broadcast shape of the three operands.
    """
    return apply_expression(_make_where, condition, a, b)


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit each element to the range from `min` to `max`.

    Args:
        x: The input.
        min: The lower bound, or None for none.
        max: The upper bound, or None for none.

    Returns:
        A new tensor with the broadcast shape of the operands.
    """
    if min is None:
        return apply_op("Identity", x) if max is None else minimum(x, max)
    return maximum(x, min) if max is None else apply_expression(make_clip, x, min, max)


@convert_errors
def leaky_relu(x: Operand, alpha: float = 0.01) -> Tensor:
    """Compute elementwise `x` where it is positive, and `alpha · x` elsewhere.

    Args:
        x: The input.
        alpha: The slope for negative inputs.

    Returns:
        A new tensor with the shape of `x`.
    """
    return apply_op("LeakyRelu", x, alpha=alpha)


@convert_errors
def elu(x: Operand, alpha: float = 1.0) -> Tensor:
    """Compute elementwise `x` where it is positive, and `alpha · (eˣ − 1)` elsewhere.

    Args:
        x: The input.
        alpha: The scale for negative inputs.

    Returns:
        A new tensor with the shape of `x`.
    """
    return apply_op("Elu", x, alpha=alpha)


@convert_errors
def astype(x: Operand, dtype: DTypeLike) -> Tensor:
    """Cast to another dtype.

    Args:
        x: The input.
        dtype: The result's dtype.

    Returns:
        A new tensor with the shape of `x`.
    """
    return apply_op("Cast", x, to=validate_dtype(dtype))


@convert_errors
def sum(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Sum over axes.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all.
        keepdims: Whether the reduced axes remain, with size 1.

    Returns:
        A new tensor of sums. Integers are widened as in NumPy.
    """
    return apply_op("glbackend.Reduce", x, op="sum", axis=axis, keepdims=keepdims)


@convert_errors
def mean(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Average over axes.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all.
        keepdims: Whether the reduced axes remain, with size 1.

    Returns:
        A new tensor of arithmetic means.
    """
    return apply_op("glbackend.Reduce", x, op="mean", axis=axis, keepdims=keepdims)


@convert_errors
def max(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Find the maximum over axes. NaN propagates.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all.
        keepdims: Whether the reduced axes remain, with size 1.

    Returns:
        A new tensor of maxima.
    """
    return apply_op("glbackend.Reduce", x, op="max", axis=axis, keepdims=keepdims)


@convert_errors
def min(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Find the minimum over axes. NaN propagates.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all.
        keepdims: Whether the reduced axes remain, with size 1.

    Returns:
        A new tensor of minima.
    """
    return apply_op("glbackend.Reduce", x, op="min", axis=axis, keepdims=keepdims)


@convert_errors
def prod(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Multiply over axes.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all.
        keepdims: Whether the reduced axes remain, with size 1.

    Returns:
        A new tensor of products.
    """
    return apply_op("glbackend.Reduce", x, op="prod", axis=axis, keepdims=keepdims)


@convert_errors
def argmax(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Find the index of the first maximum.

    Args:
        x: The input.
        axis: The axis to search. None searches the flattened tensor.
        keepdims: Whether the searched axes remain, with size 1.

    Returns:
        A new int64 tensor of indices.
    """
    return _apply_arg_reduce("ArgMax", x, axis, keepdims)


@convert_errors
def argmin(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Find the index of the first minimum.

    Args:
        x: The input.
        axis: The axis to search. None searches the flattened tensor.
        keepdims: Whether the searched axes remain, with size 1.

    Returns:
        A new int64 tensor of indices.
    """
    return _apply_arg_reduce("ArgMin", x, axis, keepdims)


def _apply_arg_reduce(op: str, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    if axis is not None:
        return apply_op(op, x, axis=axis, keepdims=int(keepdims))
    index = apply_op(op, reshape(x, -1), axis=0, keepdims=0)
    return reshape(index, (1,) * x.ndim) if keepdims else index


@convert_errors
def permute(x: Operand, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the axes into a new tensor. `transpose` returns a view.

    Args:
        x: The input.
        dims: The input axis for each result axis. None reverses the axes.

    Returns:
        A new tensor with the values of `numpy.transpose(x, dims)`.
    """
    return apply_op("Transpose", x, perm=dims)


@convert_errors
def transpose(x: Operand, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the axes, as `numpy.transpose` does.

    Args:
        x: The input.
        dims: The input axis for each result axis. None reverses the axes.

    Returns:
        A view of `x`.
    """
    return permute_tensor(x, dims)


@convert_errors
def reshape(x: Operand, shape: Sizes) -> Tensor:
    """Change the shape, and keep the elements in C order.

    Args:
        x: The input.
        shape: The new shape, with the same number of elements. One size may be −1, and is then inferred.

    Returns:
        A view of `x`, for every layout.
    """
    return reshape_tensor(x, shape)


@convert_errors
def squeeze(x: Operand, axis: Axes = None) -> Tensor:
    """Remove axes of size 1.

    Args:
        x: The input.
        axis: The axis or axes to remove. None removes all of size 1.

    Returns:
        A view of `x`.
    """
    return squeeze_tensor(x, axis)


@convert_errors
def expand_dims(x: Operand, axis: Sizes) -> Tensor:
    """Insert axes of size 1.

    Args:
        x: The input.
        axis: The indices of the new axes in the result.

    Returns:
        A view of `x`.
    """
    return unsqueeze_tensor(x, axis)


@convert_errors
def broadcast_to(x: Operand, shape: Sizes) -> Tensor:
    """Broadcast to a shape.

    Args:
        x: The input.
        shape: The result's shape.

    Returns:
        A read-only view of `x`.
    """
    return broadcast_tensor(x, expand_sizes("shape", shape, 1))


@convert_errors
def concat(tensors: Sequence[Operand], axis: int = 0) -> Tensor:
    """Concatenate along an existing axis.

    Args:
        tensors: Inputs of one dtype, whose shapes differ only on `axis`.
        axis: The axis to concatenate along.

    Returns:
        A new tensor.
    """
    return apply_op("Concat", *tensors, axis=axis)


@convert_errors
def stack(tensors: Sequence[Operand], axis: int = 0) -> Tensor:
    """Concatenate along a new axis.

    Args:
        tensors: Inputs of one shape and dtype.
        axis: The index of the new axis in the result.

    Returns:
        A new tensor.
    """
    return concat(
        [expand_dims(x, axis) if isinstance(x, Tensor) else np.expand_dims(convert_to_array(x), axis) for x in tensors],
        axis,
    )


@convert_errors
def take(x: Operand, indices: Operand, axis: int | None = None) -> Tensor:
    """Gather elements along an axis.

    Args:
        x: The input.
        indices: Integer indices. A negative one counts from the end.
        axis: The axis to index. None indexes the flattened tensor.

    Returns:
        A new tensor, in whose shape the shape of `indices` replaces `axis`.
    """
    if axis is None:
        x, axis = reshape(x, -1) if isinstance(x, Tensor) else convert_to_array(x).ravel(), 0
    return apply_op("Gather", x, indices, axis=axis)


concatenate = concat


@convert_errors
def pack(x: Operand, width: int, axis: int = 0, use_padding: bool = True) -> Tensor:
    """Store an axis in groups of lanes, as `GLPacking` does.

    Args:
        x: The input.
        width: The number of lanes in a group: 1, 4, 8 or 16.
        axis: The axis to pack.
        use_padding: Whether to fill the last group with zeros if `width` does not divide the axis's size.

    Returns:
        A tensor with the same shape and values. It is `x` itself if that has this packing already, or if it needs
        padding and `use_padding` is false.
    """
    converted = x.trace.convert_output_layout(x) if isinstance(x, TracedTensor) else x
    return apply_op(PACK, converted, width=width, axis=axis, use_padding=use_padding)


@convert_errors
def to_storage(x: Operand, storage: Storage) -> Tensor:
    """Convert to a storage, with that storage's default packing.

    Args:
        x: The input.
        storage: Either "buffer" or "image".

    Returns:
        A tensor with the same shape and values. It is `x` itself if that has this layout already.
    """
    if storage not in ("buffer", "image"):
        raise InvalidArgumentError(f"storage must be 'buffer' or 'image', not {storage!r}")
    return apply_op(CONVERT_LAYOUT, x, storage=storage, keep_packing=False)


@convert_errors
def matmul(a: Operand, b: Operand) -> Tensor:
    """Multiply matrices, as `numpy.matmul` does.

    Args:
        a: The left operand, [..., M, K] or [K].
        b: The right operand, [..., K, N] or [K].

    Returns:
        A new tensor, [..., M, N], with broadcast batch axes. A vector operand's M or N is omitted.
    """
    return apply_op("MatMul", a, b)


@convert_errors
def conv(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Convolve (cross-correlate) over one to three spatial axes.

    Args:
        x: The input, [N, C, …].
        weights: The filters, [M, C / groups, …].
        bias: A bias, [M].
        stride: One stride, or one for each spatial axis.
        padding: One integer, one for each spatial axis, or all leading pads followed by all trailing pads. "same" gives
            ⌈size / stride⌉ outputs on each axis, with any odd pad at the end; "valid" adds none.
        dilation: One dilation, or one for each spatial axis.
        groups: The number of channel groups.

    Returns:
        A new tensor, [N, M, …].
    """
    window = _make_window_attributes(_get_spatial_rank(weights), stride, padding, dilation)
    return apply_op("Conv", x, weights, bias, **window, group=groups)


@convert_errors
def conv_transpose(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Compute a transposed convolution: the gradient of `conv` with respect to its input.

    Args:
        x: The input, [N, C, …], with one to three spatial axes.
        weights: The filters, [C, M / groups, …].
        bias: A bias, [M].
        stride: One stride, or one for each spatial axis.
        padding: As for `conv`, but removed from the output. It cannot be "same".
        output_padding: The size that is added at the end of each spatial axis of the output.
        dilation: One dilation, or one for each spatial axis.
        groups: The number of channel groups.

    Returns:
        A new tensor, [N, M, …].
    """
    if isinstance(padding, str) and padding != "valid":
        raise InvalidArgumentError(f"padding of conv_transpose must be 'valid' or integers, not {padding!r}")
    rank = _get_spatial_rank(weights)
    window = _make_window_attributes(rank, stride, padding, dilation)
    output_padding = expand_sizes("output_padding", output_padding, rank)
    return apply_op("ConvTranspose", x, weights, bias, **window, output_padding=output_padding, group=groups)


@convert_errors
def max_pool(x: Operand, kernel: Sizes, stride: Sizes | None = None, padding: Padding = 0) -> Tensor:
    """Find the maximum of each window.

    Args:
        x: The input, [N, C, …], with one to three spatial axes.
        kernel: The window's size on each spatial axis. An integer gives a square window over two axes.
        stride: One stride, or one for each spatial axis. The default is `kernel`.
        padding: As for `conv`.

    Returns:
        A new tensor, [N, C, …].
    """
    return _apply_pool("MaxPool", x, kernel, stride, padding)


@convert_errors
def avg_pool(x: Operand, kernel: Sizes, stride: Sizes | None = None, padding: Padding = 0) -> Tensor:
    """Average each window. Padding does not count toward the mean.

    Args:
        x: The input, [N, C, …], with one to three spatial axes.
        kernel: The window's size on each spatial axis. An integer gives a square window over two axes.
        stride: One stride, or one for each spatial axis. The default is `kernel`.
        padding: As for `conv`.

    Returns:
        A new tensor, [N, C, …].
    """
    return _apply_pool("AveragePool", x, kernel, stride, padding)


def _apply_pool(op: str, x: Operand, kernel: Sizes, stride: Sizes | None, padding: Padding) -> Tensor:
    kernel = expand_sizes("kernel", kernel, 2)
    window = _make_window_attributes(len(kernel), kernel if stride is None else stride, padding, 1)
    return apply_op(op, x, kernel_shape=kernel, **window)


def _get_spatial_rank(weights: Operand) -> int:
    return (weights.ndim if isinstance(weights, Tensor) else len(get_shape(weights))) - 2


def _make_window_attributes(rank: int, stride: Sizes, padding: Padding, dilation: Sizes) -> dict[str, Any]:
    window = {"strides": expand_sizes("stride", stride, rank), "dilations": expand_sizes("dilation", dilation, rank)}
    if isinstance(padding, str):
        if padding not in _AUTO_PADS:
            raise InvalidArgumentError(f"padding must be 'same', 'valid' or integers, not {padding!r}")
        return {**window, "auto_pad": _AUTO_PADS[padding]}
    pads = expand_sizes("padding", padding, rank)
    return {**window, "pads": pads * 2 if len(pads) == rank else pads}


@convert_errors
def softmax(x: Operand, axis: int = -1) -> Tensor:
    """Compute `eˣ / sum(eˣ)` along an axis.

    Args:
        x: The input.
        axis: The axis to normalise.

    Returns:
        A new tensor with the shape of `x`.
    """
    return apply_op("Softmax", x, axis=axis)


@convert_errors
def log_softmax(x: Operand, axis: int = -1) -> Tensor:
    """Compute `x − log(sum(eˣ))` along an axis.

    Args:
        x: The input.
        axis: The axis to normalise.

    Returns:
        A new tensor with the shape of `x`.
    """
    return apply_op("LogSoftmax", x, axis=axis)


@convert_errors
def layer_norm(x: Operand, gain: Operand, bias: Operand | None = None, axis: int = -1, epsilon: float = 1e-5) -> Tensor:
    """Compute `(x − mean) / √(variance + epsilon) · gain + bias` over the trailing axes.

    Args:
        x: The input.
        gain: The scale, which broadcasts to `x`.
        bias: The offset, which broadcasts to `x`.
        axis: The first of the axes to normalise.
        epsilon: The value that is added to the variance.

    Returns:
        A new tensor with the shape of `x`.
    """
    return apply_op("LayerNormalization", x, gain, bias, axis=axis, epsilon=epsilon)


def _convert_lod(lod: Operand | None) -> Operand | None:
    return np.asarray(lod, np.float32) if isinstance(lod, int | float | np.number) else lod


@convert_errors
def sample(
    texture: Operand, coords: Operand, filter: str = "linear", border: str = "clamp", lod: Operand | None = None
) -> Tensor:
    """Sample 2-D textures or cube maps.

    Args:
        texture: Textures, [N, H, W, C], or cube maps, [N, 6, S, S, C]. With N = 1, the whole batch shares one.
        coords: Coordinates (u, v) from 0 to 1, [N, Ho, Wo, 2]; for cube maps, directions (x, y, z), [N, Ho, Wo, 3].
        filter: Either "linear" or "nearest".
        border: The address mode: "clamp"; "zero" or "wrap" for 2-D textures; "seamless" for cube maps.
        lod: The mipmap level, which broadcasts to [N, Ho, Wo]. None samples without mipmaps.

    Returns:
        The samples, [N, Ho, Wo, C].
    """
    return apply_op("glbackend.Sample", texture, coords, _convert_lod(lod), filter=filter, border=border)


@convert_errors
def sample_grad(
    dy: Operand,
    coords: Operand,
    texture_shape: Sequence[int],
    filter: str = "linear",
    border: str = "clamp",
    lod: Operand | None = None,
) -> Tensor:
    """Compute the gradient of `sample` with respect to its texture. Every run gives the same bits.

    Args:
        dy: The gradient with respect to the samples, [N, Ho, Wo, C].
        coords: As for `sample`.
        texture_shape: The shape of the sampled texture.
        filter: As for `sample`.
        border: As for `sample`.
        lod: As for `sample`.

    Returns:
        A new tensor of `texture_shape`.
    """
    return apply_op(
        "glbackend.SampleGrad", dy, coords, _convert_lod(lod), texture_shape=texture_shape, filter=filter, border=border
    )


@convert_errors
def sample_coords_grad(
    dy: Operand,
    texture: Operand,
    coords: Operand,
    filter: str = "linear",
    border: str = "clamp",
    lod: Operand | None = None,
) -> Tensor:
    """Compute the gradient of `sample` with respect to its coordinates.

    Args:
        dy: The gradient with respect to the samples, [N, Ho, Wo, C].
        texture: As for `sample`.
        coords: As for `sample`.
        filter: As for `sample`.
        border: As for `sample`.
        lod: As for `sample`.

    Returns:
        A new tensor with the shape of `coords`.
    """
    return apply_op("glbackend.SampleCoordsGrad", dy, texture, coords, _convert_lod(lod), filter=filter, border=border)


@convert_errors
def execute(execution: Execution, *inputs: Operand, output_count: int = 1) -> list[Tensor]:
    """Run an `Execution`, such as a custom operator, as a function.

    Args:
        execution: The execution. Its attributes must not change afterwards.
        *inputs: Its inputs.
        output_count: The number of its outputs.

    Returns:
        The outputs.

    Raises:
        InvalidArgumentError: `execution` belongs to another backend, or has another number of inputs or outputs.
    """
    if not isinstance(execution, Execution):
        raise InvalidArgumentError(f"execution must be an Execution, not {type(execution).__name__}")
    if not 0 <= operator.index(output_count) <= _MAX_OUTPUT_COUNT:
        raise InvalidArgumentError(f"output_count must be from 0 to {_MAX_OUTPUT_COUNT}, not {output_count}")
    return run_call(OpCall(EXECUTE, (("execution", execution),), output_count), inputs)
