"""The fast Fourier transform of any length. Its twiddle factors depend on the length alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import FLOAT64, DType, TensorSpec
from glbackend.core.symbolic.values import force_value
from glbackend.core.tensor import Tensor
from glbackend.executions.image.compute_dtype import get_compute_dtype
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor

_MAX_MERGED_RADIX = 16  # small factors share a pass, up to this product
_MAX_RADIX = 256  # a length with a larger prime factor uses Bluestein's algorithm

ComplexArray = NDArray[np.complex128]


class _Frames(NamedTuple):
    """The input of a pass: `frame_count` frames of `length` samples, `step` apart along axis 1 of x."""

    x: Tensor
    length: int
    frame_count: int = 1
    step: int = 0
    window: Tensor | None = None
    is_hermitian: bool = False  # x holds the first half of a real signal's spectrum


class GLFFT(Execution):
    """Transforms `frame_count` frames of `length` samples, `frame_step` apart, padded with zeros past the signal's end.

    The inputs are [x] or [x, window], with x of shape [outer, samples, inner, 1 or 2]. The output has the shape
    [outer × frame_count, bins, inner, 2]. With `onesided`, a forward transform gives only the first half of the bins,
    and an inverse one takes that half and gives a real signal, whose last axis is 1.
    """

    def __init__(
        self,
        backend: Runtime,
        length: int,
        *,
        inverse: bool = False,
        onesided: bool = False,
        frame_count: int = 1,
        frame_step: int = 0,
    ) -> None:
        super().__init__(backend)
        self._length, self._inverse, self._has_real_output = length, inverse, inverse and onesided
        self._bin_count = length // 2 + 1 if onesided and not inverse else length
        self._frame_count, self._frame_step = frame_count, frame_step

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        outer_size, _, inner_size, _ = inputs[0].shape
        shape = (outer_size * self._frame_count, self._bin_count, inner_size, 1 if self._has_real_output else 2)
        return [TensorSpec(shape, inputs[0].dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (y,), length = outputs, force_value(self._length)  # the twiddle factors are constants
        if y.size == 0:
            return
        window = inputs[1] if len(inputs) > 1 else None
        frames = _Frames(inputs[0], length, self._frame_count, self._frame_step, window, self._has_real_output)
        sign, divisor = (1, length) if self._inverse else (-1, 1)
        if max(_factor_into_radices(length)) <= _MAX_RADIX:
            self._record_passes(frames, length, y, sign, divisor)
            return
        # Bluestein: nk = (n² + k² − (k − n)²) / 2, so the transform is a convolution between two products with a chirp.
        padded_length = 1 << (2 * length - 2).bit_length()
        chirp = _compute_roots_of_unity(sign * np.arange(length, dtype=np.int64) ** 2, 2 * length)
        impulse_response = np.zeros(padded_length, np.complex128)
        impulse_response[np.arange(1 - length, length)] = chirp[np.abs(np.arange(1 - length, length))].conj()
        spectrum = self.scratch((y.shape[0], padded_length, y.shape[2], 2), get_compute_dtype(y.dtype))
        self._record_passes(frames, padded_length, spectrum, -1, 1, chirp, np.fft.fft(impulse_response) / padded_length)
        self._record_passes(_Frames(spectrum, padded_length), padded_length, y, 1, divisor, None, chirp)

    def _record_passes(
        self,
        frames: _Frames,
        length: int,
        y: Tensor,
        sign: int,
        divisor: int,
        input_factors: ComplexArray | None = None,
        output_factors: ComplexArray | None = None,
    ) -> None:
        """y = output_factors · transform(input_factors · frames, padded with zeros to `length`) / divisor."""
        dtype, (signal_count, _, inner_size, _) = get_compute_dtype(y.dtype), y.shape
        twiddles = self._upload_table(_compute_roots_of_unity(sign * np.arange(length, dtype=np.int64), length), dtype)
        radices, span = _factor_into_radices(length), 1
        for index, radix in enumerate(radices):
            is_last, x = index == len(radices) - 1, frames.x
            target = y if is_last else self.scratch((signal_count, length, inner_size, 2), dtype)
            reads = {"x": x, "twiddles": twiddles}
            if index == 0 and input_factors is not None:
                reads["input_factors"] = self._upload_table(input_factors, dtype)
            if is_last and output_factors is not None:
                reads["output_factors"] = self._upload_table(output_factors, dtype)
            if frames.window is not None:
                reads["window"] = frames.window
            self.dispatch(
                "fft/fft.comp",
                reads=reads,
                writes={"y": target},
                defines={
                    "COMPLEX": "dvec2" if dtype == FLOAT64 else "vec2", "X_COMPONENTS": x.shape[3],
                    "Y_COMPONENTS": target.shape[3], "HERMITIAN": frames.is_hermitian,
                    **{name.upper(): name in reads for name in ("window", "input_factors", "output_factors")},
                },
                params={
                    "size": length, "radix": radix, "input_span": Divisor(span), "output_span": Divisor(span * radix),
                    "input_stride": length // radix, "twiddle_stride": length // (span * radix),
                    "inner": Divisor(inner_size), "bin_count": Divisor(target.shape[1]),
                    "frame_count": Divisor(frames.frame_count), "frame_step": frames.step,
                    "frame_length": frames.length, "x_length": x.shape[1], "divisor": divisor if is_last else 1,
                },
                threads=target.size // target.shape[3],
            )  # fmt: skip
            frames, span = _Frames(target, length), span * radix

    def _upload_table(self, values: ComplexArray, dtype: DType) -> Tensor:
        return self.constant(values.view(FLOAT64).astype(dtype))


def _factor_into_radices(length: int) -> list[int]:
    primes = []
    for factor in range(2, math.isqrt(length) + 1):
        while length % factor == 0:
            primes.append(factor)
            length //= factor
    radices: list[int] = []
    for prime in [length, *reversed(primes)]:
        if radices and (radices[-1] == 1 or radices[-1] * prime <= _MAX_MERGED_RADIX):
            radices[-1] *= prime
        else:
            radices.append(prime)
    return radices


def _compute_roots_of_unity(exponents: NDArray[np.int64], order: int) -> ComplexArray:
    """exp(2πi·exponents/order), exact on the axes and symmetric about them, so that terms that should cancel do."""
    quadrants, remainders = np.divmod(4 * (exponents % order), order)
    cosine, sine = (np.sin(np.pi / 2 * numerator / order) for numerator in (order - remainders, remainders))
    roots: ComplexArray = np.array([1, 1j, -1, -1j])[quadrants] * (cosine + 1j * sine)
    return roots
