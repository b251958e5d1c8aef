"""ScatterElements, its former name Scatter, and ScatterND."""

from collections.abc import Callable

from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.scatter import SCATTER_REDUCTIONS, GLScatter
from glbackend.ops.attributes import restrict_attributes
from glbackend.ops.indexing.gather import validate_axis_indices, validate_nd_indices
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_scatter_elements(
    recorder: Recorder, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return recorder.apply(GLScatter(recorder.backend, axis, "elements", reduction), x, indices, updates)


def lower_scatter_nd(
    recorder: Recorder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    return recorder.apply(GLScatter(recorder.backend, mode="nd", reduction=reduction), x, indices, updates)


def _define_op(name: str, lower: Callable[..., Tensor], validate: Callable[..., None]) -> OpDef:
    return OpDef(
        name,
        lower=lower,
        validate=validate,
        check_support=restrict_attributes(reduction=SCATTER_REDUCTIONS),
        dtype=input_dtype(),
        rank=input_rank(),
    )


register_op(_define_op("Scatter", lower_scatter_elements, validate_axis_indices))
register_op(_define_op("ScatterElements", lower_scatter_elements, validate_axis_indices))
register_op(_define_op("ScatterND", lower_scatter_nd, validate_nd_indices))
