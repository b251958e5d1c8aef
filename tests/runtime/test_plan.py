"""Barriers and the memory plan. llvmpipe runs dispatches one by one, so these look at the plans themselves."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import TensorSpec
from glbackend.gl.memory import Allocation
from glbackend.runtime.memory_planner import MAX_CHUNK_BYTES, Arena, plan_memory
from glbackend.runtime.offset_assignment import assign_first_fit
from glbackend.runtime.plan import Plan


def build_copies(backend, copies, count):
    """Build the command list for copies between tensors, given by index, all of which are plan arguments."""

    def body(recorder, tensors):
        for source, target in copies:
            recorder.copy(tensors[source], tensors[target])
        return []

    with backend.context:
        return Plan(backend, [TensorSpec((8,))] * count, body).build_command_list()


def test_barriers_separate_exactly_the_hazards(backend):
    assert build_copies(backend, [(0, 1), (0, 2), (3, 4)], 5).barrier_count == 0
    assert build_copies(backend, [(0, 1), (1, 2)], 3).barrier_count == 1  # read after write
    assert build_copies(backend, [(0, 1), (2, 0)], 3).barrier_count == 1  # write after read
    assert build_copies(backend, [(0, 1), (2, 1)], 3).barrier_count == 1  # write after write
    assert build_copies(backend, [(0, 1), (0, 2), (1, 3), (2, 4)], 5).barrier_count == 1


def make_copy_chain(length):
    def body(recorder, tensors):
        (x,) = tensors
        recorder.copy(x, recorder.scratch(x.spec))  # nothing reads this
        for _ in range(length):
            recorder.copy(x, x := recorder.scratch(x.spec))
        return [x]

    return body


def test_chain_uses_two_ranges_and_survives_arena_growth(backend):
    arena = Arena(backend.pool)
    small, large = backend.tensor(np.arange(256.0, dtype="f4")), backend.tensor(np.arange(4096.0, dtype="f4"))
    with backend.context:
        first, second = (Plan(backend, [x.spec], make_copy_chain(9), arena) for x in (small, large))
        assert len(first.dispatches) == 9
        for plan, x, nbytes in [(first, small, 2048), (second, large, 32768), (first, small, 32768)]:
            np.testing.assert_array_equal(plan([x])[0].numpy(), x.numpy())
            assert arena.nbytes == nbytes


@given(
    st.lists(st.tuples(st.integers(1, 3 * MAX_CHUNK_BYTES // 2), st.integers(0, 12), st.integers(0, 5)), max_size=30)
)
def test_allocations_with_overlapping_lifetimes_are_disjoint(tensors):
    lifetimes = {Allocation(nbytes): (start, start + length) for nbytes, start, length in tensors}
    plan = plan_memory(lifetimes, 256)
    for allocation, (chunk, offset) in plan.offsets.items():
        assert offset % 256 == 0
        assert offset + allocation.nbytes <= plan.chunk_sizes[chunk]
        assert offset == 0 or offset + allocation.nbytes <= MAX_CHUNK_BYTES
    for a, b in itertools.combinations(lifetimes, 2):
        (chunk, start), (other_chunk, other_start) = plan.offsets[a], plan.offsets[b]
        if lifetimes[a][0] <= lifetimes[b][1] and lifetimes[b][0] <= lifetimes[a][1] and chunk == other_chunk:
            assert start + a.nbytes <= other_start or other_start + b.nbytes <= start


@pytest.mark.parametrize("seed", range(4))
def test_first_fit_assigns_the_lowest_free_offsets(seed):
    rng, step_count = np.random.default_rng(seed), 60
    lifetimes = {}
    for _ in range(600):
        first = int(rng.integers(step_count // 2))
        last = int(rng.integers(step_count // 2, step_count)) if rng.random() < 0.7 else first + int(rng.integers(3))
        lifetimes[Allocation(int(rng.integers(1, 2 + 3 * seed)))] = first, last
    plan = assign_first_fit(sorted(lifetimes, key=lambda x: -x.nbytes), lifetimes, 1)
    is_used = np.zeros((step_count, sum(x.nbytes for x in lifetimes)), bool)
    for allocation in sorted(lifetimes, key=lambda x: -x.nbytes):
        first, last = lifetimes[allocation]
        expected_offset = is_used[first : last + 1].any(axis=0).tobytes().index(bytes(allocation.nbytes))
        assert plan.offsets[allocation] == (0, expected_offset)
        is_used[first : last + 1, expected_offset : expected_offset + allocation.nbytes] = True


def test_independent_branches_share_no_memory(backend):
    def body(recorder, tensors):
        x, *results = tensors
        first, second, shortcut = (recorder.scratch(x.spec) for _ in range(3))
        # The shortcut could reuse the memory of `first`, but would then have to wait for its consumer.
        for source, target in [
            (x, first),
            (first, second),
            (x, shortcut),
            (second, results[0]),
            (shortcut, results[1]),
        ]:
            recorder.copy(source, target)
        return []

    with backend.context:
        assert Plan(backend, [TensorSpec((8,))] * 3, body).build_command_list().barrier_count == 2
