"""Reshaping, transposing and broadcasting: a view in an eager call, and a node in a trace."""

import functools
from typing import Any

from glbackend.core.selection import Selection
from glbackend.core.spec import Shape
from glbackend.core.tensor import Tensor
from glbackend.eager.apply import Operand, apply_op, is_eager_tensor, make_attribute_hashable
from glbackend.eager.operands import expand_sizes, get_shape
from glbackend.errors import InvalidArgumentError
from glbackend.executions.strided.permute import validate_permutation
from glbackend.ops.strided.reshape import infer_reshape_shape, infer_squeeze_shape, infer_unsqueeze_shape
from glbackend.runtime.views import get_selection, reshape_view, select_view

_infer_reshape = functools.lru_cache(maxsize=1024)(functools.partial(infer_reshape_shape, allowzero=1))
_infer_squeeze = functools.lru_cache(maxsize=1024)(infer_squeeze_shape)
_infer_unsqueeze = functools.lru_cache(maxsize=1024)(infer_unsqueeze_shape)


def reshape_tensor(x: Operand, shape: Any) -> Tensor:
    if is_eager_tensor(x):
        return reshape_view(x, _infer_reshape(x.shape, make_attribute_hashable("shape", shape)))
    return apply_op("Reshape", x, shape=shape, allowzero=1)


def squeeze_tensor(x: Operand, axes: Any) -> Tensor:
    if is_eager_tensor(x):
        return reshape_view(x, _infer_squeeze(x.shape, make_attribute_hashable("axis", axes)))
    return apply_op("Squeeze", x, axes=axes)


def unsqueeze_tensor(x: Operand, axes: Any) -> Tensor:
    if is_eager_tensor(x):
        return reshape_view(x, _infer_unsqueeze(x.shape, make_attribute_hashable("axis", axes)))
    return apply_op("Unsqueeze", x, axes=axes)


def permute_tensor(x: Operand, dims: Any) -> Tensor:
    dims = None if dims is None else expand_sizes("dims", dims, 1)
    if is_eager_tensor(x):
        return select_view(x, _permute_selection(get_selection(x), dims))
    return apply_op("Transpose", x, perm=dims)


def broadcast_tensor(x: Operand, shape: Shape) -> Tensor:
    old_shape = get_shape(x)
    size_pairs = zip(old_shape[::-1], shape[::-1], strict=False)
    if len(old_shape) > len(shape) or min(shape, default=0) < 0 or any(old not in (1, new) for old, new in size_pairs):
        raise InvalidArgumentError(f"cannot broadcast {list(old_shape)} to {list(shape)}")
    if is_eager_tensor(x):
        return select_view(x, get_selection(x).broadcast_to(shape), read_only=True)
    return apply_op("Expand", x, shape=shape)


@functools.lru_cache(maxsize=1024)
def _permute_selection(selection: Selection, dims: Any) -> Selection:
    rank = len(selection.shape)
    axes = validate_permutation(range(rank)[::-1] if dims is None else dims)
    if len(axes) != rank:
        raise InvalidArgumentError(f"dims must have {rank} entries for a tensor of rank {rank}, not {dims}")
    return selection.permute_axes(axes)
