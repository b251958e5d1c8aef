"""The dispatch that writes a selection of a tensor's elements."""

from glbackend.core.selection import IndexRange, Selection
from glbackend.core.spec import compute_strides
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.strided.copy import view_as_unsigned
from glbackend.runtime.recorder import Recorder
from glbackend.shader.accessors import choose_access
from glbackend.shader.params import Divisor


def record_scatter(recorder: Recorder, values: Tensor, target: Tensor, selection: Selection) -> None:
    """Copy `values`, of `selection.shape`, into the selected elements of `target`, bit for bit.

    `target` has any storage and packing, and a rank of at least 1. `selection` must not broadcast.
    """
    if StridedView.from_tensor(values).axis_packing:
        values = recorder.convert(values)
    strides_by_axis = dict(zip(selection.axes, StridedView.from_tensor(values).strides, strict=True))
    # The shader takes ascending ranges, so a descending range reverses `values` instead.
    x_offset, x_strides, ranges = 0, [], []
    for axis, (start, length, step) in enumerate(selection.ranges):
        stride = strides_by_axis.get(axis, 0)
        if step < 0:
            x_offset, start = x_offset + stride * (length - 1), start + step * (length - 1)
            stride, step = -stride, -step
        x_strides.append(stride)
        ranges.append(IndexRange(start, length, step))
    rank, stored_shape, y = target.ndim, target.spec.stored_shape, view_as_unsigned(target)
    recorder.dispatch(
        "strided/scatter.comp",
        reads={"x": view_as_unsigned(values)},
        writes={"y": y},
        defines={
            "RANK": rank,
            "PACKED_AXIS": -1 if target.packed_axis is None else target.packed_axis,
            "SCALAR_STORES": choose_access("y", y, True, recorder.backend.device).scalar_stores,
        },
        params={
            "x_offset": x_offset,
            "x_strides": x_strides,
            "starts": [indices.start for indices in ranges],
            "steps": [Divisor(indices.step) for indices in ranges],
            "counts": [Divisor(indices.length) for indices in ranges],
            "packing": Divisor(target.packing),
            "y_sizes": [Divisor(size) for size in stored_shape[:rank]],
            "y_strides": compute_strides(stored_shape)[:rank],
        },
        threads=values.size,
    )
