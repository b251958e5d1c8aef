"""Tensors as rows of channels, which is how the texture shaders address them: see glsl/texture/rows.glsl."""

from collections.abc import Mapping

from glbackend.core.integer_math import ceil_div, round_up
from glbackend.core.spec import FLOAT32, Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.gl.device import Device
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor, Param


def make_rows_spec(shape: Shape, prototype: TensorSpec) -> TensorSpec:
    """Return a spec with the dtype and storage of `prototype`. An image holds four channels in each texel."""
    spec = TensorSpec(shape, prototype.dtype, prototype.storage)
    return spec.with_packing(4, len(shape) - 1) if prototype.storage == "image" else spec


def convert_to_rows(recorder: Recorder, x: Tensor) -> Tensor:
    """Return `x` itself, in either storage, unless it is packed along an axis other than its last."""
    return x if _has_row_layout(x) else recorder.convert(x)


def make_row_reader_settings(
    tensors: Mapping[str, Tensor], vec4_aligned: bool = True
) -> tuple[dict[str, object], dict[str, Param]]:
    """Return the defines and params of ROW_READER. With `vec4_aligned`, reads start at multiples of four channels."""
    return (
        {f"{name}_LOADS": _count_scalar_loads(x, vec4_aligned) for name, x in tensors.items()},
        {f"{name}_stride": _get_row_stride(x) for name, x in tensors.items()},
    )


def fill_rows(
    recorder: Recorder,
    shader: str,
    y: Tensor,
    reads: Mapping[str, Tensor],
    defines: Mapping[str, object],
    params: Mapping[str, Param],
    scalar_store_count: int = 4,
) -> None:
    """Record a shader that ends in fill_rows.glsl.

    Where rows are not vec4-aligned, an invocation computes `scalar_store_count` channels or, if single elements cannot
    be stored, a vec4 that may span several rows.
    """
    target = y if _has_row_layout(y) else recorder.scratch(y.spec.to_contiguous())
    stores_scalars = uses_scalar_stores(recorder.backend.device, target)
    row_count, invocations_per_row = y.size // y.shape[-1], ceil_div(y.shape[-1], scalar_store_count)
    recorder.dispatch(
        shader,
        reads=reads,
        writes={"y": target},
        defines={
            **defines,
            "y_VEC4_ALIGNED": has_vec4_aligned_rows(y),
            "y_SCALAR_STORES": scalar_store_count if stores_scalars else 0,
        },
        params={
            **params,
            "y_stride": Divisor(_get_row_stride(target)),
            "y_channels": y.shape[-1],
            "y_rows": row_count,
            "y_invocations_per_row": Divisor(invocations_per_row),
        },
        threads=row_count * invocations_per_row if stores_scalars else target.spec.quads,
    )
    if target is not y:
        recorder.copy(target, y)


def has_vec4_aligned_rows(y: Tensor) -> bool:
    """Whether each row that `fill_rows` writes for `y` starts at a multiple of four elements."""
    return (_get_row_stride(y) if _has_row_layout(y) else y.shape[-1]) % 4 == 0


def uses_scalar_stores(device: Device, y: Tensor) -> bool:
    """Whether `fill_rows` stores the elements of `y` individually."""
    is_bindable = y.allocation.nbytes <= device.max_buffer_bytes
    return not has_vec4_aligned_rows(y) and y.storage == "buffer" and y.dtype == FLOAT32 and is_bindable


def _get_row_stride(x: Tensor) -> int:
    return round_up(x.shape[-1], x.packing)


def _count_scalar_loads(x: Tensor, vec4_aligned: bool) -> int:
    return 0 if vec4_aligned and _get_row_stride(x) % 4 == 0 else min(4, x.shape[-1])


def _has_row_layout(x: Tensor) -> bool:
    return x.packed_axis in (None, x.ndim - 1)
