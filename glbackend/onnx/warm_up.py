"""The sample inputs of `InferenceSession.warm_up`."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glbackend.core.spec import FLOAT32
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.onnx.signature import NodeArg

type InputShapes = Mapping[str, Sequence[int | range] | np.ndarray | Tensor]

_MAX_EXHAUSTIVE_COUNT = 64
_MAX_CORNER_COUNT = 16
_STABLE_RUN_COUNT = 32  # sampling ends once so many consecutive runs have compiled no program
_MAX_RANDOM_COUNT = 512


def generate_warm_up_feeds(
    inputs: Sequence[NodeArg], shapes: InputShapes | Iterable[InputShapes], count_programs: Callable[[], int]
) -> Iterator[dict[str, Any]]:
    """Yield feeds of ones. The caller runs each before it takes the next."""
    dtypes = {x.name: x.dtype or FLOAT32 for x in inputs}
    fixed_shapes = {x.name: x.shape for x in inputs if x.has_rank and all(isinstance(size, int) for size in x.shape)}
    for item in shapes if isinstance(shapes, Iterable) and not isinstance(shapes, Mapping) else [shapes]:
        if not isinstance(item, Mapping):
            raise InvalidArgumentError(f"shapes must be a dict with keys from {list(dtypes)}, or a list of those")
        arrays = {name: x for name, x in item.items() if isinstance(x, np.ndarray | Tensor)}
        axes = {name: _list_axes(name, x) for name, x in {**fixed_shapes, **item}.items() if name not in arrays}
        distinct_axes = list(dict.fromkeys(itertools.chain(*axes.values())))
        for sample in _sample_sizes([sizes for _, sizes in distinct_axes], count_programs):
            sizes = dict(zip(distinct_axes, sample, strict=True))
            yield arrays | {name: np.ones([sizes[x] for x in axes[name]], dtypes.get(name)) for name in axes}


def _list_axes(name: str, shape: Any) -> list[tuple[int, range]]:
    """Return each axis's index and its sizes, in ascending order."""
    items = shape if isinstance(shape, list | tuple) else [None]
    ranges: list[Any] = [range(x, x + 1) if isinstance(x, int | np.integer) else x for x in items]
    if not all(isinstance(x, range) and x and x.start >= 0 and x.step > 0 for x in ranges):
        raise InvalidArgumentError(f"the shape of {name!r} must hold sizes or ascending ranges of sizes, not {shape!r}")
    return list(enumerate(ranges))


def _sample_sizes(ranges: Sequence[range], count_programs: Callable[[], int]) -> Iterator[Sequence[int]]:
    """The largest sizes come first, so that memory is reserved once."""
    if math.prod(map(len, ranges)) <= _MAX_EXHAUSTIVE_COUNT:
        yield from itertools.product(*map(reversed, ranges))
        return
    yield from itertools.islice(itertools.product(*[dict.fromkeys([x[-1], x[0]]) for x in ranges]), _MAX_CORNER_COUNT)
    generator, stable_count = random.Random(0), 0
    for index in range(_MAX_RANDOM_COUNT):
        program_count = count_programs()
        # Kernels change most often among small sizes, so every second sample is uniform in the logarithm.
        yield [x[int(len(x) ** generator.random()) - 1] if index % 2 else generator.choice(x) for x in ranges]
        stable_count = (stable_count + 1) * (count_programs() == program_count)
        if stable_count == _STABLE_RUN_COUNT:
            return
