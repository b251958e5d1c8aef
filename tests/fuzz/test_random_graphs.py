"""A few random graphs. `python -m tests.fuzz.differential` runs any number."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import differential
from tests.fuzz.device_profiles import create_backends, select_profile
from tests.fuzz.fresh_plans import run_with_fresh_executor
from tests.fuzz.graph_builder import RUN_COUNT, RandomGraphBuilder


@pytest.fixture(scope="module")
def backends(backend):
    backends = create_backends(backend.device)
    yield backends
    for created_backend in backends.values():
        created_backend.close()


def assert_matches_references(backends, seed, g, outputs):
    profile, options = select_profile(seed), differential.select_settings(seed)
    assert not (failure := differential.find_failure(g, outputs, backends[profile], **options)), failure


@pytest.mark.parametrize("seed", range(12))
def test_seeded_graph_matches_the_references(backends, seed):
    g, outputs = differential.generate_graph(seed)
    assert_matches_references(backends, seed, g, outputs)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.data())
def test_shrinkable_graph_matches_the_references(backends, seed, data):
    g, outputs = differential.generate_graph(seed, lambda low, high: data.draw(st.integers(low, high)))
    assert_matches_references(backends, seed, g, outputs)


def test_check_graph_detects_a_small_error(backends):
    graphs = map(differential.generate_graph, range(60))
    g, y = next(
        (g, y)
        for g, outputs in graphs
        for y in outputs
        if y.dtype == "f4" and y.arrays[0].size and 0 < y.errors[0] < 1e-5
    )
    y.raw_arrays = [array + np.float32(1e-4) for array in y.raw_arrays]
    with pytest.raises(AssertionError, match="differs by"):
        differential.check_graph(g, [y], backends["software", True])


def test_check_graph_detects_a_result_that_depends_on_earlier_shapes(backends, monkeypatch):
    def run_with_one_changed_bit(session, input_feed):
        return [np.nextafter(y, np.float32(np.inf)) for y in run_with_fresh_executor(session, input_feed)]

    g = RandomGraphBuilder(0)
    y = g("Tanh", g.add_feed([(size,) for size in range(RUN_COUNT)], "f4"))
    monkeypatch.setattr(differential, "run_with_fresh_executor", run_with_one_changed_bit)
    with pytest.raises(AssertionError, match="differs from a fresh plan"):
        differential.check_graph(g, [y], backends["software", False])


def test_invalid_shape_drops_its_run_and_keeps_the_node(backends):
    g = RandomGraphBuilder(0)
    sizes = [5 if run == 3 else 2 * run + 2 for run in range(RUN_COUNT)]
    y = g("Reshape", g.add_feed([(size,) for size in sizes], "f4"), [-1, 2], exact=True)
    with g.undo_if_rejected():
        g.keep_runs(run != 0 for run in range(RUN_COUNT))
        g("Reshape", y, [-1, 7], exact=True)
    assert g.verified_runs == [run for run in range(RUN_COUNT) if run != 3]
    differential.check_graph(g, [y], backends["software", False])
