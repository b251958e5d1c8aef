"""Trilu."""

from numpy.typing import ArrayLike

from glbackend.core.arguments import to_int_list, to_scalar
from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.trilu import GLTrilu
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_trilu(recorder: Recorder, x: Tensor, k: ArrayLike | None = None, *, upper: int = 1) -> Tensor:
    diagonal = 0 if k is None else to_int_list(to_scalar("k", k))[0]
    min_diagonal, max_diagonal = (diagonal, None) if upper else (None, diagonal)
    return recorder.apply(GLTrilu(recorder.backend, x.shape, min_diagonal, max_diagonal), x)


register_op(OpDef("Trilu", lower=lower_trilu, static_inputs=("k",), dtype=input_dtype(), rank=input_rank()))
