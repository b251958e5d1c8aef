"""MelWeightMatrix."""

import numpy as np
from numpy.typing import ArrayLike

from glbackend.core.spec import FLOAT32, FLOAT64, DType
from glbackend.core.tensor import Tensor
from glbackend.executions.fft.mel_weight_matrix import GLMelWeightMatrix
from glbackend.ops.fft.arguments import validate_integer
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import attribute_dtype
from glbackend.runtime.recorder import Recorder


def lower_mel_weight_matrix(
    recorder: Recorder,
    num_mel_bins: ArrayLike,
    dft_length: ArrayLike,
    sample_rate: ArrayLike,
    lower_edge_hertz: ArrayLike,
    upper_edge_hertz: ArrayLike,
    *,
    output_datatype: DType | None = None,
) -> Tensor:
    execution = GLMelWeightMatrix(
        recorder.backend,
        validate_integer("num_mel_bins", num_mel_bins, 0),
        validate_integer("dft_length", dft_length),
        validate_integer("sample_rate", sample_rate),
        np.append(lower_edge_hertz, upper_edge_hertz).astype(FLOAT64).tolist(),
        FLOAT32 if output_datatype is None else output_datatype,
    )
    return recorder.apply(execution)


register_op(
    OpDef(
        "MelWeightMatrix",
        lower=lower_mel_weight_matrix,
        static_inputs=("num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"),
        dtype=attribute_dtype("output_datatype", FLOAT32),
        rank=2,
    )
)
