"""STFT."""

import math

from numpy.typing import ArrayLike

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.fft.fft import GLFFT
from glbackend.executions.image.compute_dtype import check_same_float_dtype
from glbackend.ops.fft.arguments import validate_integer
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder


def lower_stft(
    recorder: Recorder,
    signal: Tensor,
    frame_step: ArrayLike,
    window: Tensor | None = None,
    frame_length: ArrayLike | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    check_same_float_dtype(signal=signal, window=window)
    if signal.ndim < 2 or signal.shape[2:] not in ((), (1,), (2,)):  # PyTorch's exports omit the last axis
        raise InvalidArgumentError(f"signal must have the shape [batch, samples, 1 or 2], got {list(signal.shape)}")
    batch_size, sample_count = signal.shape[:2]
    default_length = sample_count if window is None else window.size
    step = validate_integer("frame_step", frame_step)
    length = validate_integer("frame_length", default_length if frame_length is None else frame_length)
    if window is not None and window.shape != (length,):
        raise InvalidArgumentError(f"window must have the shape [{length}] of frame_length, got {list(window.shape)}")
    if length > sample_count:
        raise InvalidArgumentError(f"frame_length {length} exceeds the signal's {sample_count} samples")
    frame_count = (sample_count - length) // step + 1
    execution = GLFFT(
        recorder.backend, length, onesided=bool(onesided), frame_count=frame_count, frame_step=min(step, sample_count)
    )
    x = signal.view_with_shape(batch_size, sample_count, 1, math.prod(signal.shape[2:]))
    y = recorder.apply(execution, x, *([] if window is None else [window]))
    return y.view_with_shape(batch_size, frame_count, y.shape[1], 2)


register_op(OpDef("STFT", lower=lower_stft, static_inputs=("frame_step", "frame_length"), dtype=input_dtype(), rank=4))
