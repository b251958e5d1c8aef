"""Identity."""

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.registry import OpDef, register_op


def decompose_identity(builder: Builder, x: Value) -> Value:
    return x


register_op(OpDef("Identity", decompose=decompose_identity))
