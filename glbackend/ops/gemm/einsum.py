"""Einsum, as GEMMs of pairs of operands."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from glbackend.core.spec import MAX_RANK, Shape, check_rank
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.gemm.matmul import GLMatMul
from glbackend.executions.reduce.kernel import Reduction, reduce_tensor
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
_ELLIPSIS_LABELS = "01234567"
_MAX_OPERANDS = 32  # choosing the contraction order takes time proportional to their count to the fourth power


class _Operand(NamedTuple):
    """A contiguous tensor, viewed with one axis for each label. Axes of size 1 have no label, and so broadcast."""

    tensor: Tensor
    strides: dict[str, int]


def _make_operand(tensor: Tensor, labels: Sequence[str]) -> _Operand:
    strides: dict[str, int] = {}
    for label, size, stride in zip(labels, tensor.shape, StridedView.from_tensor(tensor).strides, strict=True):
        if size != 1:
            strides[label] = strides.get(label, 0) + stride  # a repeated label selects the diagonal
    return _Operand(tensor, strides)


def _parse_equation(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """Return one label for each axis of the inputs and of the output. An ellipsis expands to digits."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    matches = [_TERM.fullmatch(term) for term in (*left.split(","), right)]
    terms = [match.groups("") for match in matches if match]
    if not len(terms) == len(matches) == len(ranks) + 1:
        raise InvalidArgumentError(f"{equation!r} is not an equation for {len(ranks)} input(s)")
    input_labels = []
    for (head, dots, tail), rank in zip(terms, ranks, strict=False):
        ellipsis_rank = rank - len(head + tail)
        if ellipsis_rank < 0 or (ellipsis_rank and not dots):
            raise InvalidArgumentError(f"the term {head + dots + tail!r} does not fit an input of rank {rank}")
        input_labels.append(head + _ELLIPSIS_LABELS[MAX_RANK - ellipsis_rank :] + tail)
    counts = Counter("".join(input_labels))
    ellipsis = "".join(label for label in _ELLIPSIS_LABELS if label in counts)
    head, dots, tail = terms[-1]
    free_labels = "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    output_labels = head + (ellipsis if dots else "") + tail if arrow else ellipsis + free_labels
    if len(set(output_labels)) < len(output_labels) or not set(output_labels) <= set(counts):
        raise InvalidArgumentError(f"the output of {equation!r} has a label twice, or one that no input has")
    check_rank(len(output_labels))
    return input_labels, output_labels


def _resolve_label_sizes(input_labels: Sequence[str], shapes: Sequence[Shape]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for labels, shape in zip(input_labels, shapes, strict=True):
        operand_sizes = dict(zip(labels, shape, strict=True))
        for label, size in zip(labels, shape, strict=True):
            previous_size = sizes.get(label, 1)
            if operand_sizes[label] != size or (previous_size != size and 1 not in (previous_size, size)):
                raise InvalidArgumentError(f"shapes {[list(shape) for shape in shapes]} do not fit the equation")
            sizes[label] = size if previous_size == 1 else previous_size
    return sizes


class _Contractor:
    """Records the reductions and contractions of operands whose labels have `sizes`."""

    def __init__(self, recorder: Recorder, sizes: Mapping[str, int]) -> None:
        self.recorder, self.sizes = recorder, sizes

    def count_elements(self, labels: Collection[str]) -> int:
        return math.prod(self.sizes[label] for label in labels)

    def arrange_axes(self, x: _Operand, labels: Sequence[str]) -> Tensor:
        """Return a contiguous tensor with the axes `labels`; those that x lacks have size 1."""
        shape = tuple(self.sizes[label] if label in x.strides else 1 for label in labels)
        return self.recorder.convert(StridedView(x.tensor, shape, tuple(x.strides.get(label, 0) for label in labels)))

    def reduce_operand(self, x: _Operand, live_labels: Collection[str]) -> _Operand:
        """Sum over the labels that are not live."""
        labels = list(x.strides)
        axes = [axis for axis, label in enumerate(labels) if label not in live_labels]
        if not axes:
            return x
        return _make_operand(reduce_tensor(self.recorder, Reduction("sum"), self.arrange_axes(x, labels), axes), labels)

    def contract_pair(self, a: _Operand, b: _Operand, live_labels: Collection[str]) -> _Operand:
        """Multiply, and sum over the shared labels that are not live."""
        shared = [label for label in a.strides if label in b.strides]
        batch, k = ([label for label in shared if (label in live_labels) == is_live] for is_live in (True, False))
        m, n = ([label for label in x.strides if label not in shared] for x in (a, b))
        left = self.arrange_axes(a, batch + m + k).view_with_shape(*map(self.count_elements, (batch, m, k)))
        right = self.arrange_axes(b, batch + k + n).view_with_shape(*map(self.count_elements, (batch, k, n)))
        if not k:
            y = apply_expression(self.recorder, left, right, expression=make_call("multiply", *make_inputs(2)))
        else:
            y = self.recorder.apply(GLMatMul(self.recorder.backend), left, right)
        labels = batch + m + n
        return _make_operand(self.recorder.reshape(y, *(self.sizes[label] for label in labels)), labels)


def lower_einsum(recorder: Recorder, *tensors: Tensor, equation: str) -> Tensor:
    if len(tensors) > _MAX_OPERANDS:
        raise UnsupportedError(f"{len(tensors)} operands exceed the limit of {_MAX_OPERANDS}")
    input_labels, output_labels = _parse_equation(equation, [x.ndim for x in tensors])
    if len({x.dtype for x in tensors}) > 1:
        raise InvalidArgumentError(f"the inputs must have one dtype, got {', '.join(x.dtype.name for x in tensors)}")
    contractor = _Contractor(recorder, _resolve_label_sizes(input_labels, [x.shape for x in tensors]))
    operands = list(map(_make_operand, tensors, input_labels))

    def get_live_labels(*excluded: int) -> set[str]:
        """Return the labels of the output and of the operands whose indices are not `excluded`."""
        return {*output_labels, *(label for i, x in enumerate(operands) if i not in excluded for label in x.strides)}

    def get_result_size(pair: tuple[int, int]) -> int:
        labels = {*operands[pair[0]].strides, *operands[pair[1]].strides}
        return contractor.count_elements(labels & get_live_labels(*pair))

    operands = [contractor.reduce_operand(x, get_live_labels(index)) for index, x in enumerate(operands)]
    while len(operands) > 1:
        first, second = min(itertools.combinations(range(len(operands)), 2), key=get_result_size)
        operands[first] = contractor.contract_pair(operands[first], operands[second], get_live_labels(first, second))
        del operands[second]
    return contractor.arrange_axes(operands[0], output_labels)


def _infer_rank(node: Node) -> int | None:
    ranks = [x.rank for x in node.inputs if x and x.rank is not None]
    return len(_parse_equation(node.attributes["equation"], ranks)[1]) if len(ranks) == len(node.inputs) else None


register_op(OpDef("Einsum", lower=lower_einsum, dtype=input_dtype(), rank=_infer_rank))
