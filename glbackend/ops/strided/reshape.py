"""Reshape, Flatten, Squeeze and Unsqueeze: the operators that change only a shape."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.arguments import normalize_axes, to_int_list
from glbackend.core.spec import Shape, check_rank, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, TypeRule, call_op_function, register_op
from glbackend.ops.strided.shape import infer_list_length
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

RESHAPE_ROWS = "glbackend.ReshapeRows"


def infer_reshape_shape(x_shape: Shape, shape: Sequence[int], *, allowzero: int = 0) -> Shape:
    requested = to_int_list(shape)
    sizes = [
        x_shape[axis] if size == 0 and not allowzero and axis < len(x_shape) else size
        for axis, size in enumerate(requested)
    ]
    if sizes.count(-1) == 1 and (explicit_size := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = math.prod(x_shape) // explicit_size
    if math.prod(sizes) != math.prod(x_shape) or any(size < 0 for size in sizes):
        raise InvalidArgumentError(
            f"cannot reshape {list(x_shape)} to {requested}: "
            f"the shape must have {math.prod(x_shape)} elements, and no negative size other than one -1"
        )
    return tuple(sizes)


def infer_reshape_rows_shape(x_shape: Shape, shape: Sequence[int], *, columns: int, allowzero: int = 0) -> Shape:
    """Reshape the left operand of a MatMul so that its output, which has `columns` columns, gets `shape`.

    A 0 or -1 in `shape` refers to the shape of that output. The last element of `shape` must equal `columns`.
    """
    if not x_shape:
        raise InvalidArgumentError("the left operand of MatMul must have rank 1 or more, not 0")
    return *infer_reshape_shape((*x_shape[:-1], columns), shape, allowzero=allowzero)[:-1], x_shape[-1]


def infer_flatten_shape(x_shape: Shape, *, axis: int = 1) -> Shape:
    axis = axis if axis == len(x_shape) else normalize_axis(axis, len(x_shape))
    return math.prod(x_shape[:axis]), math.prod(x_shape[axis:])


def infer_squeeze_shape(x_shape: Shape, axes: Sequence[int] | None = None) -> Shape:
    if axes is None:
        return tuple(size for size in x_shape if size != 1)
    removed_axes = normalize_axes(axes, len(x_shape))
    if any(x_shape[axis] != 1 for axis in removed_axes):
        raise InvalidArgumentError(f"cannot squeeze axes {removed_axes} of {list(x_shape)}: their sizes must be 1")
    return tuple(size for axis, size in enumerate(x_shape) if axis not in removed_axes)


def infer_unsqueeze_shape(x_shape: Shape, axes: Sequence[int]) -> Shape:
    sizes = list(x_shape)
    for axis in sorted(normalize_axes(axes, len(x_shape) + np.size(axes))):
        sizes.insert(axis, 1)
    return tuple(sizes)


def _infer_reshape_rank(node: Node) -> int | None:
    return infer_list_length(node, 1, "shape")


def _infer_squeeze_rank(node: Node) -> int | None:
    rank, axis_count = input_rank()(node), infer_list_length(node, 1, "axes")
    return None if rank is None or axis_count is None or axis_count > rank else rank - axis_count


def _infer_unsqueeze_rank(node: Node) -> int | None:
    axis_count = infer_list_length(node, 1, "axes")
    return None if axis_count is None else input_rank(offset=axis_count)(node)


# Each takes the input's shape, the node's second input if it has one, and its attributes.
_SHAPE_FUNCTIONS: dict[str, Callable[..., Shape]] = {
    "Reshape": infer_reshape_shape, "Squeeze": infer_squeeze_shape, "Unsqueeze": infer_unsqueeze_shape,
    "Flatten": infer_flatten_shape, RESHAPE_ROWS: infer_reshape_rows_shape,
}  # fmt: skip


def infer_shape(op: str, x_shape: Shape, shape_or_axes: ArrayLike | None = None, /, **attributes: Any) -> Shape:
    """Return the output shape of `op`, one of this module's operators."""
    arguments = (x_shape,) if shape_or_axes is None else (x_shape, shape_or_axes)
    shape: Shape = call_op_function(_SHAPE_FUNCTIONS[op], arguments, attributes)
    return shape


def _define_op(name: str, rank: TypeRule[int], properties: OpProperty = OpProperty.NONE) -> OpDef:
    def lower(recorder: Recorder, x: Tensor, shape_or_axes: ArrayLike | None = None, **attributes: Any) -> Tensor:
        shape = infer_shape(name, x.shape, shape_or_axes, **attributes)
        check_rank(len(shape))
        return recorder.reshape(x, *shape)

    def evaluate(x: NDArray[Any], shape_or_axes: ArrayLike | None = None, **attributes: Any) -> NDArray[Any]:
        return x.reshape(infer_shape(name, x.shape, shape_or_axes, **attributes))

    return OpDef(
        name,
        lower=lower,
        evaluate=evaluate,
        static_inputs=("shape_or_axes",),
        dtype=input_dtype(),
        rank=rank,
        properties=OpProperty.ANY_LAYOUT | OpProperty.SELECTS_ELEMENTS | OpProperty.PRESERVES_RANGE | properties,
    )


register_op(_define_op("Reshape", _infer_reshape_rank, OpProperty.STRIDED_VIEW))
register_op(_define_op("Squeeze", _infer_squeeze_rank, OpProperty.STRIDED_VIEW))
register_op(_define_op("Unsqueeze", _infer_unsqueeze_rank, OpProperty.STRIDED_VIEW))
register_op(_define_op("Flatten", rank=2))
register_op(_define_op(RESHAPE_ROWS, _infer_reshape_rank))
