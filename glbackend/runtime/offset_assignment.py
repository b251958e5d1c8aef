"""Two algorithms that assign offsets to allocations with known lifetimes: a compact one and a near-linear one."""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

from glbackend.core.integer_math import round_up
from glbackend.gl.memory import Allocation

MAX_CHUNK_BYTES = 2**30  # a larger allocation gets a chunk of its own
_CHUNK_STRIDE = 2 * MAX_CHUNK_BYTES  # between the chunks' addresses, so that their free blocks are never adjacent

type Lifetimes = dict[Allocation, tuple[int, int]]  # the first and the last time step that use each allocation


class MemoryPlan(NamedTuple):
    chunk_sizes: list[int]
    offsets: dict[Allocation, tuple[int, int]]  # a chunk's index, and an offset into it


def assign_first_fit(allocations: Iterable[Allocation], lifetimes: Lifetimes, alignment: int) -> MemoryPlan:
    """Assign each of `allocations`, in order, to the lowest offset that is free for its whole lifetime.

    Each search is linear in the number of allocations at lower offsets, so the worst case is quadratic.
    """
    chunks: list[_Chunk] = []
    offsets = {}
    for allocation in allocations:
        first, last = lifetimes[allocation]
        step_mask, size, index = (2 << last) - (1 << first), -(-allocation.nbytes // alignment) * alignment, 0
        while index < len(chunks) and (offset := chunks[index].allocate_range(size, step_mask)) is None:
            index += 1
        if index == len(chunks):
            chunks.append(_Chunk(size, step_mask))
            offset = 0
        offsets[allocation] = index, offset or 0
    return MemoryPlan([chunk.boundaries[-1] for chunk in chunks], offsets)


def assign_best_fit(allocations: Iterable[Allocation], lifetimes: Lifetimes, alignment: int) -> MemoryPlan:
    """Simulate a best-fit allocator over the time steps, in O(n log n) comparisons.

    The order of `allocations` only breaks ties between those that start in one step. The fragmentation is low when
    many allocations are live, but higher than that of `assign_first_fit` when a few large ones dominate.
    """
    by_first_step = sorted(allocations, key=lambda allocation: lifetimes[allocation][0])
    unreleased = sorted(by_first_step, key=lambda allocation: lifetimes[allocation][1], reverse=True)
    free_list, plan = _FreeList(), MemoryPlan([], {})
    blocks: dict[Allocation, tuple[int, int]] = {}
    for allocation in by_first_step:
        while lifetimes[unreleased[-1]][1] < lifetimes[allocation][0]:
            free_list.release_block(*blocks.pop(unreleased.pop()))
        size = round_up(allocation.nbytes or 1, alignment)
        block_size = min(size, MAX_CHUNK_BYTES)
        while (start := free_list.allocate_block(block_size)) is None:
            chunk_start = len(plan.chunk_sizes) * _CHUNK_STRIDE
            free_list.release_block(chunk_start, chunk_start + MAX_CHUNK_BYTES)
            plan.chunk_sizes.append(0)
        blocks[allocation] = start, start + block_size
        chunk, offset = plan.offsets[allocation] = divmod(start, _CHUNK_STRIDE)
        plan.chunk_sizes[chunk] = max(plan.chunk_sizes[chunk], offset + size)
    return plan


class _Chunk:
    """Divided into segments at `boundaries`. A segment's mask has a bit for each time step in which it is in use."""

    def __init__(self, size: int, step_mask: int) -> None:
        self.boundaries, self.masks = [0, size], [step_mask]

    def allocate_range(self, size: int, step_mask: int) -> int | None:
        """Reserve the lowest `size` bytes that are free in the steps of `step_mask`; None if the chunk is full."""
        boundaries, masks = self.boundaries, self.masks
        first_segment, end_segment, end = 0, 0, size
        for mask in masks:
            end_segment += 1  # faster than enumerate
            if mask & step_mask:
                first_segment, end = end_segment, boundaries[end_segment] + size
            elif boundaries[end_segment] >= end:
                if boundaries[end_segment] > end:
                    boundaries.insert(end_segment, end)
                    masks.insert(end_segment, mask)
                break
        else:
            if end > MAX_CHUNK_BYTES:
                return None
            boundaries.append(end)
            masks.append(0)
            end_segment += 1
        for index in range(first_segment, end_segment):
            masks[index] |= step_mask
        return boundaries[first_segment]


class _FreeList:
    """Free address ranges, indexed by size and by both ends. Adjacent blocks are coalesced."""

    def __init__(self) -> None:
        self._sorted_blocks: list[tuple[int, int]] = []  # the size and the start address
        self._ends_by_start: dict[int, int] = {}
        self._starts_by_end: dict[int, int] = {}

    def allocate_block(self, size: int) -> int | None:
        """Remove `size` bytes from the smallest block that has them, and return their address; None if no block has."""
        index = bisect.bisect_left(self._sorted_blocks, (size,))
        if index == len(self._sorted_blocks):
            return None
        block_size, start = self._sorted_blocks.pop(index)
        del self._starts_by_end[self._ends_by_start.pop(start)]
        if block_size > size:
            self._insert_block(start + size, start + block_size)
        return start

    def release_block(self, start: int, end: int) -> None:
        if start in self._starts_by_end:
            self._remove_block(start := self._starts_by_end[start])
        if end in self._ends_by_start:
            end = self._remove_block(end)
        self._insert_block(start, end)

    def _insert_block(self, start: int, end: int) -> None:
        self._ends_by_start[start], self._starts_by_end[end] = end, start
        bisect.insort(self._sorted_blocks, (end - start, start))

    def _remove_block(self, start: int) -> int:
        """Remove the block at `start`, and return its end address."""
        end = self._ends_by_start.pop(start)
        del self._starts_by_end[end], self._sorted_blocks[bisect.bisect_left(self._sorted_blocks, (end - start, start))]
        return end
