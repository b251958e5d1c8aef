"""Properties of memory plans for synthetic lifetimes, on both sides of the limits that select the algorithm."""

from types import SimpleNamespace

import numpy as np
import pytest

from glbackend.gl.memory import Allocation, round_to_size_class
from glbackend.runtime import memory_planner
from glbackend.runtime.memory_planner import compute_lifetimes, compute_peak_bytes, plan_compact_memory, plan_memory
from glbackend.runtime.offset_assignment import MAX_CHUNK_BYTES, assign_best_fit, assign_first_fit

ALIGNMENT = 256
LAST_STEPS = {  # of the allocation that step `index` of `count` writes
    "wide": lambda rng, index, count: count,
    "chain": lambda rng, index, count: index + 1,
    "nested": lambda rng, index, count: max(index + 1, count - index),
    "random": lambda rng, index, count: int(rng.integers(index, count)) + 1,
}


def make_lifetimes(structure, count, max_bytes=2**16):
    rng = np.random.default_rng(count)
    sizes = rng.integers(1, max_bytes, count).tolist()
    return {Allocation(size): (index, LAST_STEPS[structure](rng, index, count)) for index, size in enumerate(sizes)}


def make_dispatches(lifetimes):
    """Return a dispatch for each step, which writes the allocation that starts there and reads those that end there."""
    reads, writes = ([[] for _ in range(len(lifetimes) + 1)] for _ in range(2))
    for allocation, (first, last) in lifetimes.items():
        writes[first].append(allocation)
        reads[last].append(allocation)
    return [
        SimpleNamespace(kernel=SimpleNamespace(read_count=len(inputs)), allocations=(*inputs, *outputs))
        for inputs, outputs in zip(reads, writes, strict=True)
    ]


def assert_valid_plan(plan, lifetimes):
    assert plan.offsets.keys() == lifetimes.keys()
    chunks, starts, sizes, firsts, lasts = np.array([(*plan.offsets[x], x.nbytes, *lifetimes[x]) for x in lifetimes]).T
    assert not (starts % ALIGNMENT).any()
    assert (starts + sizes <= np.array(plan.chunk_sizes)[chunks]).all()
    for chunk, chunk_size in enumerate(plan.chunk_sizes):
        assert chunk_size < max(MAX_CHUNK_BYTES, sizes[chunks == chunk].max()) + ALIGNMENT
    precedes = (starts[:, None] + sizes[:, None] <= starts) | (lasts[:, None] < firsts) | (chunks[:, None] < chunks)
    assert (precedes | precedes.T | np.eye(len(lifetimes), dtype=bool)).all()


@pytest.mark.parametrize("max_bytes", [3 * ALIGNMENT, 2**20, MAX_CHUNK_BYTES // 8, 3 * MAX_CHUNK_BYTES // 2])
@pytest.mark.parametrize("structure", LAST_STEPS)
@pytest.mark.parametrize("assign_offsets", [assign_first_fit, assign_best_fit])
def test_live_allocations_are_aligned_and_disjoint(assign_offsets, structure, max_bytes):
    lifetimes = make_lifetimes(structure, 300, max_bytes)
    assert_valid_plan(assign_offsets(lifetimes, lifetimes, ALIGNMENT), lifetimes)


@pytest.mark.parametrize("count", [40, 400, 3000])
@pytest.mark.parametrize("structure", LAST_STEPS)
def test_compact_plan_is_valid_and_within_the_overhead_bound(structure, count):
    lifetimes = make_lifetimes(structure, count)
    plan = plan_compact_memory(make_dispatches(lifetimes), (), ALIGNMENT)
    assert_valid_plan(plan, lifetimes)
    assert sum(map(round_to_size_class, plan.chunk_sizes)) <= 1.25 * compute_peak_bytes(lifetimes, ALIGNMENT)


def test_compact_plan_falls_back_to_first_fit_when_best_fit_fragments():
    sizes = [16] * 200 + [2**20, 2**19, 2**21]
    lifetimes = {Allocation(size): (index, 203 if size == 16 else index + 1) for index, size in enumerate(sizes)}
    budget = 1.25 * compute_peak_bytes(lifetimes, ALIGNMENT)
    assert sum(plan_memory(lifetimes, ALIGNMENT).chunk_sizes) > budget
    assert sum(plan_compact_memory(make_dispatches(lifetimes), (), ALIGNMENT).chunk_sizes) <= budget


@pytest.mark.parametrize(("structure", "count"), [("wide", 2000), ("nested", 4000), ("random", 4000), ("chain", 5000)])
def test_large_plan_avoids_the_quadratic_algorithm(monkeypatch, structure, count):
    monkeypatch.delattr(memory_planner, "assign_first_fit")
    dispatches = make_dispatches(make_lifetimes(structure, count))
    peak_bytes = compute_peak_bytes(compute_lifetimes(dispatches, (), 0), ALIGNMENT)
    assert peak_bytes <= sum(plan_compact_memory(dispatches, (), ALIGNMENT).chunk_sizes) <= 1.5 * peak_bytes


def test_best_fit_coalesces_adjacent_free_blocks():
    lifetimes = {Allocation(ALIGNMENT): (0, last) for last in (1, 2, 1, 3)}
    lifetimes[large := Allocation(3 * ALIGNMENT)] = 3, 3
    plan = assign_best_fit(lifetimes, lifetimes, ALIGNMENT)
    assert (plan.offsets[large], plan.chunk_sizes) == ((0, 0), [4 * ALIGNMENT])
