"""A pointwise convolution of a channel concatenation, which reads the concatenated images without copying them."""

import itertools
import math
from collections.abc import Sequence

from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.conv import GLConv
from glbackend.executions.conv.fused_conv import ConvSpec, infer_fusible_output
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import Epilogue
from glbackend.executions.gemm.gemm import Loader, Matrix, record_gemm
from glbackend.executions.gemm.tiles import GemmProblem
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime

# With the weights, a bias, y and the split-K partial sums, this fills the 8 bindings that every driver allows.
MAX_CONCAT_INPUTS = 4


def choose_concat_fusion(recorder: Recorder, images: list[TensorSpec], conv: ConvSpec) -> bool:
    """Return whether `GLConcatConv` supports the convolution of `images`, and is faster than a concatenation."""
    first = images[0]
    is_supported = (
        not recorder.backend.device.software
        and all(len(x.shape) > 2 and x.size and x == x.to_channels_last() for x in images)
        and all((x.dtype, x.shape[0], x.shape[2:]) == (first.dtype, first.shape[0], first.shape[2:]) for x in images)
        and all(x.shape[1] % 4 == 0 for x in images[:-1])
        and infer_fusible_output(conv, _infer_concat_spec(images)) is not None
    )
    return is_supported and recorder.choose("concat_conv", (images, conv.weight_shape), [True, False])


def _infer_concat_spec(images: Sequence[TensorSpec]) -> TensorSpec:
    batch_size, _, *spatial = images[0].shape
    return TensorSpec((batch_size, sum(x.shape[1] for x in images), *spatial), images[0].dtype).to_channels_last()


class GLConcatConv(GLConv):
    """The inputs are `image_count` images that `choose_concat_fusion` accepts, packed weights and the bias."""

    def __init__(self, backend: Runtime, image_count: int, weight_shape: Shape, epilogue: Expression | None) -> None:
        super().__init__(backend, epilogue=epilogue, channels_last=True, weight_shape=weight_shape)
        self.image_count = image_count
        self._images: Sequence[Tensor] = ()

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return super().output_specs([_infer_concat_spec(inputs[: self.image_count]), *inputs[self.image_count :]])

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._images = inputs[: self.image_count]
        placeholder = self.scratch(_infer_concat_spec([x.spec for x in self._images]))  # only its spec is read
        super().onResize([placeholder, *inputs[self.image_count :]], outputs)

    def dispatch_gemm(self, a: Tensor, b: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        params = {"image_starts": list(itertools.accumulate((x.packing // 4 for x in self._images), initial=0))}
        reads = {f"a{index}": x for index, x in enumerate(self._images[1:], 1)}
        record_gemm(
            self,
            GemmProblem(1, y.shape[0] * math.prod(y.shape[2:]), y.shape[1], a.packing),
            Matrix(self._images[0], 0, 0, True),
            Matrix(b, 0, y.packing, True),
            Matrix(y, y.shape[1], y.packing, True),
            epilogue,
            Loader("concat", "conv/concat_conv.glsl", {"IMAGE_COUNT": self.image_count}, params, reads),
        )
