"""ArgMax and ArgMin."""

import functools

from glbackend.core.spec import INT64, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.reduce.kernel import Reduction, reduce_tensor
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_rank
from glbackend.runtime.recorder import Recorder


def _lower_arg_reduce(
    op: str, recorder: Recorder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    axis = normalize_axis(axis, x.ndim)
    reduction = Reduction(op, select_index="last" if select_last_index else "first")
    y = reduce_tensor(recorder, reduction, x, [axis], keepdims=bool(keepdims), dtype=INT64)
    if y.size and not x.size:
        raise InvalidArgumentError(f"axis {axis} of shape {list(x.shape)} is empty; expected at least one element")
    return y


def _infer_rank(node: Node) -> int | None:
    return input_rank(offset=0 if node.attributes.get("keepdims", 1) else -1)(node)


for _name, _op in {"ArgMax": "max", "ArgMin": "min"}.items():
    register_op(
        OpDef(
            _name,
            lower=functools.partial(_lower_arg_reduce, _op),
            dtype=INT64,
            rank=_infer_rank,
            properties=OpProperty.ANY_LAYOUT,
        )
    )
