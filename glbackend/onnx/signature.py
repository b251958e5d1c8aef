"""A model's inputs and outputs as ONNX Runtime describes them, and the validation of feeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.ir.graph import TensorData, Value
from glbackend.onnx.tensors import get_numpy_dtype, get_type_name
from glbackend.onnx.text import decode_text


@dataclass(frozen=True)
class NodeArg:
    """The declaration of a model's input or output.

    `type` is a string such as "tensor(float)". Each size in `shape` is an integer, the name of a symbolic dimension,
    or None where the model gives neither.
    """

    name: str
    type: str
    shape: list[int | str | None]
    dtype: DType | None = field(repr=False)  # None for an output whose type is not declared
    has_rank: bool = field(repr=False)  # if not, `shape` is empty


def make_node_arg(value: onnx.ValueInfoProto) -> NodeArg:
    if (kind := value.type.WhichOneof("value")) not in ("tensor_type", None):
        raise UnsupportedError(f"{value.name!r} has the type {kind}; only tensors are supported")
    tensor = value.type.tensor_type
    shape: list[int | str | None] = [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else decode_text(size.dim_param) or None
        for size in tensor.shape.dim
    ]
    dtype = get_numpy_dtype(tensor.elem_type) if tensor.elem_type else None
    type_string = f"tensor({get_type_name(tensor.elem_type)})"
    return NodeArg(decode_text(value.name), type_string, shape, dtype, tensor.HasField("shape"))


def make_graph_input(argument: NodeArg) -> Value:
    """Return a graph input with as much of the declared type as `validate_feeds` enforces."""
    value = Value(argument.name, argument.dtype, len(argument.shape) or None)  # a scalar's feed may have any rank
    shape = tuple(size for size in argument.shape if isinstance(size, int))
    if argument.has_rank and len(shape) == len(argument.shape):
        value.declared_shape = shape
    # A batch of images or sequences has few sizes, so each is worth its own kernels.
    sizes = argument.shape[len(argument.shape) > 2 :]
    value.has_dynamic_shape = not (argument.has_rank and all(isinstance(size, int) for size in sizes))
    return value


def validate_feeds(inputs: Sequence[NodeArg], feeds: Mapping[str, Any]) -> list[TensorData]:
    """Return the feeds in the order of `inputs`, or raise `InvalidArgumentError` if they do not match them."""
    names = [argument.name for argument in inputs]
    if not isinstance(feeds, Mapping):
        raise InvalidArgumentError(f"input_feed must be a dict with the keys {names}, not {type(feeds).__name__}")
    if unknown := [name for name in feeds if name not in names]:
        raise InvalidArgumentError(f"the model has no input {unknown[0]!r}; its inputs are {names}")
    if missing := [argument for argument in inputs if argument.name not in feeds]:
        raise InvalidArgumentError(f"input {missing[0].name!r} is missing; expected {_format_type(missing[0])}")
    return [_validate_feed(argument, feeds[argument.name]) for argument in inputs]


def _validate_feed(argument: NodeArg, feed: Any) -> TensorData:
    value = feed if isinstance(feed, Tensor) else _convert_feed(argument, feed)
    if (argument.dtype is not None and value.dtype != argument.dtype) or not _matches_declared_shape(
        argument, value.shape
    ):
        given = f"{value.dtype.name}{list(value.shape)}"
        raise InvalidArgumentError(f"input {argument.name!r} expects {_format_type(argument)} but was given {given}")
    return value


def _convert_feed(argument: NodeArg, feed: Any) -> NDArray[Any]:
    try:
        array = np.asarray(feed, argument.dtype if isinstance(feed, list | tuple | int | float) else None)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"input {argument.name!r} expects {_format_type(argument)}: {error}") from error
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _matches_declared_shape(argument: NodeArg, shape: Sequence[int]) -> bool:
    if not argument.has_rank:
        return True
    if not argument.shape:
        return math.prod(shape) == 1  # the feed keeps its shape, as in ONNX Runtime
    pairs = zip(argument.shape, shape, strict=True)
    return len(shape) == len(argument.shape) and all(
        declared == actual or not isinstance(declared, int) for declared, actual in pairs
    )


def _format_type(argument: NodeArg) -> str:
    return f"{argument.dtype}{argument.shape if argument.has_rank else ''}"
