"""Pad and CenterCropPad."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from glbackend.core.arguments import normalize_axes, to_int_list, to_shape
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.pad import PAD_MODES, GLPad
from glbackend.ops.attributes import restrict_attributes
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.strided.slice import lower_slice
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_pad(
    recorder: Recorder,
    x: Tensor,
    pads: ArrayLike,
    constant_value: Tensor | None = None,
    axes: ArrayLike | None = None,
    *,
    mode: str = "constant",
    value: float | None = None,
) -> Tensor:
    pad_list, axis_list = to_int_list(pads), normalize_axes(range(x.ndim) if axes is None else axes, x.ndim)
    if len(pad_list) != 2 * len(axis_list):
        raise InvalidArgumentError(
            f"pads {pad_list} must have {2 * len(axis_list)} elements, two for each of axes {axis_list}"
        )
    pairs = [(0, 0)] * x.ndim
    for axis, before, after in zip(axis_list, pad_list, pad_list[len(axis_list) :], strict=False):
        pairs[axis] = before, after
    pad = GLPad(recorder.backend, pairs, mode, value or 0)
    if all(pad <= 0 for pad in pad_list):  # it only crops, and a slice may be a view
        pad.output_specs([x.spec])  # validates the pads
        ends = [size + after for size, (_, after) in zip(x.shape, pairs, strict=True)]
        return lower_slice(recorder, x, [-before for before, _ in pairs], ends)
    if mode == "constant" and constant_value is not None and constant_value.size:
        return recorder.apply(pad, x, constant_value)
    return recorder.apply(pad, x)


def lower_center_crop_pad(
    recorder: Recorder, x: Tensor, shape: ArrayLike, *, axes: Sequence[int] | None = None
) -> Tensor:
    axis_list, sizes = normalize_axes(range(x.ndim) if axes is None else axes, x.ndim), to_shape(shape)
    if len(axis_list) != len(sizes):
        raise InvalidArgumentError(f"shape {list(sizes)} must have one size for each of axes {axis_list}")
    total_pads = [size - x.shape[axis] for axis, size in zip(axis_list, sizes, strict=True)]
    pads_before = [(total + (total < 0)) // 2 for total in total_pads]  # rounded toward zero
    pads_after = [total - before for total, before in zip(total_pads, pads_before, strict=True)]
    return lower_pad(recorder, x, pads_before + pads_after, axes=axis_list)


register_op(
    OpDef(
        "Pad",
        lower=lower_pad,
        check_support=restrict_attributes(mode=PAD_MODES),
        static_inputs=("pads", "axes"),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_LAYOUT,
    )
)
register_op(
    OpDef(
        "CenterCropPad",
        lower=lower_center_crop_pad,
        static_inputs=("shape",),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
