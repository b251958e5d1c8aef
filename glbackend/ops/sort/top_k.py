"""TopK."""

from typing import Any

from numpy.typing import NDArray

from glbackend.core.arguments import to_int_list
from glbackend.core.spec import INT64
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.sort.top_k import GLTopK
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_top_k(
    recorder: Recorder, x: Tensor, k: NDArray[Any] | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    k_values = to_int_list(k)
    if len(k_values) != 1:
        raise InvalidArgumentError(f"k must have one element, got {k_values}")
    return recorder.apply_all(GLTopK(recorder.backend, k_values[0], axis, largest=bool(largest)), [x])


register_op(OpDef("TopK", lower=lower_top_k, static_inputs=("k",), dtype=[input_dtype(), INT64], rank=input_rank()))
