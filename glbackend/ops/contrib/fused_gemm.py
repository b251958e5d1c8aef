"""FusedConv, FusedGemm and FusedMatMul."""

from collections.abc import Mapping, Sequence
from typing import Any

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.contrib.common import emit_sum
from glbackend.ops.registry import OpDef, register_op

# The attribute names of each activation that FusedConv and FusedGemm accept.
_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    "Relu": (), "Sigmoid": (), "Tanh": (), "HardSwish": (), "Softplus": (), "Softsign": (),
    "LeakyRelu": ("alpha",), "Elu": ("alpha",), "ThresholdedRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"), "Selu": ("alpha", "gamma"), "Clip": ("min", "max"),
}  # fmt: skip


def decompose_fused_conv(
    builder: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Value:
    y = emit_sum(builder, builder.emit("Conv", x, weights, bias, **attributes), residual)
    if not activation:
        return y
    return builder.emit(activation, y, **dict(zip(_ACTIVATIONS[activation], activation_params, strict=False)))


def decompose_fused_gemm(builder: Builder, *inputs: Value, activation: str = "", **attributes: Any) -> Value:
    prefix = "activation_"
    activation_attributes = {
        name.removeprefix(prefix): attributes.pop(name) for name in list(attributes) if name.startswith(prefix)
    }
    y = builder.emit("Gemm", *inputs, **attributes)
    return builder.emit(activation, y, **activation_attributes) if activation else y


def decompose_fused_matmul(builder: Builder, a: Value, b: Value, **attributes: Any) -> Value:
    gemm_attributes = {name: attributes[name] for name in ("alpha", "transA", "transB") if name in attributes}
    return builder.emit("Gemm", a, b, **gemm_attributes)


def _check_activation(attributes: Mapping[str, Any]) -> str | None:
    name = attributes.get("activation", "")
    return None if name in ("", *_ACTIVATIONS) else f"activation {name!r}"


def _check_batch_transposes(attributes: Mapping[str, Any]) -> str | None:
    return "transposed batches" if attributes.get("transBatchA") or attributes.get("transBatchB") else None


register_op(OpDef("com.microsoft::FusedConv", decompose=decompose_fused_conv, check_support=_check_activation))
register_op(OpDef("com.microsoft::FusedGemm", decompose=decompose_fused_gemm, check_support=_check_activation))
register_op(
    OpDef("com.microsoft::FusedMatMul", decompose=decompose_fused_matmul, check_support=_check_batch_transposes)
)
