"""Triangular filter banks."""

from collections.abc import Sequence

import numpy as np

from glbackend.core.spec import FLOAT64, INT32, DType, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor


class GLMelWeightMatrix(Execution):
    """The [bins, `band_count`] matrix that maps a one-sided spectrum to mel bands. `hertz_range` is [lower, upper]."""

    input_count = 0

    def __init__(
        self,
        backend: Runtime,
        band_count: int,
        dft_length: int,
        sample_rate: int,
        hertz_range: Sequence[float],
        dtype: DType,
    ) -> None:
        super().__init__(backend)
        bin_count = dft_length // 2 + 1
        max_hertz = (bin_count + 1) * sample_rate / (dft_length + 1)
        if len(hertz_range) != 2 or not 0 <= hertz_range[0] <= hertz_range[1] < max_hertz:
            raise InvalidArgumentError(
                f"the lower and upper edges must be an ascending pair in [0, {max_hertz:g}) Hz for sample_rate "
                f"{sample_rate}, got {list(hertz_range)}"
            )
        self._output_spec = TensorSpec((bin_count, band_count), dtype)
        self._dft_length, self._sample_rate, self._hertz_range = dft_length, sample_rate, hertz_range

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [self._output_spec]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (y,) = outputs
        band_count = y.shape[1]
        # The mel scale is logarithmic in 700 + f. ONNX spaces the edges so that the last is one step below the upper.
        low, high = np.log1p(np.array(self._hertz_range) / 700)
        edges = 700 * np.expm1(np.linspace(low, high, band_count + 2, endpoint=False))
        edges[0] = self._hertz_range[0]
        self.dispatch(
            "fft/mel_weight_matrix.comp",
            reads={"edges": self.constant(((self._dft_length + 1) * edges // self._sample_rate).astype(INT32))},
            writes={"y": y},
            defines={"T": "double" if y.dtype == FLOAT64 else "float"},
            params={"band_count": Divisor(band_count)},
            threads=y.size,
        )
