"""Gather, GatherElements and GatherND."""

from typing import Any

from numpy.typing import NDArray

from glbackend.core.spec import normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.gather import GLGather
from glbackend.executions.indexing.indices import get_tuple_extents, validate_indices
from glbackend.ir.graph import Node, TensorData
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_gather(recorder: Recorder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return recorder.apply(GLGather(recorder.backend, axis), x, indices)


def lower_gather_elements(recorder: Recorder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return recorder.apply(GLGather(recorder.backend, axis, "elements"), x, indices)


def lower_gather_nd(recorder: Recorder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return recorder.apply(GLGather(recorder.backend, mode="nd", batch_dims=batch_dims), x, indices)


def evaluate_gather(x: NDArray[Any], indices: NDArray[Any], *, axis: int = 0) -> NDArray[Any] | None:
    extent = x.shape[normalize_axis(axis, x.ndim)]
    if x.size * indices.size > MAX_HOST_ELEMENTS * extent:
        return None
    validate_indices(indices, (extent,))
    result: NDArray[Any] = x.take(indices, axis)
    return result


def validate_axis_indices(
    x: TensorData, indices: TensorData, updates: TensorData | None = None, *, axis: int = 0, reduction: str = ""
) -> None:
    """Validate a gather or a scatter whose indices address `axis`."""
    validate_indices(indices, (x.shape[normalize_axis(axis, x.ndim)],))


def validate_nd_indices(
    x: TensorData, indices: TensorData, updates: TensorData | None = None, *, batch_dims: int = 0, reduction: str = ""
) -> None:
    """Validate a gather or a scatter whose indices are tuples of coordinates."""
    validate_indices(indices, get_tuple_extents(x.shape, indices.shape, batch_dims))


def _infer_gather_rank(node: Node) -> int | None:
    x_rank, index_rank = input_rank(0)(node), input_rank(1)(node)
    return x_rank - 1 + index_rank if x_rank and index_rank is not None else None


def _infer_gather_nd_rank(node: Node) -> int | None:
    x_rank, indices = input_rank(0)(node), node.get_input(1)
    if x_rank is None or indices is None:
        return None
    index_shape = indices.declared_shape if indices.constant is None else indices.constant.shape
    if not index_shape:
        return None
    inner_rank: int = x_rank - node.attributes.get("batch_dims", 0) - index_shape[-1]
    return len(index_shape) - 1 + inner_rank if inner_rank >= 0 else None


register_op(
    OpDef(
        "Gather",
        lower=lower_gather,
        evaluate=evaluate_gather,
        validate=validate_axis_indices,
        dtype=input_dtype(),
        rank=_infer_gather_rank,
        properties=OpProperty.PRESERVES_RANGE | OpProperty.SELECTS_ELEMENTS,
    )
)
register_op(
    OpDef(
        "GatherElements",
        lower=lower_gather_elements,
        validate=validate_axis_indices,
        dtype=input_dtype(),
        rank=input_rank(),
    )
)
register_op(
    OpDef(
        "GatherND",
        lower=lower_gather_nd,
        validate=validate_nd_indices,
        dtype=input_dtype(),
        rank=_infer_gather_nd_rank,
    )
)
