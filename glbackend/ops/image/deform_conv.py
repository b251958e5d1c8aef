"""DeformConv: a deformable im2col, followed by a GEMM."""

from collections.abc import Sequence

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.gemm.matmul import GLMatMul
from glbackend.executions.image.compute_dtype import check_same_float_dtype
from glbackend.executions.image.deform_conv import GLDeformableIm2Col
from glbackend.executions.window import WindowOptions
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_deform_conv(
    recorder: Recorder,
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    offset_group: int = 1,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    check_same_float_dtype(X=x, W=weights, offset=offsets, B=bias, mask=mask)
    if x.ndim < 3 or weights.ndim != x.ndim:
        raise InvalidArgumentError(
            f"X and W must have the same rank, of 3 or more, got shapes {list(x.shape)} and {list(weights.shape)}"
        )
    (batch_size, channel_count), filter_count, rank = x.shape[:2], weights.shape[0], x.ndim - 2
    if min(group, offset_group) < 1 or channel_count % group or filter_count % group or channel_count % offset_group:
        raise InvalidArgumentError(
            f"group {group} must divide the {channel_count} channels and {filter_count} filters, "
            f"and offset_group {offset_group} must divide the channels"
        )
    window = WindowOptions(strides, pads, dilations).resolve_window(x.shape[2:], kernel_shape or weights.shape[2:])
    tap_count = window.tap_count
    for name, tensor, shape in [
        ("W", weights, (filter_count, channel_count // group, *window.kernel)),
        ("offset", offsets, (batch_size, offset_group * tap_count * rank, *window.output)),
        ("B", bias, (filter_count,)),
        ("mask", mask, (batch_size, offset_group * tap_count, *window.output)),
    ]:
        if tensor is not None and tensor.shape != shape:
            raise InvalidArgumentError(f"{name} must have the shape {list(shape)}, got {list(tensor.shape)}")

    im2col = GLDeformableIm2Col(recorder.backend, window, offset_group)
    patches = recorder.apply(im2col, x, offsets, *([] if mask is None else [mask]))
    k = channel_count // group * tap_count
    y = recorder.apply(
        GLMatMul(recorder.backend),
        weights.view_with_shape(group, filter_count // group, k),
        patches.view_with_shape(batch_size, group, k, patches.shape[2]),
    )
    y = recorder.reshape(y, batch_size, filter_count, *window.output)
    if bias is None:
        return y
    bias = bias.view_with_shape(filter_count, *[1] * rank)
    return apply_expression(recorder, y, bias, expression=make_call("add", *make_inputs(2)))


register_op(OpDef("DeformConv", lower=lower_deform_conv, dtype=input_dtype(), rank=input_rank()))
