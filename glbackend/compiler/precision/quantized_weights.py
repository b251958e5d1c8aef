"""Keeps quantised weights from being folded to floats, and turns per-tensor quantisation into fusable expressions."""

import functools

import numpy as np

from glbackend.compiler.canonicalize.constant_folding import fold_constants
from glbackend.compiler.precision.weight_encoding import encode_quantized_value, read_quantization_parameters
from glbackend.compiler.type_inference import infer_node_types
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import make_call, make_inputs, make_literal
from glbackend.executions.quantized.quantize_linear import make_dequantize_expression, make_quantize_expression
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, Value
from glbackend.ir.pattern import Constant, Match, Op, Variable
from glbackend.ir.rewriter import RewriteRule, apply_rules
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.errors import annotate_errors
from glbackend.ops.quantized.quantize_linear import DEQUANTIZE, QUANTIZE
from glbackend.ops.quantized.quantized_gemm import QUANTIZED_CONV, QUANTIZED_MATMUL
from glbackend.runtime.runtime import Runtime

_CONV_OPTIONS = ("auto_pad", "dilations", "group", "pads", "strides")
_PER_TENSOR_PARAMETERS = [Constant(where=lambda data: data.size == 1, optional=True)] * 2  # the scale and zero point


def keep_weights_quantized(graph: Graph, backend: Runtime) -> None:
    """Runs before constant folding, which would dequantise the weights."""
    if not any(node.op in (QUANTIZE, DEQUANTIZE) for node in graph):
        return
    # Some exporters store float weights, followed by a QuantizeLinear.
    fold_constants(graph, backend, excluded_ops=[DEQUANTIZE])
    apply_rules(graph, [FuseDequantizeIntoGemm(), SinkDequantizeBelowGather()], infer_node_types)
    apply_rules(graph, [ConvertQuantizationToExpression()], infer_node_types)


class FuseDequantizeIntoGemm(RewriteRule):
    """A MatMul or Conv dequantises its constant weights as it loads them."""

    pattern = Op(["MatMul", "Conv"], "x", "weights", Variable("bias", optional=True))

    def __init__(self) -> None:
        self._encode = functools.cache(encode_quantized_value)  # consumers of the same weights share one copy

    def check(self, match: Match) -> str | None:
        with annotate_errors(match.root):
            encoded = self._encode(match["weights"], _get_group_count(match.root))
        return None if encoded else "the weights are not quantised constants in a layout that the kernel can load"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        node = match.root
        encoded = self._encode(match["weights"], _get_group_count(node))
        assert encoded is not None
        values, table, encoding = encoded
        if node.op == "MatMul":
            return builder.emit(QUANTIZED_MATMUL, match["x"], values, table, encoding=encoding)
        filter_count, _, *kernel_shape = encoding.shape
        if (given := list(node.attributes.get("kernel_shape") or kernel_shape)) != kernel_shape:
            raise InvalidArgumentError(f"{node}: kernel_shape {given} does not match weights {list(encoding.shape)}")
        options = tuple((name, node.attributes[name]) for name in _CONV_OPTIONS if name in node.attributes)
        y = builder.emit(QUANTIZED_CONV, match["x"], values, table, encoding=encoding, options=options)
        if "bias" not in match.values:
            return y
        bias = builder.emit("Reshape", match["bias"], builder.add_constant([filter_count] + [1] * len(kernel_shape)))
        return builder.emit(ELEMENTWISE, y, bias, expression=make_call("add", *make_inputs(2)))  # a future epilogue


def _get_group_count(node: Node) -> int | None:
    return node.attributes.get("group", 1) if node.op == "Conv" else None


class SinkDequantizeBelowGather(RewriteRule):
    """Gathers an embedding table's rows first, and dequantises only those."""

    pattern = Op(
        "Gather", Op(DEQUANTIZE, Constant("table"), *_PER_TENSOR_PARAMETERS, name="dequantize", shared=True), "indices"
    )

    def rewrite(self, builder: Builder, match: Match) -> Value:
        rows = builder.clone_node(match.root, [match["table"], match["indices"]]).output
        dequantize = match.nodes["dequantize"]
        return builder.clone_node(dequantize, [rows, *dequantize.inputs[1:]]).output


class ConvertQuantizationToExpression(RewriteRule):
    pattern = Op([QUANTIZE, DEQUANTIZE], "x", *_PER_TENSOR_PARAMETERS)

    def rewrite(self, builder: Builder, match: Match) -> Value:
        node = match.root
        parameters = read_quantization_parameters(node)
        scale_dtype, zero_point_dtype = (None if x is None else x.dtype for x in parameters)
        output_dtype = node.attributes.get("output_dtype")
        with annotate_errors(node):
            if node.op == QUANTIZE:
                precision = node.attributes.get("precision")
                expression = make_quantize_expression(scale_dtype, zero_point_dtype, output_dtype, precision)
            else:
                expression = make_dequantize_expression(scale_dtype, zero_point_dtype, output_dtype)
            literals = [make_literal(np.reshape(x, ())) for x in parameters if x is not None]
            expression = expression.substitute([*make_inputs(1), *literals])
        return builder.emit(ELEMENTWISE, match["x"], expression=expression)
