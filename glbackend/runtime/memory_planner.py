"""Assigns virtual allocations to offsets in an arena's chunks, so that those with disjoint lifetimes share memory."""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from operator import attrgetter, le

from glbackend.core.integer_math import round_up
from glbackend.gl.dispatch import Dispatch
from glbackend.gl.memory import Allocation, Pool, round_to_size_class
from glbackend.runtime.offset_assignment import MAX_CHUNK_BYTES as MAX_CHUNK_BYTES
from glbackend.runtime.offset_assignment import Lifetimes as Lifetimes
from glbackend.runtime.offset_assignment import MemoryPlan as MemoryPlan
from glbackend.runtime.offset_assignment import assign_best_fit, assign_first_fit

_MAX_CONCURRENT_BYTES = 2**23  # dispatches that write more saturate a GPU by themselves
_MAX_OVERHEAD = 1.25  # the arena's size over the peak of live bytes
_NEGLIGIBLE_BYTES = 2**16
_MAX_ATTEMPTS = 8
_MAX_FAST_LIVE_COUNT = 96  # with more live allocations, best fit is faster than first fit
_MAX_FIRST_FIT_COUNT = 2**12  # with more allocations, the quadratic term of first fit dominates
_MAX_FIRST_FIT_COST = 2**21  # the number of allocations times the peak number of live ones


def compute_lifetimes(
    dispatches: Sequence[Dispatch], excluded: Container[Allocation], max_concurrent_bytes: int = _MAX_CONCURRENT_BYTES
) -> Lifetimes:
    """Return the lifetime of each virtual allocation that is not in `excluded`.

    Adjacent independent dispatches that write at most `max_concurrent_bytes` form one time step. They then share no
    memory, so no barrier separates them, and the device runs them concurrently.
    """
    first_uses: dict[Allocation, int] = {}
    last_uses: dict[Allocation, int] = {}
    step, written_bytes = 0, 0
    written: set[Allocation] = set()
    for dispatch in dispatches:
        allocations = dispatch.allocations
        outputs, output_bytes = allocations[dispatch.kernel.read_count :], 0
        for allocation in outputs:
            output_bytes += allocation.nbytes
        if written_bytes + output_bytes > max_concurrent_bytes or not written.isdisjoint(allocations):
            step, written_bytes, written = step + 1, 0, set()
        written_bytes += output_bytes
        written.update(outputs)
        for allocation in allocations:
            if allocation.resource is None:
                if allocation not in last_uses:
                    first_uses[allocation] = step
                last_uses[allocation] = step
    return {x: (first, last_uses[x]) for x, first in first_uses.items() if x not in excluded}


def plan_memory(
    lifetimes: Lifetimes, alignment: int, get_priority: Callable[[Allocation], int] = attrgetter("nbytes")
) -> MemoryPlan:
    """Assign offsets by first fit in descending priority, or by best fit where first fit would be slow."""
    assign_offsets = assign_first_fit if _is_first_fit_feasible(lifetimes, _MAX_FAST_LIVE_COUNT) else assign_best_fit
    return assign_offsets(sorted(lifetimes, key=get_priority, reverse=True), lifetimes, alignment)


def compute_peak_bytes(lifetimes: Lifetimes, alignment: int) -> int:
    """Return the maximum number of bytes that are live in one time step."""
    deltas = [0] * (2 + max((last for _, last in lifetimes.values()), default=0))
    for allocation, (first, last) in lifetimes.items():
        deltas[first] += round_up(allocation.nbytes, alignment)
        deltas[last + 1] -= round_up(allocation.nbytes, alignment)
    return max(itertools.accumulate(deltas))


def plan_compact_memory(dispatches: Sequence[Dispatch], excluded: Container[Allocation], alignment: int) -> MemoryPlan:
    """Return a plan within `_MAX_OVERHEAD` of the peak of live bytes, or else the smallest that was found.

    Concurrency is given up last.
    """
    sequential_lifetimes = compute_lifetimes(dispatches, excluded, 0)
    budget, plans = max(_MAX_OVERHEAD * compute_peak_bytes(sequential_lifetimes, alignment), _NEGLIGIBLE_BYTES), []
    for lifetimes in (compute_lifetimes(dispatches, excluded), sequential_lifetimes):
        if compute_peak_bytes(lifetimes, alignment) <= budget:
            for plan in _generate_plans(lifetimes, alignment, budget):
                if sum(map(round_to_size_class, plan.chunk_sizes)) <= budget:
                    return plan
                plans.append(plan)
    return min(plans, key=lambda plan: sum(plan.chunk_sizes))


def _generate_plans(lifetimes: Lifetimes, alignment: int, budget: float) -> Iterator[MemoryPlan]:
    """Yield candidates. Each first-fit attempt raises the priority of the allocations that end past `budget`."""
    priorities = {allocation: allocation.nbytes for allocation in lifetimes}
    if not _is_first_fit_feasible(lifetimes, _MAX_FAST_LIVE_COUNT):
        yield plan_memory(lifetimes, alignment)
        if not _is_first_fit_feasible(lifetimes, _MAX_FIRST_FIT_COST // len(lifetimes)):
            return
    for _ in range(_MAX_ATTEMPTS):
        plan = assign_first_fit(sorted(lifetimes, key=priorities.__getitem__, reverse=True), lifetimes, alignment)
        yield plan
        chunk_starts = [0, *itertools.accumulate(plan.chunk_sizes)]
        for allocation, (chunk, offset) in plan.offsets.items():
            if chunk_starts[chunk] + round_to_size_class(offset + allocation.nbytes) > budget:
                priorities[allocation] *= 3


def _is_first_fit_feasible(lifetimes: Lifetimes, max_live_count: int) -> bool:
    """Whether there are at most `_MAX_FIRST_FIT_COUNT` allocations, and `max_live_count` in any one time step."""
    if not max_live_count < len(lifetimes) <= _MAX_FIRST_FIT_COUNT:
        return len(lifetimes) <= _MAX_FIRST_FIT_COUNT
    first_steps = sorted([first for first, _ in lifetimes.values()])
    last_steps = sorted([last for _, last in lifetimes.values()])
    return not any(map(le, first_steps[max_live_count:], last_steps))


class Arena:
    """The buffers behind memory plans. Nothing in them outlives a run, so any number of plans can share an arena."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.chunks: list[Allocation] = []
        self.generation = 0  # increases when a chunk's buffer is replaced, which invalidates command lists

    def has_capacity(self, chunk_sizes: Sequence[int]) -> bool:
        pairs = zip(self.chunks, chunk_sizes, strict=False)
        return len(chunk_sizes) <= len(self.chunks) and all(chunk.nbytes >= size for chunk, size in pairs)

    def reserve(self, chunk_sizes: Sequence[int]) -> None:
        """Add or enlarge chunks until they have `chunk_sizes`."""
        self._pool.check_fits(sum(chunk_sizes))
        for index, size in enumerate(chunk_sizes):
            if index == len(self.chunks):
                self.chunks.append(self._pool.allocate(round_to_size_class(size)))
            elif self.chunks[index].nbytes < size:
                self.generation += 1
                self.chunks[index].swap_resources(self._pool.allocate(round_to_size_class(size)))

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks)
