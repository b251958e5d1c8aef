"""Compares a result with its reference, for the autotuner and for `glbackend check`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DEFAULT_TOLERANCE, FLOAT16_TOLERANCE = 1e-4, 1e-2


class Comparison(NamedTuple):
    """The fields are keys of the command line's JSON."""

    matches: bool
    error: float  # the relative L2 error, or the fraction of elements that fail an exact comparison
    detail: str


def compare_arrays(actual: NDArray[Any], expected: NDArray[Any], tolerance: float | None) -> Comparison:
    """Compare finite floats by their relative L2 error, and all other elements exactly.

    A `tolerance` of None selects the default for the dtype.
    """
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        detail = f"got {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
        return Comparison(False, math.inf, detail)
    is_float = expected.dtype.kind == "f"
    finite_mask = np.isfinite(actual) & np.isfinite(expected) if is_float else np.zeros(expected.shape, bool)
    unequal_mask = (actual != expected) & ((actual == actual) | (expected == expected))  # two NaNs are equal
    mismatch_count = int(np.count_nonzero(unequal_mask[~finite_mask]))
    if mismatch_count or not is_float:
        problem = "differ in being NaN or infinite" if is_float else "values differ"
        detail = f"{mismatch_count:,} of {expected.size:,} {problem}"
        return Comparison(not mismatch_count, mismatch_count / max(expected.size, 1), detail)
    reference = expected[finite_mask].astype(np.float64)
    difference = actual[finite_mask] - reference
    error = float(np.linalg.norm(difference)) / max(float(np.linalg.norm(reference)), 1e-30)
    tolerance = tolerance or (FLOAT16_TOLERANCE if expected.dtype == np.float16 else DEFAULT_TOLERANCE)
    return Comparison(error <= tolerance, error, f"largest difference {np.abs(difference).max(initial=0):.3g}")
