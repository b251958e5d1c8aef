"""The index arithmetic that maps the stored elements of a target to those of its sources.

Every quantity that a shader needs is an affine function of the target's stored coordinates: a source's stored index,
its coordinate along its packed axis, and the target's coordinate along its own padded axis. Adjacent axes are merged
where that preserves all these functions.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from glbackend.core.spec import Shape, TensorSpec, compute_strides
from glbackend.core.strided_view import StridedView
from glbackend.executions.strided.stride_deltas import compute_stride_deltas
from glbackend.shader.params import Divisor, Param
from glbackend.shader.source import instantiate_template


class IndexMap(NamedTuple):
    """What a shader that includes strided/index_map.glsl needs. `fetch_code` defines `<name>_fetch` for each source."""

    defines: dict[str, object]
    params: dict[str, Param]
    fetch_code: str


class _AffineIndex(NamedTuple):
    strides: list[int]  # along the target's stored axes
    offset: int


def make_index_map(target: TensorSpec, sources: Mapping[str, StridedView]) -> IndexMap:
    is_padded = target.stored_size != target.size
    indices = [_make_affine_index(target, _make_axis_strides(target, target.packed_axis, 1), 0)] if is_padded else []
    params: dict[str, Param] = {"map_limit": target.shape[target.packed_axis] if is_padded else target.size}
    fetches = []
    for name, source in sources.items():
        source_indices = _make_source_indices(source, target)
        group_shift = 0
        if len(source_indices) > 1 and (packing := source.axis_packing) is not None:
            params[f"{name}_group_delta"] = packing.group_stride - packing.width
            group_shift = packing.width.bit_length() - 1
        fetches.append((name, len(indices), group_shift))
        indices += source_indices
    extents, indices = _merge_axes(target.stored_shape, indices)
    is_aligned = len(extents) == 1 or extents[-1] % 4 == 0
    identity = _AffineIndex(list(compute_strides(tuple(extents))), 0)
    fetch_code = ""
    for name, index_id, group_shift in fetches:
        index, lane_index = indices[index_id], indices[index_id + bool(group_shift)]
        # The target's padding lanes may lie past the end of a source that is not padded like it.
        is_identity = not group_shift and index == identity and sources[name].tensor.spec.quads >= target.quads
        is_contiguous = is_aligned and _is_vec4_aligned(lane_index, 1)
        is_contiguous = is_contiguous and (not group_shift or _is_vec4_aligned(index, 0))
        is_broadcast = is_aligned and index.strides[-1] == 0 and lane_index.strides[-1] == 0
        fetch_code += _generate_fetch(name, index_id, group_shift, is_identity, is_contiguous, is_broadcast)
    extents.reverse()
    params["map_periods"] = [Divisor(period) for period in reversed(identity.strides)]
    params["map_coefficients"] = [
        coefficient
        for index in indices
        for coefficient in (index.offset, *compute_stride_deltas(extents, index.strides[::-1]))
    ] or [0] * 2
    return IndexMap({"MAP_RANK": len(extents), "MAP_ALIGNED": is_aligned, "MAP_PADDED": is_padded}, params, fetch_code)


def _make_axis_strides(target: TensorSpec, axis: int, stride: int) -> Shape:
    """Return strides that are `stride` along `axis` and zero elsewhere."""
    return tuple(stride if other_axis == axis else 0 for other_axis in range(len(target.shape)))


def _make_affine_index(target: TensorSpec, strides: Shape, offset: int) -> _AffineIndex:
    """Convert `strides` along the target's logical axes to strides along its stored axes."""
    stored_strides = list(strides)
    if target.packing > 1:
        stored_strides.append(strides[target.packed_axis])
        stored_strides[target.packed_axis] *= target.packing
    return _AffineIndex(stored_strides, offset)


def _make_source_indices(source: StridedView, target: TensorSpec) -> list[_AffineIndex]:
    """Return the stored index, followed by the coordinate along the packed axis unless the index includes it."""
    index, packing = _make_affine_index(target, source.strides, source.offset), source.axis_packing
    if packing is None:
        return [index]
    if (packing.axis, packing.width, packing.start, packing.step) == (target.packed_axis, target.packing, 0, 1):
        index.strides[packing.axis], index.strides[-1] = packing.group_stride, 1
        return [index]
    return [index, _make_affine_index(target, _make_axis_strides(target, packing.axis, packing.step), packing.start)]


def _merge_axes(shape: Shape, indices: list[_AffineIndex]) -> tuple[list[int], list[_AffineIndex]]:
    extents: list[int] = []
    columns: list[list[int]] = []  # for each merged axis, the stride of each index
    for axis, extent in enumerate(shape):
        if extent == 1:
            continue
        column = [index.strides[axis] for index in indices]
        if columns and columns[-1] == [stride * extent for stride in column]:
            extents[-1] *= extent
            columns[-1] = column
        else:
            extents.append(extent)
            columns.append(column)
    if not extents:
        extents, columns = [1], [[1] * len(indices)]
    return extents, [_AffineIndex([column[i] for column in columns], index.offset) for i, index in enumerate(indices)]


def _is_vec4_aligned(index: _AffineIndex, inner_stride: int) -> bool:
    return index.strides[-1] == inner_stride and all(term % 4 == 0 for term in (*index.strides[:-1], index.offset))


@functools.cache
def _generate_fetch(
    name: str, index_id: int, group_shift: int, is_identity: bool, is_contiguous: bool, is_broadcast: bool
) -> str:
    return instantiate_template(
        "strided/fetch.glsl", x=name, index_id=index_id, group_shift=group_shift,
        is_identity=is_identity, is_contiguous=is_contiguous, is_broadcast=is_broadcast,
    )  # fmt: skip
