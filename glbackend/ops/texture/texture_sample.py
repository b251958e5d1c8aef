"""Texture sampling and its gradients, as operators for traced functions."""

from collections.abc import Sequence

from glbackend.core.tensor import Tensor
from glbackend.executions.texture.sample import GLTextureSample
from glbackend.executions.texture.sample_coords_grad import GLTextureSampleCoordsGrad
from glbackend.executions.texture.sample_grad import GLTextureSampleGrad
from glbackend.executions.texture.sampler import Border, Filter
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.execution import Execution
from glbackend.runtime.recorder import Recorder


def lower_sample(
    recorder: Recorder,
    texture: Tensor,
    coords: Tensor,
    lod: Tensor | None = None,
    *,
    filter: Filter = "linear",
    border: Border = "clamp",
) -> Tensor:
    return _apply_execution(recorder, GLTextureSample(recorder.backend, filter, border), texture, coords, lod)


def lower_sample_grad(
    recorder: Recorder,
    dy: Tensor,
    coords: Tensor,
    lod: Tensor | None = None,
    *,
    texture_shape: Sequence[int],
    filter: Filter = "linear",
    border: Border = "clamp",
) -> Tensor:
    return _apply_execution(
        recorder, GLTextureSampleGrad(recorder.backend, texture_shape, filter, border), dy, coords, lod
    )


def lower_sample_coords_grad(
    recorder: Recorder,
    dy: Tensor,
    texture: Tensor,
    coords: Tensor,
    lod: Tensor | None = None,
    *,
    filter: Filter = "linear",
    border: Border = "clamp",
) -> Tensor:
    return _apply_execution(
        recorder, GLTextureSampleCoordsGrad(recorder.backend, filter, border), dy, texture, coords, lod
    )


def _apply_execution(recorder: Recorder, execution: Execution, *inputs: Tensor | None) -> Tensor:
    return recorder.apply(execution, *(x for x in inputs if x is not None))


register_op(
    OpDef("glbackend.Sample", lower=lower_sample, dtype=input_dtype(), rank=4, properties=OpProperty.ANY_LAYOUT)
)
register_op(
    OpDef(
        "glbackend.SampleGrad",
        lower=lower_sample_grad,
        dtype=input_dtype(),
        rank=lambda node: len(node.attributes["texture_shape"]),
        properties=OpProperty.ANY_LAYOUT,
    )
)
register_op(
    OpDef(
        "glbackend.SampleCoordsGrad",
        lower=lower_sample_coords_grad,
        dtype=input_dtype(2),
        rank=4,
        properties=OpProperty.ANY_LAYOUT,
    )
)
