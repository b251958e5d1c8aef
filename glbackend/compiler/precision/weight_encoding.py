"""Converts the constants of a DequantizeLinear to the form that the quantised GEMM kernels load."""

import math
from typing import NamedTuple

import numpy as np

from glbackend.compiler.predicates import is_matrix_transpose
from glbackend.core.integer_math import round_up
from glbackend.core.spec import FLOAT32
from glbackend.core.tensor import read_array
from glbackend.executions.quantized.quantize_linear import get_parameter_shape
from glbackend.executions.quantized.weights import Array, WeightEncoding, encode_weights
from glbackend.ir.graph import Node, Value, make_constant
from glbackend.ops.quantized.quantize_linear import DEQUANTIZE

type _EncodedArrays = tuple[Array, Array, WeightEncoding]


class _QuantizedWeights(NamedTuple):
    """The constants of a DequantizeLinear, all of one rank."""

    values: Array
    scales: Array
    zero_points: Array
    block_axis: int | None
    block_size: int

    def transpose(self) -> "_QuantizedWeights":
        axis = None if self.block_axis is None else self.values.ndim - 1 - self.block_axis
        return _QuantizedWeights(self.values.T, self.scales.T, self.zero_points.T, axis, self.block_size)


def encode_quantized_value(value: Value, group_count: int | None) -> tuple[Value, Value, WeightEncoding] | None:
    """Return the packed values, the table of scales and their encoding; None if `value` cannot be encoded.

    `value` is a Conv's weights, or a MatMul's if `group_count` is None.
    """
    if (weights := _read_quantized_weights(value)) is None:
        return None
    arrays = _encode_matrix(weights) if group_count is None else _encode_filters(weights, group_count)
    return arrays and (make_constant(arrays[0]), make_constant(arrays[1]), arrays[2])


def read_quantization_parameters(node: Node) -> list[Array | None]:
    """Return the scale and the zero point of a QuantizeLinear or DequantizeLinear, each None if it is omitted."""
    return [_read_constant(node.get_input(index)) for index in (1, 2)]


def _read_constant(value: Value | None) -> Array | None:
    return None if value is None or value.constant is None else read_array(value.constant)


def _read_quantized_weights(value: Value | None) -> _QuantizedWeights | None:
    if value is None or (node := value.producer) is None:
        return None
    if is_matrix_transpose(node):
        weights = _read_quantized_weights(node.get_input(0))
        return weights.transpose() if weights and weights.values.ndim == 2 else None
    if node.op != DEQUANTIZE or any(x.constant is None for x in node.inputs if x):
        return None
    values = _read_constant(node.get_input(0))
    if values is None or values.dtype.kind not in "iu" or values.itemsize > 2 or values.ndim < 2 or not values.size:
        return None
    scales, zero_points = read_quantization_parameters(node)
    axis, block_size = node.attributes.get("axis", 1), max(0, node.attributes.get("block_size", 0))

    def align_axes(parameter: Array) -> Array:
        shape = get_parameter_shape(values.shape, parameter.shape, axis, block_size)
        return parameter.reshape((1,) * (values.ndim - len(shape)) + shape)

    if scales is not None and scales.dtype != (node.attributes.get("output_dtype") or scales.dtype):
        scales = scales.astype(FLOAT32)
    return _QuantizedWeights(
        values,
        align_axes(np.array(1, np.int32) if scales is None else scales),
        align_axes(np.array(0) if zero_points is None else zero_points),
        axis % values.ndim if block_size else None,
        block_size,
    )


def _encode_matrix(weights: _QuantizedWeights) -> _EncodedArrays | None:
    values, scales, zero_points, block_axis, block_size = weights
    is_per_column = block_axis is None and len(scales) == len(zero_points) == 1
    if values.ndim != 2 or not (is_per_column or block_axis == 0):
        return None
    return encode_weights(values[None], scales[:, None], zero_points[:, None], values.shape, block_size)


def _encode_filters(weights: _QuantizedWeights, group_count: int) -> _EncodedArrays | None:
    values, scales, zero_points, block_axis, _ = weights
    filter_count, channel_count, *kernel_shape = values.shape
    is_per_filter = block_axis is None and all(x.size == len(x) for x in (scales, zero_points))
    is_depthwise = (filter_count, channel_count) == (group_count, 1)  # it is no GEMM, and its weights are small
    if not is_per_filter or group_count < 1 or filter_count % group_count or is_depthwise:
        return None
    matrices = values.reshape(group_count, -1, channel_count, math.prod(kernel_shape)).transpose(0, 3, 2, 1)
    matrices = np.pad(matrices, [(0, 0), (0, 0), (0, round_up(channel_count, 4) - channel_count), (0, 0)], "edge")
    scales, zero_points = (
        np.broadcast_to(x.ravel(), filter_count).reshape(1, group_count, -1) for x in (scales, zero_points)
    )
    return encode_weights(
        matrices.reshape(group_count, -1, filter_count // group_count), scales, zero_points, values.shape
    )
