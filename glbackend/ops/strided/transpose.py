"""Transpose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.strided.permute import GLPermute
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_transpose(recorder: Recorder, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    permute = GLPermute(recorder.backend, range(x.ndim)[::-1] if perm is None else perm)
    (spec,) = permute.output_specs([x.spec])
    # Unlike the execution, `convert` returns a view if the permutation moves no element.
    return recorder.convert(StridedView.from_tensor(x).permute_axes(permute.dims), spec)


def evaluate_transpose(x: NDArray[Any], *, perm: Sequence[int] | None = None) -> NDArray[Any]:
    return np.transpose(x, perm)


def _infer_rank(node: Node) -> int | None:
    perm = node.attributes.get("perm")
    return input_rank()(node) if perm is None else len(perm)


register_op(
    OpDef(
        "Transpose",
        lower=lower_transpose,
        evaluate=evaluate_transpose,
        dtype=input_dtype(),
        rank=_infer_rank,
        properties=OpProperty.ANY_LAYOUT
        | OpProperty.SELECTS_ELEMENTS
        | OpProperty.STRIDED_VIEW
        | OpProperty.PRESERVES_RANGE,
    )
)
