"""Selecting several items of a sequence in one call, for the hot paths of planning and replay."""

import functools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

type TupleGetter = Callable[[Sequence[Any]], tuple[Any, ...]]


@functools.lru_cache(maxsize=4096)
def make_tuple_getter(*indices: int) -> TupleGetter:
    """Return a getter like `itemgetter(*indices)` that gives a tuple for any number of indices."""
    if len(indices) == 1:
        (index,) = indices
        return lambda items: (items[index],)
    return itemgetter(*indices) if indices else lambda items: ()
