"""Schedules for a GEMM with M ≤ 4, whose time is bounded by the memory bandwidth of reading B."""

import functools
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, next_power_of_two
from glbackend.executions.gemm.tiles import GemmProblem
from glbackend.gl.device import Device

GEMV_MAX_ROWS = 4
_MIN_LOCAL_SIZE, _MAX_LOCAL_SIZE = 64, 512
_MIN_GROUPS_PER_COMPUTE_UNIT = {32: 2, 16: 1, 8: 0.5, 4: 0.5}  # by a tile's width in vec4s
_MIN_K_PER_SPLIT = 1024


class GemvTile(NamedTuple):
    """The work of one workgroup of gemm/gemv.comp. It has the interface of `GemmTile`.

    Tuning files store the fields in this order.
    """

    m: int
    n: int
    k_slices: int
    loads_in_flight: int

    @property
    def local_size(self) -> int:
        return self.n // 4 * self.k_slices

    @property
    def slice_vec4_count(self) -> int:
        return 2 * self.loads_in_flight  # a fragment of B covers up to two vec4s of K

    @property
    def k_vec4_count(self) -> int:
        return self.k_slices * self.slice_vec4_count

    def get_defines(self) -> dict[str, object]:
        return {"TILE_M": self.m, "K_SLICES": self.k_slices, "LOADS_IN_FLIGHT": self.loads_in_flight}


@functools.lru_cache(maxsize=1024)
def rank_gemv_schedules(
    problem: GemmProblem, device: Device, itemsize: int, loads_fragments: bool
) -> list[tuple[GemvTile, int]]:
    """Return pairs of a tile and a split-K count, the default first; none if the GEMV kernel does not apply."""
    if problem.m > GEMV_MAX_ROWS or itemsize > 4:
        return []
    m = 1 if problem.m == 1 else GEMV_MAX_ROWS
    if device.software:
        return [(GemvTile(m, 64, 1, 1), 1)] if loads_fragments else []  # only whole-fragment loads make it faster
    column_vec4_count, k_vec4_count = ceil_div(problem.n, 4), ceil_div(problem.k, 4)

    def make_schedule(width: int, splits_k: bool) -> tuple[GemvTile, int]:
        max_local_size = _MAX_LOCAL_SIZE // 2 if width == 32 else _MAX_LOCAL_SIZE
        k_slices = min(max(next_power_of_two(k_vec4_count), _MIN_LOCAL_SIZE // width), max_local_size // width)
        loads_in_flight = 2 if loads_fragments or (m == 1 and k_vec4_count > 4 * k_slices) else 1
        group_count = problem.batch_count * ceil_div(column_vec4_count, width)
        split_k_count = (
            min(ceil_div(2 * device.compute_unit_count, group_count), problem.k // _MIN_K_PER_SPLIT) if splits_k else 1
        )
        return GemvTile(m, 4 * width, k_slices, loads_in_flight), max(1, split_k_count)

    # The widest tile that still occupies the device. With a small N and a very large K, split-K is faster.
    occupying_widths = (
        width
        for width, min_groups in _MIN_GROUPS_PER_COMPUTE_UNIT.items()
        if width <= column_vec4_count
        and problem.batch_count * column_vec4_count >= width * min_groups * device.compute_unit_count
    )
    width = next(occupying_widths, 2)
    splits_k = width < 8 and problem.k >= 8 * _MIN_K_PER_SPLIT
    default = make_schedule(8 if splits_k and column_vec4_count >= 8 else width, splits_k)
    alternatives = make_schedule(width, False), make_schedule(2 * width, False), make_schedule(8, True)
    return list(dict.fromkeys([default, *alternatives]))
