"""The dispatch that copies through shared memory, a tile for each workgroup, with any alignment and any axis sizes."""

import math
from collections.abc import Sequence

import numpy as np

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import compute_strides
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.strided.index_map import IndexMap, make_index_map
from glbackend.executions.strided.iteration_space import UNBOUNDED, CopyAxis, IterationSpace
from glbackend.executions.strided.stride_deltas import compute_stride_deltas
from glbackend.executions.strided.tile_layout import list_load_axes
from glbackend.executions.strided.tile_selection import CopyTile, TileOrder
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor, Param

_TLB_REACH_BYTES = 3 * 2**27  # the TLB of an H100 covers this much of buffers, and not quite 512 MiB
_PREFETCH_WAVES = 4  # a wave is as many tiles as the device runs concurrently


def record_tiled_copy(
    recorder: Recorder, source: StridedView, y: Tensor, space: IterationSpace, tile: CopyTile, order: TileOrder
) -> None:
    """Copy `source` to `y`. The source's innermost axis in `space` must have a stride of 1."""
    axes, sizes, budget, (loads, stores, halo, shared) = space.axes, tile.sizes, tile.budget, tile.layout
    buffer_bytes = sum([tensor.allocation.nbytes for tensor in (source.tensor, y) if tensor.storage == "buffer"])
    prefetch_pages = buffer_bytes > _TLB_REACH_BYTES
    max_starts = [axes[index].extent - sizes[index] for index in order]
    halo_depths = [halo.depth if halo and halo.axis == index else 0 for index in order]
    load_axes = list_load_axes(space, sizes, loads, shared)
    store_axes = [(sizes[index], shared.strides[index], *axes[index][2:]) for index in stores.outer_axes]
    params: dict[str, Param] = {
        **{f"tile_{name}s": [getattr(axes[index], name) for index in order] for name in CopyAxis._fields[1:]},
        "tile_counts": [Divisor(tile.counts[index]) for index in order],
        "tile_sizes": [sizes[index] for index in order],
        "tile_max_starts": max_starts,
        "tile_max_halo_starts": [start - depth for start, depth in zip(max_starts, halo_depths, strict=True)],
        **_make_axis_uniforms("load", ["source", "shared"], load_axes),
        **_make_axis_uniforms("store", ["shared", "target", "clip", "mask"], store_axes),
        **_make_axis_uniforms("run", ["shared", "mask"], shared.run_axes),
        "run_vec4_count": stores.run_vec4_count,
        "run_vec4_reciprocal": _compute_reciprocal(stores.run_vec4_count),
        "run_length": stores.run_length,
        "run_count": stores.run_count,
        "lane_shared_stride": shared.strides[loads.run_axes[0]],
        "last_load": loads.vec4_count - 1,
        "last_source_vec4": source.tensor.spec.quads - 1,
        "last_target_vec4": y.spec.quads - 1,
        "source_offset": space.source_offset,
        "clip_limit": stores.clip_limit,
        "mask_limit": space.mask_limit,
    }
    if prefetch_pages:
        wave_size = recorder.backend.device.compute_unit_count * budget.resident_groups
        params |= {"prefetch_distance": _PREFETCH_WAVES * wave_size, "zero": 0}
    defines = {
        "VEC4S_PER_THREAD": budget.vec4s_per_thread,
        "ELEMENT_BITS": 8 * budget.element_bytes,
        "SHARED_SIZE": budget.shared_size,
        "UNIT_LENGTH": stores.unit_length,
        "RANK": len(order),
        "LOAD_RANK": len(load_axes),
        "STORE_RANK": len(store_axes),
        "RUN_RANK": len(shared.run_axes),
        "UNALIGNED_LOADS": loads.is_unaligned,
        "BOUNDARY_UNITS": stores.has_boundary_units,
        "THREAD_ALIGNMENT": stores.thread_alignment,
        "HALO": halo is not None,
        "TARGET_ORDER": shared.is_target_order,
        "VEC4_LINEAR": shared.is_vec4_linear,
        "PREFETCH_PAGES": prefetch_pages,
        "CLIPPED": stores.clip_limit < UNBOUNDED,
        "PADDED": space.mask_limit < UNBOUNDED,
    }
    index_map = make_index_map(y.spec, {"x": source}) if stores.has_boundary_units else IndexMap({}, {}, "")
    extensions = "#extension GL_NV_gpu_shader5 : require" if budget.element_bytes < 4 else ""
    recorder.dispatch(
        "strided/tiled_copy.comp",
        reads={"x": source.tensor},
        writes={"y": y},
        defines={**defines, **index_map.defines},
        params={**params, **index_map.params},
        snippets={"sources": index_map.fetch_code, "extensions": extensions},
        groups=math.prod(tile.counts),
        local_size=budget.thread_count,
    )


def _make_axis_uniforms(prefix: str, index_names: Sequence[str], axes: Sequence[Sequence[int]]) -> dict[str, Param]:
    """Return the stride deltas and period reciprocals of `axes`: each is a size and a stride for each named index."""
    sizes = tuple([axis[0] for axis in axes])
    periods = compute_strides(sizes[::-1])[::-1]
    params: dict[str, Param] = {
        f"{prefix}_{name}_deltas": compute_stride_deltas(sizes, [axis[column] for axis in axes])
        for column, name in enumerate(index_names, 1)
    }
    return params | {f"{prefix}_reciprocals": [_compute_reciprocal(period) for period in periods or [1]]}


def _compute_reciprocal(period: int) -> np.uint32:
    return np.uint32(ceil_div(2**32, max(2, period)))  # the shader never divides by 1
