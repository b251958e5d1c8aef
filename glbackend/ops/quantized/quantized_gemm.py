"""MatMul and Conv whose weights stay quantised. compiler/precision/quantized_weights.py creates these nodes."""

from collections.abc import Sequence
from typing import Any

from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.quantized.quantized_gemm import GLQuantizedConv, GLQuantizedMatMul
from glbackend.executions.quantized.weights import WeightEncoding
from glbackend.ops.gemm.epilogue import infer_conv_rank, infer_gemm_dtype
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

QUANTIZED_MATMUL, QUANTIZED_CONV = "glbackend.QuantizedMatMul", "glbackend.QuantizedConv"


def lower_quantized_matmul(
    recorder: Recorder,
    a: Tensor,
    values: Tensor,
    table: Tensor,
    *,
    encoding: WeightEncoding,
    epilogue: Expression | None = None,
    epilogue_operands: Sequence[Tensor] = (),
) -> Tensor:
    return recorder.apply(GLQuantizedMatMul(recorder.backend, table, encoding, epilogue), a, values, *epilogue_operands)


def lower_quantized_conv(
    recorder: Recorder,
    x: Tensor,
    values: Tensor,
    table: Tensor,
    *,
    encoding: WeightEncoding,
    options: Sequence[tuple[str, Any]],
    epilogue: Expression | None = None,
    epilogue_operands: Sequence[Tensor] = (),
) -> Tensor:
    execution = GLQuantizedConv(recorder.backend, values, table, encoding, **dict(options), epilogue=epilogue)
    return recorder.apply(execution, x, values, *epilogue_operands)


# The weights of the MatMul are one matrix, so it keeps its input's rank, as a convolution does.
_PROPERTIES = OpProperty.ANY_LAYOUT | OpProperty.ACCEPTS_EPILOGUE
for _name, _lower in ((QUANTIZED_MATMUL, lower_quantized_matmul), (QUANTIZED_CONV, lower_quantized_conv)):
    register_op(OpDef(_name, lower=_lower, dtype=infer_gemm_dtype, rank=infer_conv_rank, properties=_PROPERTIES))
