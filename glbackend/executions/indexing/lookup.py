"""The dispatch in which each output element computes the index of its source element: see indexing/lookup.glsl."""

from collections.abc import Mapping

from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.indices import DispatchArguments, Indices
from glbackend.executions.strided.copy import view_as_unsigned
from glbackend.executions.strided.map import dispatch_vec4s
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Param


def record_lookup(
    recorder: Recorder,
    shader: str,
    x: Tensor,
    y: Tensor,
    params: Mapping[str, Param],
    *,
    run_length: int = 1,
    indices: Indices | None = None,
    fallback: Tensor | None = None,
    defines: Mapping[str, object] = {},
) -> None:
    """Fill the contiguous tensor `y` with elements of `x`, which move in consecutive runs of `run_length`.

    An element without a source is zero, or comes from `fallback`, which is a scalar or has the shape of `y`.
    """
    arguments = indices.make_arguments(recorder.backend) if indices else DispatchArguments({}, {}, {}, {}, {})
    arguments.reads["x"], arguments.writes["y"] = view_as_unsigned(x), view_as_unsigned(y)
    if fallback is not None:
        arguments.reads["fallback"] = view_as_unsigned(fallback)
    fallback_kind = "ZERO" if fallback is None else "SCALAR" if fallback.size == 1 else "TENSOR"
    arguments.defines.update({**defines, "ALIGNED": run_length % 4 == 0, f"FALLBACK_{fallback_kind}": True})
    arguments.params.update(params, size=y.size)
    dispatch_vec4s(recorder, shader, y.spec.quads, **arguments._asdict())
