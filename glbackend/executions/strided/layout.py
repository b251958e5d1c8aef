"""The layouts that data movement gives its outputs."""

from glbackend.core.spec import DType, Shape, TensorSpec, check_rank


def is_channels_last(spec: TensorSpec) -> bool:
    return spec.packing > 1 and spec.packed_axis == 1 and spec == spec.to_channels_last()


def make_spec_like(spec: TensorSpec, shape: Shape) -> TensorSpec:
    """Return a buffer spec of `shape`. It is channels-last if `spec` is, so that convolutions need no conversion."""
    result = make_contiguous_spec(shape, spec.dtype)
    return result.to_channels_last() if is_channels_last(spec) and len(shape) == len(spec.shape) else result


def make_contiguous_spec(shape: Shape, dtype: DType) -> TensorSpec:
    """Return a contiguous spec, or raise if the rank of `shape` is over the limit."""
    check_rank(len(shape))
    return TensorSpec(shape, dtype)
