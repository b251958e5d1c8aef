"""Compares random chains of `functional` calls, eager and compiled, with NumPy and with fresh plans.

python -m tests.fuzz.eager_differential FIRST_SEED COUNT [--jobs N]
"""

import warnings
from typing import NamedTuple

import numpy as np

from glbackend import functional
from tests.fuzz.eager_calls import NUMPY_FUNCTIONAL, draw_call
from tests.fuzz.fresh_plans import call_with_fresh_plans
from tests.fuzz.runner import run_seeds
from tests.fuzz.size_sequences import draw_size_sequence, limit_element_count

MIN_RUN_COUNT = 20
_DRAWN_RUN_COUNT = 26  # NumPy rejects some shapes
_MAX_ELEMENTS = 100_000
_TOLERANCE = 2e-5  # relative to the largest intermediate value


class Run(NamedTuple):
    arguments: list  # the first array, and a list of operands for each call
    expected: np.ndarray  # float64
    max_magnitude: float


def generate_chain(seed):
    """Return one to four calls, and at least `MIN_RUN_COUNT` runs by their index in the size sequences."""
    rng, axes = np.random.default_rng(seed), []

    def draw_sizes(dynamic_probability):
        sizes = draw_size_sequence(rng, _DRAWN_RUN_COUNT, int(rng.choice([9, 33, 65, 257])), axes)
        return sizes if rng.random() < dynamic_probability else [max(1, sizes[0])] * len(sizes)

    for axis in range(rng.integers(1, 5)):
        axes.append(draw_sizes(0.7 if axis else 1))
    shapes = limit_element_count(rng, axes, rng.choice([600, 4000]))
    axes[:] = map(list, zip(*shapes, strict=True))
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    calls, call_count = [], rng.integers(1, 5)
    runs = {index: Run([x], x.astype(np.float64), 1.0) for index, x in enumerate(arrays)}
    while len(calls) < call_count:
        call = draw_call(rng, next(iter(runs.values())).expected.ndim, draw_sizes(0.4))
        extended = {index: result for index, run in runs.items() if (result := _extend_run(rng, run, index, call))}
        if len(extended) >= MIN_RUN_COUNT:
            calls, runs = [*calls, call], extended
    return calls, runs


def _extend_run(rng, run, index, call):
    """Return `run` with `call` appended, or None if NumPy rejects its shapes or the result is too large."""
    operands = [rng.standard_normal(shape, np.float32) for shape in call.get_operand_shapes(run.expected.shape, index)]
    try:
        with warnings.catch_warnings(action="error"):
            y = call.function(NUMPY_FUNCTIONAL, run.expected, *operands)
    except (ValueError, IndexError, RuntimeWarning):
        return None
    max_magnitude = np.abs(y).max(initial=run.max_magnitude)
    return Run([*run.arguments, operands], y, max_magnitude) if y.size <= _MAX_ELEMENTS else None


def check_chain(calls, runs, backend):
    """Run every shape eagerly and through one compiled function, and then the first shape again."""

    def apply_calls(x, *operand_lists):
        for call, operands in zip(calls, operand_lists, strict=True):
            x = call.function(functional, x, *operands)
        return x

    def run_on_device(function, arguments):
        operand_lists = [list(map(backend.tensor, operands)) for operands in arguments[1:]]
        return function(backend.tensor(arguments[0]), *operand_lists).numpy()

    compiled = backend.compile(apply_calls)
    sequence = [*runs.values(), runs[min(runs)]]
    for index, (arguments, expected, max_magnitude) in enumerate(sequence):
        for mode, function, fresh_function in (
            ("eager", apply_calls, apply_calls),
            ("compiled", compiled, backend.compile(apply_calls)),
        ):
            description = (
                f"the {mode} result for the last of {[run.arguments[0].shape for run in sequence[: index + 1]]}"
            )
            y = run_on_device(function, arguments)
            assert (y.dtype, y.shape) == (np.float32, expected.shape), f"{description} is {y.dtype}{y.shape}"
            difference = np.abs(y - expected).max(initial=0)
            assert difference <= _TOLERANCE * max_magnitude, f"{description} differs from NumPy's by {difference:.3g}"
            fresh = call_with_fresh_plans(backend, run_on_device, fresh_function, arguments)
            assert (y.shape, y.tobytes()) == (fresh.shape, fresh.tobytes()), (
                f"{description} differs from a fresh plan's"
            )


def check_seed(seed, backend):
    """Return a report on the failure of the chain of `seed`, or None."""
    calls, runs = generate_chain(seed)
    try:
        check_chain(calls, runs, backend)
    except Exception as error:
        return f"{[call.name for call in calls]}: {type(error).__name__}: {error}"
    return None


if __name__ == "__main__":
    raise SystemExit(run_seeds(__doc__, check_seed))
