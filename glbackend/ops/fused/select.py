"""A Gather at one constant scalar index, as a strided copy."""

from glbackend.core.spec import normalize_axis
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.device_errors import format_index_error
from glbackend.runtime.recorder import Recorder

SELECT = "glbackend.Select"


def lower_select(recorder: Recorder, x: Tensor, *, axis: int, index: int) -> Tensor:
    """The result is a view if `axis` has size 1."""
    axis = normalize_axis(axis, x.ndim)
    extent = x.shape[axis]
    if not -extent <= index < extent:
        raise InvalidArgumentError(format_index_error(index, -extent, extent - 1))
    view = StridedView.from_tensor(x).slice_axis(axis, index + extent * (index < 0), 1)
    return recorder.convert(view).view_with_shape(*x.shape[:axis], *x.shape[axis + 1 :])


register_op(
    OpDef(SELECT, lower=lower_select, dtype=input_dtype(), rank=input_rank(offset=-1), properties=OpProperty.ANY_LAYOUT)
)
