"""Dispatching a batched GEMM whose operands are read by pluggable loaders."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from glbackend.core.integer_math import ceil_div, minimum, round_up
from glbackend.core.spec import FLOAT16, FLOAT32
from glbackend.core.symbolic.values import decide
from glbackend.core.tensor import Tensor
from glbackend.executions.gemm.epilogue import Epilogue
from glbackend.executions.gemm.gemv import GemvTile, rank_gemv_schedules
from glbackend.executions.gemm.tiles import GemmProblem, GemmTile, RowKind, rank_gemm_schedules, select_gemm_schedule
from glbackend.gl.device import Device
from glbackend.runtime.recorder import Recorder
from glbackend.shader.accessors import get_glsl_vec4_type
from glbackend.shader.params import Divisor, Param

_ITERATIONS_PER_VEC4 = 128  # loop iterations for each vec4 of K, if the driver unrolls no loop
_MIN_DYNAMIC_GEMV_WEIGHTS = 2**16  # with fewer, GEMV saves too little to be worth its programs


class Matrix(NamedTuple):
    """A batch of row-major matrices in a tensor's stored elements."""

    tensor: Tensor
    batch_stride: int
    row_stride: int
    is_vec4_aligned: bool  # every row starts on a vec4 boundary, and ends on one or is padded with zeros


class Loader(NamedTuple):
    """The GLSL file that reads a GEMM operand, and its arguments. gemm/operands.glsl describes the interface."""

    tuning_id: str  # identifies the loader in tuning files, so it must not change
    file: str
    defines: Mapping[str, object] = {}
    params: Mapping[str, Param] = {}
    reads: Mapping[str, Tensor] = {}
    loads_fragments: bool = False  # a loader of B that defines FRAGMENT_VEC4S: see gemm/gemv.comp


MATRIX_A, MATRIX_B = Loader("matrix", "gemm/matrix_a.glsl"), Loader("matrix", "gemm/matrix_b.glsl")


def get_output_params(y: Matrix, batch_count: int, column_count: int) -> dict[str, Param]:
    """Return the uniforms of gemm/output.glsl."""
    return {
        "column_count": column_count,
        "y_batch_stride": y.batch_stride,
        "y_row_stride": y.row_stride,
        "last_batch": batch_count - 1,
        # Nonzero where the batches are adjacent within a padded row, as a convolution's groups are.
        "padding_lane_count": max(0, y.row_stride - (batch_count - 1) * y.batch_stride - column_count),
    }


def record_gemm(
    recorder: Recorder,
    problem: GemmProblem,
    a: Matrix,
    b: Matrix,
    y: Matrix,
    epilogue: Epilogue,
    a_loader: Loader = MATRIX_A,
    b_loader: Loader = MATRIX_B,
    rows: RowKind = "pixels",
) -> None:
    """Record `y = epilogue(a @ b)`. `rows` matters only with dynamic shapes."""
    if y.tensor.size == 0:
        return
    device, dtype = recorder.backend.device, epilogue.accumulator_dtype
    itemsize = max(4, dtype.itemsize)
    arguments = device, itemsize, b_loader.loads_fragments
    bucket = GemmProblem(*map(recorder.round_to_bucket, problem))
    default = decide(_get_default_schedule, bucket, *arguments, rows if recorder.has_dynamic_shapes else "fixed")
    key = problem, a.tensor.dtype, b.tensor.dtype, a_loader.tuning_id, b_loader.tuning_id
    tile, split_k_count = recorder.choose_lazily("gemm", key, default, _list_schedules, problem, *arguments)
    tile_counts = ceil_div(problem.n, tile.n), ceil_div(problem.m, tile.m)
    column_vec4_count, k_vec4_count = ceil_div(problem.n, 4), ceil_div(problem.k, 4)
    split_vec4_count = round_up(ceil_div(k_vec4_count, split_k_count), tile.k_vec4_count)
    if device.loop_limit:
        max_k_tile_count = device.loop_limit // _ITERATIONS_PER_VEC4 // tile.slice_vec4_count
        split_vec4_count = minimum(split_vec4_count, max_k_tile_count * tile.k_vec4_count)
    split_k_count = ceil_div(k_vec4_count, split_vec4_count) if k_vec4_count else 0
    result_vec4_count = problem.batch_count * problem.m * column_vec4_count
    operands = {"a": a.tensor, "b": b.tensor, **a_loader.reads, **b_loader.reads}
    loaders = f'#include "{a_loader.file}"\n#include "{b_loader.file}"'
    defines = {
        **a_loader.defines, **b_loader.defines, "T4": get_glsl_vec4_type(dtype),
        "A_VEC4_ALIGNED": a.is_vec4_aligned, "B_VEC4_ALIGNED": b.is_vec4_aligned,
    }  # fmt: skip
    params = {
        **get_output_params(y, problem.batch_count, problem.n), **a_loader.params, **b_loader.params,
        "batch_count": Divisor(problem.batch_count), "row_count": problem.m, "column_vec4_count": column_vec4_count,
        "k_size": problem.k, "k_vec4_count": k_vec4_count, "k_tile_step": tile.k_vec4_count,
        "split_k_count": split_k_count, "split_vec4_count": split_vec4_count, "result_vec4_count": result_vec4_count,
        "a_batch_stride": a.batch_stride, "a_row_stride": a.row_stride,
        "b_batch_stride": b.batch_stride, "b_row_stride": b.row_stride, "b_size": b.tensor.size,
    }  # fmt: skip
    partial_sums = {}
    if split_k_count != 1:
        partial_dtype = FLOAT32 if dtype == FLOAT16 else dtype
        partial_sums["partial_sums"] = recorder.scratch((split_k_count, result_vec4_count, 4), partial_dtype)

    def dispatch_kernel(
        shader: str, grid: tuple[int, int], tile_defines: Mapping[str, object], writes_y: bool, **size: Any
    ) -> None:
        grid_params = {"column_tile_count": Divisor(grid[0]), "row_tile_count": Divisor(grid[1])}
        output_defines = {"WRITES_PARTIAL_SUMS": not writes_y, "Y_VEC4_ALIGNED": writes_y and y.is_vec4_aligned}
        recorder.dispatch(
            shader,
            reads={**operands, **partial_sums, **epilogue.reads} if writes_y else operands,
            writes={"y": y.tensor} if writes_y else partial_sums,
            defines={**defines, **tile_defines, **output_defines},
            params={**params, **grid_params, **(epilogue.params if writes_y else {})},
            snippets={"loaders": loaders, "epilogue": epilogue.text if writes_y else ""},
            flops=0 if writes_y and partial_sums else 2 * math.prod(problem),
            **size,
        )

    tile_count = split_k_count * problem.batch_count * math.prod(tile_counts)
    if device.software and isinstance(tile, GemmTile):
        shader, size = "gemm/direct.comp", {"threads": tile_count, "local_size": 16}
    else:
        shader = "gemm/tiled.comp" if isinstance(tile, GemmTile) else "gemm/gemv.comp"
        size = {"groups": tile_count, "local_size": tile.local_size}
    dispatch_kernel(shader, tile_counts, tile.get_defines(), not partial_sums, **size)
    if partial_sums:
        grid = column_vec4_count, problem.m
        dispatch_kernel("gemm/split_k_reduce.comp", grid, {}, True, threads=result_vec4_count, local_size=64)


def _get_default_schedule(
    problem: GemmProblem, device: Device, itemsize: int, loads_fragments: bool, rows: RowKind
) -> tuple[GemvTile | GemmTile, int]:
    allows_gemv = rows != "pixels" or loads_fragments or problem.n * problem.k >= _MIN_DYNAMIC_GEMV_WEIGHTS
    if allows_gemv and (gemv_schedules := rank_gemv_schedules(problem, device, itemsize, loads_fragments)):
        return gemv_schedules[0]
    return select_gemm_schedule(problem, device, itemsize, rows)


def _list_schedules(
    problem: GemmProblem, device: Device, itemsize: int, loads_fragments: bool
) -> list[tuple[GemvTile | GemmTile, int]]:
    return [
        *rank_gemv_schedules(problem, device, itemsize, loads_fragments),
        *rank_gemm_schedules(problem, device, itemsize),
    ]
