"""3 × 3 convolution with a quarter of the multiplications: Winograd's F(4 × 4, 3 × 3).

The input and the weights are transformed into 36 matrices each, and the 36 GEMM results into the output. The weights
are transformed in every run, concurrently with the input, so that the device stores only one copy of them.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import FLOAT32
from glbackend.core.symbolic.values import decide, specialize
from glbackend.core.tensor import Tensor
from glbackend.executions.gemm.epilogue import Epilogue, make_identity_epilogue
from glbackend.executions.gemm.gemm import Matrix, get_output_params, record_gemm
from glbackend.executions.gemm.tiles import DISPATCH_COST, GemmProblem, estimate_gemm_cost
from glbackend.executions.window import Window, to_xyz
from glbackend.gl.device import Device
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor, Param

# Microseconds on one compute unit for each float that a transform reads or writes. benchmarks/conv_costs.py fits it.
TRANSFORM_COST = 2.2e-4
_MATRIX_COUNT = 36
_TRANSFORMS_PER_GROUP = 32
_SCRATCH_FLOATS_PER_COMPUTE_UNIT = 2**17  # a large image is processed in chunks, which bounds the scratch memory
_MIN_CHANNELS = 16
_ITERATIONS_PER_CHANNEL = 64  # loop iterations in conv/winograd_output.comp, if the driver unrolls no loop


def is_winograd_supported(device: Device, x: Tensor, y: Tensor, window: Window) -> bool:
    """Return whether the kernels support a convolution of one group."""
    return (
        (window.kernel, window.strides, window.dilations) == ((3, 3), (1, 1), (1, 1))
        and not device.software
        and x.dtype.kind == "f"
        and x.dtype.itemsize <= 4
        and min(x.shape[1], y.shape[1]) >= _MIN_CHANNELS
        and x.size > 0
        and y.size > 0
        and x.packing * _ITERATIONS_PER_CHANNEL <= (device.loop_limit or math.inf)
    )


class WinogradProblem(NamedTuple):
    pixel_count: int  # of the output
    tile_count: int
    channel_count: int
    filter_count: int


def is_winograd_faster(recorder: Recorder, x: Tensor, y: Tensor, window: Window) -> bool:
    pixel_count = recorder.round_to_bucket(y.shape[0] * math.prod(window.output))
    problem = WinogradProblem(pixel_count, recorder.round_to_bucket(_count_tiles(y, window)), x.packing, y.packing)
    return decide(_compare_costs, recorder.backend.device, problem, recorder.has_dynamic_shapes)


@functools.lru_cache(maxsize=1024)
def _compare_costs(device: Device, problem: WinogradProblem, has_dynamic_shapes: bool) -> bool:
    gemm = GemmProblem(1, problem.pixel_count, problem.filter_count, 9 * problem.channel_count)
    gemm_cost = DISPATCH_COST + estimate_gemm_cost(gemm, device, has_dynamic_shapes)
    return estimate_winograd_cost(device, problem, has_dynamic_shapes) < gemm_cost


def estimate_winograd_cost(
    device: Device, problem: WinogradProblem, has_dynamic_shapes: bool, transform_cost: float = TRANSFORM_COST
) -> float:
    """Return microseconds, on the scale of `estimate_gemm_cost`."""
    pixel_count, tile_count, channel_count, filter_count = problem
    chunk_count = _count_chunks(device, tile_count, channel_count + filter_count)
    gemm = GemmProblem(_MATRIX_COUNT, ceil_div(tile_count, chunk_count), filter_count, channel_count)
    chunk_cost = estimate_gemm_cost(gemm, device, has_dynamic_shapes) + 4 * DISPATCH_COST
    floats_per_matrix = tile_count * (channel_count + filter_count) + channel_count * filter_count * 5 / 4
    float_count = pixel_count * (channel_count + filter_count) + _MATRIX_COUNT * floats_per_matrix
    return chunk_count * chunk_cost + transform_cost * float_count / device.compute_unit_count


def record_winograd(
    recorder: Recorder, x: Tensor, weights: Tensor, y: Tensor, window: Window, epilogue: Epilogue
) -> None:
    """Record the convolution of channels-last `x` with packed `weights` into channels-last `y`."""
    device, channel_count, filter_count = recorder.backend.device, x.packing, y.packing
    b = recorder.scratch((_MATRIX_COUNT, channel_count, filter_count))
    _record_transform(recorder, "conv/winograd_weights.comp", b, {}, reads={"x": weights}, writes={"y": b})
    geometry: dict[str, Param] = {
        "input_size": to_xyz(window.input, 1),
        "output_size": to_xyz(window.output, 1),
        "pads": to_xyz(window.pads_before, 0),
        "tile_counts": [Divisor(ceil_div(size, 4)) for size in window.output[::-1]],
        "channel_vec4_count": channel_count // 4,
    }
    output_params = {**epilogue.params, **get_output_params(Matrix(y, 0, filter_count, True), 1, y.shape[1])}
    tile_count = _count_tiles(y, window)
    chunk_count = specialize(recorder.round_to_bucket(_count_chunks(device, tile_count, channel_count + filter_count)))
    chunk_size = ceil_div(tile_count, chunk_count)
    for index in range(chunk_count):
        first_tile = index * chunk_size
        if (
            m := chunk_size
            if index < chunk_count - 1 and first_tile + chunk_size <= tile_count
            else tile_count - first_tile
        ) <= 0:
            break
        params = {**geometry, "first_tile": first_tile}
        a = recorder.scratch((_MATRIX_COUNT, m, channel_count))
        sums = recorder.scratch((_MATRIX_COUNT, m, filter_count))
        _record_transform(recorder, "conv/winograd_input.comp", a, params, reads={"x": x}, writes={"y": a})
        problem = GemmProblem(_MATRIX_COUNT, m, filter_count, channel_count)
        identity = make_identity_epilogue(FLOAT32, device)
        record_gemm(recorder, problem, _to_matrix(a), _to_matrix(b), _to_matrix(sums), identity)
        _record_transform(
            recorder, "conv/winograd_output.comp", sums, {**params, **output_params},
            reads={"sums": sums, "x": x, "weights": weights, **epilogue.reads}, writes={"y": y},
            defines={"T4": "vec4", "Y_VEC4_ALIGNED": True}, snippets={"epilogue": epilogue.text},
        )  # fmt: skip


def _to_matrix(x: Tensor) -> Matrix:
    return Matrix(x, x.size // _MATRIX_COUNT, x.shape[2], True)


def _count_tiles(y: Tensor, window: Window) -> int:
    """Count the 4 × 4 output tiles."""
    return y.shape[0] * math.prod(ceil_div(size, 4) for size in window.output)


def _count_chunks(device: Device, tile_count: int, floats_per_element: int) -> int:
    """Return the number of equal chunks of tiles that each fit the scratch budget."""
    budget = _SCRATCH_FLOATS_PER_COMPUTE_UNIT * device.compute_unit_count
    return ceil_div(tile_count * _MATRIX_COUNT * floats_per_element, budget)


def _record_transform(
    recorder: Recorder, shader: str, matrices: Tensor, params: Mapping[str, Param], **dispatch_arguments: Any
) -> None:
    _, row_count, column_count = matrices.shape
    transform_count = row_count * column_count // 4
    recorder.dispatch(
        shader,
        params={**params, "transform_count": transform_count, "row_vec4_count": Divisor(column_count // 4)},
        groups=ceil_div(transform_count, _TRANSFORMS_PER_GROUP),
        local_size=6 * _TRANSFORMS_PER_GROUP,
        **dispatch_arguments,
    )
