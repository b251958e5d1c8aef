"""Scaled dot-product attention as an execution."""

import math
import numbers
from collections.abc import Sequence

import numpy as np

from glbackend.core.spec import BOOL, FLOAT32, TensorSpec, broadcast_shapes
from glbackend.core.strided_view import StridedView
from glbackend.core.symbolic.values import find_table
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.attention.masked_rows import MaskedRowHandling
from glbackend.executions.attention.problem import AttentionProblem, ScaledView, record_attention, transpose_last_axes
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.indexing.trilu import GLTrilu
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime


class GLAttention(Execution):
    """softmax(query · keyᵀ · scale + mask) · value, of the inputs [query, key, value] or [query, key, value, mask].

    query is [..., L, E], key is [..., S, E], value is [..., S, V] and the output is [..., L, V]. Their leading axes
    broadcast, and they have one floating-point dtype. float16 is computed in float32.

    mask broadcasts to [..., L, S]. A bool mask is true where a query attends to a key. A mask of float32 or of the
    query's dtype is added to the scaled scores. A query whose keys are all masked gives zeros.

    It takes one dispatch that never stores the scores where that is faster, and separate GEMMs otherwise.

    Args:
        backend: The backend that runs it.
        scale: The factor of the scores. The default is 1 / √E.
        is_causal: Whether query i attends only to the keys 0 to i. It combines with a mask.

    Raises:
        InvalidArgumentError: If `scale` is not a finite number, or if the inputs' count, shapes or dtypes are invalid.
    """

    def __init__(self, backend: Runtime, *, scale: float | None = None, is_causal: bool = False) -> None:
        super().__init__(backend)
        if scale is not None and not (isinstance(scale, numbers.Real) and math.isfinite(scale)):
            raise InvalidArgumentError(f"scale is {scale!r}, expected a finite number or None")
        self.scale = None if scale is None else float(scale)
        self.is_causal = bool(is_causal)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        if len(inputs) not in (3, 4):
            raise InvalidArgumentError(
                f"GLAttention got {len(inputs)} input(s), expected query, key, value and an optional mask"
            )
        query, key, value, *masks = inputs
        _validate_matrices(query, key, value)
        batch_shape = broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
        for mask in masks:
            _validate_mask(mask, TensorSpec((*batch_shape, query.shape[-2], key.shape[-2]), query.dtype))
        return [TensorSpec((*batch_shape, query.shape[-2], value.shape[-1]), query.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if not outputs[0].size:
            return
        query, key, value, *masks = map(StridedView.from_tensor, inputs)
        masked_rows = MaskedRowHandling(zeroed="fully_masked" if masks else "none")
        if self.is_causal:
            masks.append(self._make_causal_mask(query.shape[-2], key.shape[-2]))
        product, *mask_inputs = make_inputs(1 + len(masks))
        score = product * (max(query.shape[-1], 1) ** -0.5 if self.scale is None else self.scale)
        for mask, mask_input in zip(masks, mask_inputs, strict=True):
            score = (
                make_call("where", mask_input, score, -math.inf) if mask.tensor.dtype == BOOL else score + mask_input
            )
        matrices = ScaledView(query), ScaledView(transpose_last_axes(key)), ScaledView(value)
        record_attention(self, AttentionProblem(*matrices, score, masks, masked_rows), outputs[0])

    def _make_causal_mask(self, query_count: int, key_count: int) -> StridedView:
        """Return the lower triangle as a Toeplitz matrix, which stores one element for each diagonal."""
        if find_table(shape := (query_count + key_count, 1)):
            diagonals = self.apply(GLTrilu(self.backend, shape, 1 - query_count, None), self.constant(np.True_))
        else:
            diagonals = self.constant(np.arange(query_count + key_count) < query_count)
        return StridedView(diagonals, (query_count, key_count), (-1, 1), query_count - 1)


def _validate_matrices(query: TensorSpec, key: TensorSpec, value: TensorSpec) -> None:
    if query.dtype.kind != "f" or not query.dtype == key.dtype == value.dtype:
        raise InvalidArgumentError(
            f"query, key and value are {query.dtype}, {key.dtype} and {value.dtype}, expected one floating-point dtype"
        )
    shapes = [list(x.shape) for x in (query, key, value)]
    if min(map(len, shapes)) < 2 or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise InvalidArgumentError(
            f"query, key and value have the shapes {shapes[0]}, {shapes[1]} and {shapes[2]}, "
            "expected [..., L, E], [..., S, E] and [..., S, V]"
        )


def _validate_mask(mask: TensorSpec, scores: TensorSpec) -> None:
    if mask.dtype not in (BOOL, FLOAT32, scores.dtype):
        raise InvalidArgumentError(f"mask is {mask.dtype}, expected bool, float32 or the query's {scores.dtype}")
    sizes = zip(mask.shape[::-1], scores.shape[::-1], strict=False)
    if len(mask.shape) > len(scores.shape) or any(size not in (1, expected) for size, expected in sizes):
        raise InvalidArgumentError(
            f"mask has the shape {list(mask.shape)}, expected one that broadcasts to {list(scores.shape)}"
        )
