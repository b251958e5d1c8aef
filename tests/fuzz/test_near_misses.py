"""Near misses of each pass's pattern, against the references. `python -m tests.fuzz.differential` generates more."""

import itertools

import pytest

from tests.fuzz import differential
from tests.fuzz.graph_builder import RandomGraphBuilder
from tests.fuzz.graph_operands import add_random_feed
from tests.fuzz.graph_patterns import PATTERNS, add_near_miss

GRAPH_COUNT = 2  # for each pattern


def generate_near_misses(pattern, dtype_kinds, ranks):
    for seed in range(2000):
        g = RandomGraphBuilder(seed)
        g.has_large_sizes = False
        x = add_random_feed(g, seed % 2)
        if x.dtype.kind in dtype_kinds and x.rank in ranks:
            with g.undo_if_rejected():
                yield g, [add_near_miss(pattern, g, x), *g.get_shared_values()]


@pytest.mark.parametrize("entry", PATTERNS, ids=lambda entry: entry[0].__name__)
def test_near_miss_matches_the_references(gpu_backend, monkeypatch, entry):
    monkeypatch.setattr(gpu_backend, "tuning", gpu_backend.tuning)  # `check_graph` replaces it
    graphs = list(itertools.islice(generate_near_misses(*entry), GRAPH_COUNT))
    assert len(graphs) == GRAPH_COUNT
    for g, outputs in graphs:
        differential.check_graph(g, outputs, gpu_backend)
