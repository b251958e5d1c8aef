"""Records softmax(score(q · kᵀ)) · v: with the fused kernel where that pays, and otherwise as separate dispatches."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glbackend.core.spec import BOOL, FLOAT16, FLOAT32, TensorSpec, broadcast_shapes
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.attention.kernel import choose_attention_tile, dispatch_attention, is_vec4_aligned
from glbackend.executions.attention.masked_rows import MaskedRowHandling
from glbackend.executions.elementwise.elementwise import apply_expression, infer_result_spec
from glbackend.executions.elementwise.expression import Expression, make_cast, make_inputs
from glbackend.executions.gemm.matmul import GLMatMul
from glbackend.executions.normalization.softmax import GLSoftmax
from glbackend.executions.reduce.reduce import GLReduce
from glbackend.executions.strided.permute import GLPermute
from glbackend.runtime.recorder import Recorder


class ScaledView(NamedTuple):
    """The elements of `view`, multiplied by `scale`."""

    view: StridedView
    scale: float = 1.0

    def materialize(self, recorder: Recorder) -> Tensor:
        x = recorder.convert(self.view)
        return x if self.scale == 1 else apply_expression(recorder, x, expression=make_inputs(1)[0] * self.scale)


class AttentionProblem(NamedTuple):
    """Two matrix multiplications with a softmax between them. Any shapes that those accept are valid."""

    query: ScaledView
    transposed_key: ScaledView
    value: ScaledView
    score: Expression  # of query · transposed_key, followed by `score_operands`
    score_operands: Sequence[StridedView] = ()
    masked_rows: MaskedRowHandling = MaskedRowHandling()
    row_flags: Sequence[Tensor] = ()  # one tensor if `masked_rows` uses it
    get_softmax_axes: Callable[[int], range] = lambda rank: range(rank - 1, rank)  # from the rank of the scores
    output_perm: Sequence[int] | None = None


def record_attention(recorder: Recorder, problem: AttentionProblem, output: Tensor | None = None) -> Tensor:
    """Return the result, which is written to the contiguous tensor `output` if that is given."""
    y = _record_fused(recorder, problem, output)
    return _record_unfused(recorder, problem, output) if y is None else y


def _infer_score_spec(problem: AttentionProblem) -> TensorSpec | None:
    """Return the spec of the scores, or None unless the shapes and dtypes are ones that the fused kernel supports."""
    q, k, v = matrices = problem.query.view, problem.transposed_key.view, problem.value.view
    if min(len(x.shape) for x in matrices) < 2 or q.shape[-1] != k.shape[-2] or k.shape[-1] != v.shape[-2]:
        return None
    product = TensorSpec((*broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-1]), q.tensor.dtype)
    operand_specs = [TensorSpec(x.shape, x.tensor.dtype) for x in problem.score_operands]
    scores = infer_result_spec(problem.score, [product, *operand_specs])
    dtypes = {scores.dtype, *(x.tensor.dtype for x in matrices)}
    if scores.shape[-2:] != product.shape[-2:] or not dtypes <= {FLOAT16, FLOAT32}:
        return None
    rank = len(scores.shape)
    return scores if problem.get_softmax_axes(rank).start == rank - 1 else None


def _record_fused(recorder: Recorder, problem: AttentionProblem, output: Tensor | None) -> Tensor | None:
    """Return None, and record nothing, if the fused kernel does not support `problem` or would be slower."""
    q, k, v = problem.query.view, problem.transposed_key.view, problem.value.view
    casts = problem.masked_rows.casts
    if (scores := _infer_score_spec(problem)) is None or not {FLOAT32, v.tensor.dtype}.issuperset(casts):
        return None
    batch_shape, (query_count, key_count) = broadcast_shapes(scores.shape[:-2], v.shape[:-2]), scores.shape[-2:]
    flag_shape = (*batch_shape, query_count, 1)
    if any(x.dtype != BOOL or broadcast_shapes(x.shape, flag_shape) != flag_shape for x in problem.row_flags):
        return None
    shape = (*batch_shape, query_count, v.shape[-1])
    axes = range(len(shape))
    perm = list(axes if problem.output_perm is None else problem.output_perm)
    tile = choose_attention_tile(recorder, math.prod(batch_shape), query_count, key_count, q.shape[-1], v.shape[-1])
    if tile is None or sorted(perm) != list(axes):
        return None
    matrices = [q, transpose_last_axes(k), v]
    if q.shape[-1] % 4 == v.shape[-1] % 4 == 0:
        matrices = [x if is_vec4_aligned(x) else StridedView.from_tensor(recorder.convert(x)) for x in matrices]
    y = recorder.scratch([shape[axis] for axis in perm], v.tensor.dtype) if output is None else output
    operands = [*problem.score_operands, *map(StridedView.from_tensor, problem.row_flags)]
    dispatch_attention(
        recorder,
        tile,
        [
            *(x.broadcast_to((*batch_shape, *x.shape[-2:])) for x in matrices),
            StridedView.from_tensor(y).permute_axes([*map(perm.index, axes)]),
        ],
        [_make_contiguous(recorder, x).broadcast_to((*batch_shape, query_count, key_count)) for x in operands],
        problem.score,
        problem.masked_rows,
        product_scale=problem.query.scale * problem.transposed_key.scale,
        value_scale=problem.value.scale,
        round_weights=FLOAT16 in casts and scores.dtype != FLOAT16,
    )
    return y


def _record_unfused(recorder: Recorder, problem: AttentionProblem, output: Tensor | None) -> Tensor:
    backend = recorder.backend
    q, k, v = (x.materialize(recorder) for x in (problem.query, problem.transposed_key, problem.value))
    operands = [_to_tensor(recorder, x) for x in problem.score_operands]
    product, *operand_inputs = make_inputs(1 + len(operands))
    score = problem.score
    if q.dtype == FLOAT16:  # as in the fused kernel, the scores are float32 and so do not overflow
        score = score.substitute([make_cast(product, FLOAT32), *operand_inputs])
    scores = recorder.apply(GLMatMul(backend, epilogue=score), q, k, *operands)
    weights = recorder.apply(GLSoftmax(backend, tuple(problem.get_softmax_axes(scores.ndim))), scores)
    if problem.masked_rows != MaskedRowHandling():
        row_values = problem.row_flags
        if problem.masked_rows.zeroed == "fully_masked":
            row_values = [recorder.apply(GLReduce(backend, "max", -1, keepdims=True), scores)]
        weights = apply_expression(recorder, weights, *row_values, expression=problem.masked_rows.make_expression())
    weighted_sum = GLMatMul(backend, epilogue=make_cast(product, problem.value.view.tensor.dtype))
    if problem.output_perm is None:
        return recorder.apply_all(weighted_sum, [weights, v], None if output is None else [output])[0]
    y, permute = recorder.apply(weighted_sum, weights, v), GLPermute(backend, problem.output_perm)
    if output is not None:
        return recorder.apply_all(permute, [y], [output])[0]
    (spec,) = permute.output_specs([y.spec])
    return recorder.convert(StridedView.from_tensor(y).permute_axes(permute.dims), spec)  # a view if no element moves


def transpose_last_axes(x: StridedView) -> StridedView:
    rank = len(x.shape)
    return x.permute_axes([*range(rank - 2), rank - 1, rank - 2])


def _make_contiguous(recorder: Recorder, x: StridedView) -> StridedView:
    """Return `x` as a view of a contiguous tensor."""
    return x if x.tensor.spec.is_contiguous else StridedView.from_tensor(recorder.convert(x))


def _to_tensor(recorder: Recorder, x: StridedView) -> Tensor:
    """Return the tensor itself, in whatever layout it has, if `x` is all of it."""
    return x.tensor if x[1:] == StridedView.from_tensor(x.tensor)[1:] else recorder.convert(x)
