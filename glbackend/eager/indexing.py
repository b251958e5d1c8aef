"""NumPy's basic indexing: a view in an eager call, and Slice, Squeeze and Unsqueeze nodes in a trace."""

import functools
import operator
from types import EllipsisType, NoneType
from typing import Any

from glbackend.core.selection import Selection
from glbackend.core.spec import Shape
from glbackend.core.tensor import Tensor
from glbackend.eager.apply import apply_op, is_eager_tensor
from glbackend.eager.calls import MAX_SIZE
from glbackend.eager.operands import convert_to_array
from glbackend.eager.shape_views import broadcast_tensor, reshape_tensor
from glbackend.eager.tracer import TracedTensor
from glbackend.errors import InvalidArgumentError
from glbackend.runtime.views import check_writable, get_selection, select_view

_UNPAIRED_TYPES = frozenset([EllipsisType, NoneType])  # index items that do not correspond to one axis
_apply_index = functools.lru_cache(maxsize=1024)(Selection.apply_index)


def index_tensor(x: Tensor, key: Any) -> Tensor:
    """`x[key]`, for integers, slices, None and one ellipsis."""
    if is_eager_tensor(x):
        return select_view(x, _apply_index(get_selection(x), _normalize_key(key, x.spec.shape)))
    if isinstance(x, TracedTensor):
        x.validate_shape(functools.partial(_normalize_key, key))
    else:
        _normalize_key(key, x.shape)
    return _trace_index(x, _expand_key(key, x.ndim))


def assign_index(x: Tensor, key: Any, value: Any) -> None:
    """`x[key] = value`. As in NumPy, `value` is cast and broadcast, and may overlap the target."""
    check_writable(x)
    backend, target = x.backend, index_tensor(x, key)
    if not isinstance(value, Tensor):
        value = backend.tensor(convert_to_array(value, x.dtype))
    backend.check_ownership([value])
    if value.dtype != x.dtype:
        value = apply_op("Cast", value, to=x.dtype)
    extra_rank = value.ndim - target.ndim
    if extra_rank > 0 and set(value.shape[:extra_rank]) == {1}:
        value = reshape_tensor(value, value.shape[extra_rank:])
    backend.copy(broadcast_tensor(value, target.shape), target)


def _normalize_key(key: Any, shape: Shape) -> tuple[int | range | None, ...]:
    """Return an in-range index or range for each axis, with None for each new axis."""
    items = key if isinstance(key, tuple) else (key,)
    if len(items) == len(shape) and _UNPAIRED_TYPES.isdisjoint(map(type, items)):
        return tuple(map(_normalize_item, items, shape))
    sizes = iter(shape)
    return tuple(
        [None if item is None else _normalize_item(item, next(sizes)) for item in _expand_key(key, len(shape))]
    )


def _expand_key(key: Any, rank: int) -> tuple[Any, ...]:
    """Return an item for each axis, with None for each new axis."""
    items = key if isinstance(key, tuple) else (key,)
    item_types = tuple(map(type, items))
    ellipsis_count = item_types.count(EllipsisType)
    omitted_count = rank - len(items) + ellipsis_count + item_types.count(NoneType)
    if omitted_count < 0 or ellipsis_count > 1:
        raise InvalidArgumentError(
            f"index {key!r} is invalid for a tensor of rank {rank}: "
            "expected at most one item for each axis, and at most one ellipsis"
        )
    start = item_types.index(EllipsisType) if ellipsis_count else len(items)
    return (*items[:start], *[slice(None)] * omitted_count, *items[start + 1 :])


def _normalize_item(item: Any, size: int) -> int | range:
    try:
        if isinstance(item, slice):
            return range(size)[item]
        if not isinstance(item, bool):
            return range(size)[operator.index(item)]
    except IndexError:
        raise InvalidArgumentError(f"index {item} is out of range for an axis of size {size}") from None
    except (TypeError, ValueError):
        pass
    raise InvalidArgumentError(f"{item!r} is not an integer or a valid slice; `take` accepts a tensor of indices")


def _trace_index(x: Tensor, items: tuple[Any, ...]) -> Tensor:
    """Apply valid `items` with nodes that hold for any sizes. Squeeze raises for an integer that is out of range."""
    axis_items = [item for item in items if item is not None]
    bounds = [(axis, *_get_bounds(x, axis, item)) for axis, item in enumerate(axis_items) if item != slice(None)]
    if bounds:
        axes, starts, ends, steps = zip(*bounds, strict=True)
        x = apply_op("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps)
    if removed_axes := [axis for axis, item in enumerate(axis_items) if not isinstance(item, slice)]:
        x = apply_op("Squeeze", x, axes=removed_axes)
    result_items = [item for item in items if item is None or isinstance(item, slice)]
    if new_axes := [axis for axis, item in enumerate(result_items) if item is None]:
        x = apply_op("Unsqueeze", x, axes=new_axes)
    return x if bounds or new_axes else apply_op("Identity", x)


def _get_bounds(x: Tensor, axis: int, item: Any) -> tuple[int, int, int]:
    """Return the start, the end and the step with which a Slice node selects `item` on `axis`."""
    if not isinstance(item, slice):
        index = operator.index(item)
        return index, index + 1 or MAX_SIZE, 1
    step = _clamp_bound(item.step, 1)
    start = _clamp_bound(item.start, 0 if step > 0 else -1)
    if step < 0 and start < -1 and start < -x.shape[axis]:  # Slice would clamp it to the first element
        return 0, 0, step
    return start, _clamp_bound(item.stop, MAX_SIZE if step > 0 else -MAX_SIZE), step


def _clamp_bound(bound: Any, default: int) -> int:
    return default if bound is None else max(-MAX_SIZE, min(operator.index(bound), MAX_SIZE))
