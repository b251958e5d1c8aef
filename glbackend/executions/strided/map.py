"""The dispatch that fills a tensor with a function of strided sources."""

from collections.abc import Mapping

from glbackend.core.integer_math import ceil_div
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.strided.index_map import make_index_map
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Param

_LOCAL_SIZE = 256
_MAX_VEC4S_PER_THREAD = 4  # enough loads in flight to saturate the memory bandwidth


def record_map(
    recorder: Recorder,
    shader: str,
    sources: Mapping[str, StridedView],
    target: Tensor,
    *,
    defines: Mapping[str, object] = {},
    params: Mapping[str, Param] = {},
    snippets: Mapping[str, str] = {},
) -> None:
    """Dispatch a shader that includes `<sources>`, and fills `y` from each one's `<name>_fetch(vec4_index, map)`."""
    if target.size == 0:
        return
    index_map = make_index_map(target.spec, sources)
    dispatch_vec4s(
        recorder,
        shader,
        target.spec.quads,
        reads={name: source.tensor for name, source in sources.items()},
        writes={"y": target},
        defines={**index_map.defines, **defines},
        params={**index_map.params, **params},
        snippets={"sources": index_map.fetch_code, **snippets},
    )


def dispatch_vec4s(
    recorder: Recorder,
    shader: str,
    vec4_count: int,
    *,
    writes: Mapping[str, Tensor],
    reads: Mapping[str, Tensor] = {},
    defines: Mapping[str, object] = {},
    params: Mapping[str, Param] = {},
    snippets: Mapping[str, str] = {},
) -> None:
    """Dispatch a shader whose `main` is that of strided/vec4_main.glsl."""
    device = recorder.backend.device
    fills_device = vec4_count >= 16 * device.compute_unit_count * _LOCAL_SIZE * _MAX_VEC4S_PER_THREAD
    is_64_bit = any(tensor.dtype.itemsize == 8 for tensor in writes.values())  # a vec4 is already two stores
    vec4s_per_thread = _MAX_VEC4S_PER_THREAD if fills_device and not is_64_bit and not device.software else 1
    recorder.dispatch(
        shader,
        reads=reads,
        writes=writes,
        defines={**defines, "VEC4S_PER_THREAD": vec4s_per_thread},
        params={**params, "vec4_count": vec4_count},
        snippets=snippets,
        groups=ceil_div(vec4_count, _LOCAL_SIZE * vec4s_per_thread),
        local_size=_LOCAL_SIZE,
    )
