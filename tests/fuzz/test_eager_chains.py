"""A few random chains of `functional` calls. `python -m tests.fuzz.eager_differential` runs any number."""

import pytest

from tests.fuzz import eager_differential


@pytest.mark.parametrize("seed", range(5))
def test_seeded_chain_matches_numpy_and_fresh_plans(backend, seed):
    assert not (failure := eager_differential.check_seed(seed, backend)), failure


def test_check_chain_detects_a_small_error(backend):
    calls, runs = eager_differential.generate_chain(0)
    runs = {index: run._replace(expected=run.expected + 1e-4 * run.max_magnitude) for index, run in runs.items()}
    with pytest.raises(AssertionError, match="differs from NumPy"):
        eager_differential.check_chain(calls, runs, backend)
