"""The dtype in which a tensor's elements are interpolated: see glsl/image/convert_output.glsl."""

import numpy as np

from glbackend.core.spec import FLOAT32, FLOAT64, DType, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.shader.accessors import get_glsl_type, get_glsl_vec4_type


def get_compute_dtype(dtype: DType) -> DType:
    """Return float32 if it represents every value of `dtype`, or else float64."""
    if dtype.kind == "b" or (dtype.kind != "f" and dtype.itemsize == 8):
        raise UnsupportedError(f"{dtype} cannot be interpolated; only mode 'nearest' supports it")
    return FLOAT32 if np.can_cast(dtype, FLOAT32) else FLOAT64


def make_dtype_defines(compute_dtype: DType, output_dtype: DType) -> dict[str, object]:
    defines: dict[str, object] = {"T": get_glsl_type(compute_dtype), "T4": get_glsl_vec4_type(compute_dtype)}
    if compute_dtype.kind == "f" and output_dtype.kind in "iu":
        limits = np.iinfo(output_dtype)
        defines |= {"Y_MIN": f"{limits.min}.0lf", "Y_MAX": f"{limits.max}.0lf"}
    return defines


def check_same_float_dtype(**tensors: Tensor | TensorSpec | None) -> None:
    """Raise unless the `tensors` that are not None share one floating-point dtype."""
    dtypes = {name: x.dtype for name, x in tensors.items() if x is not None}
    first, *others = set(dtypes.values())
    if others or first.kind != "f":
        details = ", ".join(f"{name} is {dtype}" for name, dtype in dtypes.items())
        raise InvalidArgumentError(f"expected one floating-point dtype, but {details}")
