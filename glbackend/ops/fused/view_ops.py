"""Chains of operators that slice, permute, reshape and scale a tensor, applied as strides and a scale with no copy."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from glbackend.core.arguments import to_shape
from glbackend.core.spec import Shape, TensorSpec, broadcast_shapes, compute_strides, normalize_axis
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.attention.problem import ScaledView
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.strided.permute import GLPermute
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import call_op_function
from glbackend.ops.strided.reshape import infer_shape
from glbackend.ops.strided.slice import compute_slice_ranges
from glbackend.ops.strided.split import compute_split_bounds, validate_output_count
from glbackend.runtime.recorder import Recorder

_MIN_SCALE, _MAX_SCALE = 1e-15, 1e15  # the scales of queries and keys are multiplied, and must stay within float32


class ViewOp(NamedTuple):
    """A node that a fused node has absorbed: one with `OpProperty.STRIDED_VIEW`, or an Elementwise node that scales.

    Its first input is the tensor. The next `argument_count` inputs are shape-derived, and so are host arrays.
    """

    op: str
    attributes: tuple[tuple[str, Any], ...]
    argument_count: int
    output_index: int


type ViewChain = tuple[ViewOp, ...]  # in the order of application


def is_scaled(chain: ViewChain) -> bool:
    return any(view_op.op == ELEMENTWISE for view_op in chain)


def find_scale(expression: Expression, other_inputs: Sequence[float]) -> float | None:
    """Return the c for which `expression` is c times its first input, given the values of its other inputs."""
    terms: list[tuple[bool, float]] = []  # whether a term is a multiple of the first input, and its factor or value
    for term in expression.terms:
        if term.op == "input":
            terms.append((True, 1.0) if term.value == 0 else (False, other_inputs[term.value - 1]))
        elif term.op == "literal" and term.value.rank <= 1:
            terms.append((False, float(term.value.array.item())))
        elif term.op in ("multiply", "divide", "add"):
            (a_is_multiple, a), (b_is_multiple, b) = (terms[index] for index in term.arguments)
            if term.op == "multiply" and a_is_multiple != b_is_multiple:
                terms.append((True, a * b))
            elif a_is_multiple and not b_is_multiple and (term.op, b == 0) in (("divide", False), ("add", True)):
                terms.append((True, a / (b or 1)))
            else:
                return None
        else:
            return None
    is_multiple, factor = terms[-1]
    return factor if is_multiple else None


def apply_view_chains(
    recorder: Recorder, bases: Iterable[Tensor], chains: Sequence[ViewChain], arguments: Sequence[Any]
) -> list[ScaledView]:
    """Apply each chain to its base tensor. `arguments` holds those of all the chains' operators, in order."""
    remaining = iter(arguments)
    results = []
    for base, chain in zip(bases, chains, strict=True):
        x = ScaledView(StridedView.from_tensor(base))
        for view_op in chain:
            x = _apply_view_op(recorder, x, view_op, list(itertools.islice(remaining, view_op.argument_count)))
        results.append(x)
    return results


def _apply_view_op(recorder: Recorder, x: ScaledView, view_op: ViewOp, arguments: Sequence[Any]) -> ScaledView:
    attributes = dict(view_op.attributes)
    if view_op.op == ELEMENTWISE:
        return _apply_scale(recorder, x, attributes["expression"], arguments)
    if view_op.op in _STRIDE_FUNCTIONS:
        views = call_op_function(_STRIDE_FUNCTIONS[view_op.op], (x.view, *arguments), attributes)
        return ScaledView(views[view_op.output_index], x.scale)
    shape = infer_shape(view_op.op, x.view.shape, *arguments, **attributes)  # any other view operator is a reshape
    return ScaledView(_reshape_view(recorder, x.view, shape), x.scale)


def _apply_scale(
    recorder: Recorder, x: ScaledView, expression: Expression, arguments: Sequence[NDArray[Any]]
) -> ScaledView:
    rank = len(x.view.shape)  # a literal of rank 1 would change the shape of a scalar
    if x.view.tensor.dtype.kind == "f" and rank and all(array.size == 1 and array.ndim <= rank for array in arguments):
        scale = find_scale(expression, [float(array.item()) for array in arguments])
        if scale is not None and _MIN_SCALE < abs(scale * x.scale) < _MAX_SCALE:
            return ScaledView(x.view, scale * x.scale)
    y = apply_expression(recorder, x.materialize(recorder), *map(recorder.constant, arguments), expression=expression)
    return ScaledView(StridedView.from_tensor(y))


def _reshape_view(recorder: Recorder, x: StridedView, shape: Shape) -> StridedView:
    """Return a view with new strides, or a view of a copy if `shape` merges axes that are not adjacent in memory."""
    old_axes = [(size, stride) for size, stride in zip(x.shape, x.strides, strict=True) if size != 1]
    strides: list[int] = []
    run_size, stride = 1, 1  # what remains of the evenly strided run that is being divided, from its innermost axis
    for size in reversed(shape) if math.prod(shape) else ():
        while run_size % size:
            old_size, old_stride = old_axes.pop()
            if run_size > 1 and old_stride != run_size * stride:
                return StridedView.from_tensor(recorder.convert(x).view_with_shape(*shape))
            run_size, stride = run_size * old_size, stride if run_size > 1 else old_stride
        strides.append(stride)
        run_size, stride = run_size // size, stride * size
    return StridedView(x.tensor, shape, tuple(strides[::-1]) or compute_strides(shape), x.offset)


def _transpose_view(x: StridedView, *, perm: Sequence[int] | None = None) -> list[StridedView]:
    permute = GLPermute(x.tensor.backend, range(len(x.shape))[::-1] if perm is None else perm)
    permute.output_specs([TensorSpec(x.shape)])  # validates the rank
    return [x.permute_axes(permute.dims)]


def _slice_view(x: StridedView, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> list[StridedView]:
    for axis, indices in compute_slice_ranges(x.shape, starts, ends, axes, steps).items():
        x = x.slice_axis(axis, *indices)
    return [x]


def _split_view(
    x: StridedView, split: Any = None, *, axis: int = 0, num_outputs: int | None = None, output_count: int
) -> list[StridedView]:
    bounds = compute_split_bounds(x.shape, split, axis, validate_output_count(num_outputs, output_count))
    return [x.slice_axis(normalize_axis(axis, len(x.shape)), start, stop - start) for start, stop in bounds]


def _expand_view(x: StridedView, shape: Any) -> list[StridedView]:
    return [x.broadcast_to(broadcast_shapes(x.shape, to_shape(shape)))]


_STRIDE_FUNCTIONS: dict[str, Callable[..., list[StridedView]]] = {
    "Transpose": _transpose_view, "Slice": _slice_view, "Split": _split_view, "Expand": _expand_view,
}  # fmt: skip
