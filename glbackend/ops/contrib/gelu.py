"""Gelu, BiasGelu, FastGelu and QuickGelu."""

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.contrib.common import emit_sum
from glbackend.ops.registry import OpDef, register_op


def decompose_bias_gelu(builder: Builder, x: Value, bias: Value | None = None) -> Value:
    return builder.emit("Gelu", emit_sum(builder, x, bias))


def decompose_fast_gelu(builder: Builder, x: Value, bias: Value | None = None) -> Value:
    return builder.emit("Gelu", emit_sum(builder, x, bias), approximate="tanh")


def decompose_quick_gelu(builder: Builder, x: Value, *, alpha: float = 1.702) -> Value:
    return builder.emit("Swish", x, alpha=alpha)


register_op(OpDef("com.microsoft::Gelu", decompose=decompose_bias_gelu))
register_op(OpDef("com.microsoft::BiasGelu", decompose=decompose_bias_gelu))
register_op(OpDef("com.microsoft::FastGelu", decompose=decompose_fast_gelu))
register_op(OpDef("com.microsoft::QuickGelu", decompose=decompose_quick_gelu))
