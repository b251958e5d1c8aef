"""Decoding the block formats of GGUF files."""

from collections.abc import Sequence

from glbackend.core.spec import FLOAT32, DType, TensorSpec, make_spec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.quantized.quantize_linear import UINT8
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime

# The element count and the byte count of a block. The formats that index large codebooks (IQ1 to IQ3) are missing.
BLOCK_FORMATS = {
    "gguf:q4_0": (32, 18), "gguf:q4_1": (32, 20), "gguf:q5_0": (32, 22), "gguf:q5_1": (32, 24),
    "gguf:q8_0": (32, 34), "gguf:q8_1": (32, 36), "gguf:q1_0": (128, 18), "gguf:q2_0": (64, 18),
    "gguf:q2_k": (256, 84), "gguf:q3_k": (256, 110), "gguf:q4_k": (256, 144), "gguf:q5_k": (256, 176),
    "gguf:q6_k": (256, 210), "gguf:q8_k": (256, 292), "gguf:iq4_nl": (32, 18), "gguf:iq4_xs": (256, 136),
    "gguf:tq1_0": (256, 54), "gguf:tq2_0": (256, 66), "gguf:mxfp4": (32, 17), "gguf:nvfp4": (64, 36),
}  # fmt: skip


class GLDequantizePacked(Execution):
    """Decodes a vector of bytes in `block_format`, a key of `BLOCK_FORMATS`, to a tensor of `shape` and `dtype`."""

    input_count = 1

    def __init__(self, backend: Runtime, block_format: str, shape: Sequence[int], dtype: DType = FLOAT32) -> None:
        super().__init__(backend)
        self._block_format = block_format
        self._block_size, self._block_bytes = BLOCK_FORMATS[block_format]
        self._output_spec = make_spec(shape, dtype, "buffer", None, None)
        if not shape or shape[-1] % self._block_size or dtype.kind != "f":
            raise InvalidArgumentError(
                f"the output of {block_format} must be floating-point, with a last axis that is a multiple of "
                f"{self._block_size}, got {self._output_spec}"
            )

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,), y = inputs, self._output_spec
        expected = TensorSpec((y.size // self._block_size * self._block_bytes,), UINT8)
        if x.to_contiguous() != expected:
            raise InvalidArgumentError(f"shape {list(y.shape)} in {self._block_format} takes {expected}, got {x}")
        return [y]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        format_define = self._block_format.removeprefix("gguf:").upper()
        self.dispatch(
            "quantized/dequantize_packed.comp",
            reads={"x": x},
            writes={"y": y},
            defines={format_define: True, "BLOCK_SIZE": self._block_size, "BLOCK_BYTES": self._block_bytes},
            threads=y.spec.quads,
        )
