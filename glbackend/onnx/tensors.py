"""Converts ONNX's element types and stored tensors to NumPy's."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import DTYPES, MAX_ELEMENTS, DType
from glbackend.errors import InvalidArgumentError, OutOfMemoryError, UnsupportedError

_NUMPY_DTYPES = {int(helper.np_dtype_to_tensor_dtype(dtype)): dtype for dtype in DTYPES}
_SMALL_INTEGER_BITS = {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2}


def get_numpy_dtype(element_type: int) -> DType:
    if element_type in _NUMPY_DTYPES:
        return _NUMPY_DTYPES[element_type]
    if not element_type or element_type not in onnx.TensorProto.DataType.values():
        raise InvalidArgumentError(f"{element_type} is not an ONNX data type")
    raise UnsupportedError(f"the data type {get_type_name(element_type)} is not supported")


def get_type_name(element_type: int) -> str:
    is_defined = element_type in onnx.TensorProto.DataType.values()
    return onnx.TensorProto.DataType.Name(element_type).lower() if is_defined else str(element_type)


def read_tensor(
    tensor: onnx.TensorProto | onnx.SparseTensorProto, path: Path | None, data: NDArray[np.uint8] | None = None
) -> NDArray[Any]:
    """`path` is the model's file, to which external data is relative, and `data` the `raw_data` that `parse_model`
    extracted. Integers of under 8 bits keep their dtypes."""
    if isinstance(tensor, onnx.SparseTensorProto):
        return _read_sparse_tensor(tensor, path)
    small_bits = _SMALL_INTEGER_BITS.get(get_type_name(tensor.data_type))
    bits = small_bits or 8 * get_numpy_dtype(tensor.data_type).itemsize
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"its shape is {list(tensor.dims)}")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = _read_external_data(tensor, path, ceil_div(math.prod(tensor.dims) * bits, 8))
        elif data is None:
            return numpy_helper.to_array(tensor)
        if small_bits:
            return numpy_helper.to_array(
                onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data.tobytes())
            )
        return data.view(get_numpy_dtype(tensor.data_type)).reshape(tuple(tensor.dims))
    except InvalidArgumentError:
        raise
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"cannot read tensor {tensor.name!r}: {error}") from error


def _read_external_data(tensor: onnx.TensorProto, path: Path | None, byte_count: int) -> NDArray[np.uint8]:
    if path is None:
        raise InvalidArgumentError(f"tensor {tensor.name!r} is stored in another file, so load the model by its path")
    for entry in tensor.external_data:
        if not (isinstance(entry.key, str) and isinstance(entry.value, str)):
            raise ValueError(f"its external_data entry {entry.key!r}: {entry.value!r} is not valid UTF-8")
    info = ExternalDataInfo(tensor)
    file, offset = (path.parent / info.location).resolve(), info.offset or 0
    # Model hubs' caches link both files into one store, which onnx's own reader refuses.
    if not any(file.is_relative_to(directory) for directory in (path.parent.resolve(), path.resolve().parent)):
        raise ValueError(f"{info.location!r} is outside the model's directory")
    if info.length not in (None, byte_count) or not 0 <= byte_count <= file.stat().st_size - offset:
        raise ValueError(f"{info.location!r} does not hold its {byte_count:,} bytes")
    return np.fromfile(file, np.uint8, byte_count, offset=offset)


def _read_sparse_tensor(tensor: onnx.SparseTensorProto, path: Path | None) -> NDArray[Any]:
    values, indices = read_tensor(tensor.values, path), read_tensor(tensor.indices, path)
    shape = tuple(tensor.dims)
    if math.prod(shape) > MAX_ELEMENTS:
        raise UnsupportedError(f"sparse tensor {tensor.values.name!r} is over the limit of {MAX_ELEMENTS:,} elements")
    try:
        dense = np.zeros(shape, values.dtype)
        dense.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    except MemoryError as error:
        raise OutOfMemoryError(f"the host is out of memory for sparse tensor {tensor.values.name!r}") from error
    except (IndexError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"sparse tensor {tensor.values.name!r} is damaged: {error}") from error
    return dense
