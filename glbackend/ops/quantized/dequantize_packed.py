"""DequantizePacked."""

from collections.abc import Mapping, Sequence
from typing import Any

from glbackend.core.spec import FLOAT32, DType
from glbackend.core.tensor import Tensor
from glbackend.executions.quantized.dequantize_packed import BLOCK_FORMATS, GLDequantizePacked
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import attribute_dtype
from glbackend.runtime.recorder import Recorder


def lower_dequantize_packed(
    recorder: Recorder, x: Tensor, *, format: str, shape: Sequence[int], output_dtype: DType | None = None
) -> Tensor:
    return recorder.apply(GLDequantizePacked(recorder.backend, format, shape, output_dtype or FLOAT32), x)


def _check_format(attributes: Mapping[str, Any]) -> str | None:
    return None if attributes.get("format") in BLOCK_FORMATS else f"format {attributes.get('format')!r}"


register_op(
    OpDef(
        "DequantizePacked",
        lower=lower_dequantize_packed,
        check_support=_check_format,
        dtype=attribute_dtype("output_dtype", FLOAT32),
        rank=lambda node: len(node.attributes["shape"]) if "shape" in node.attributes else None,
    )
)
