"""The GEMM tiles and their ranking."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend.executions.conv import conv
from glbackend.executions.gemm import gemm
from glbackend.executions.gemm.tiles import (
    GPU_TILES,
    GemmProblem,
    rank_gemm_schedules,
    select_gemm_schedule,
)
from tests.support.helpers import check_against_onnxruntime, make_node, make_random_array


@pytest.mark.parametrize("split_k_count", [1, 3])
@pytest.mark.parametrize("tile", GPU_TILES, ids=lambda tile: "-".join(map(str, tile)))
def test_every_gpu_tile_matches_onnxruntime(gpu_backend, rng, monkeypatch, tile, split_k_count):
    if not tile.fits_device(gpu_backend.device, 4):
        pytest.skip("needs more shared memory")
    monkeypatch.setattr(gemm, "select_gemm_schedule", lambda *_: (tile, split_k_count))
    monkeypatch.setattr(conv, "is_winograd_supported", lambda *_: False)
    feeds = {"x": make_random_array(rng, (2, 94, 9, 11)), "r": make_random_array(rng, (2, 134, 9, 11))}
    constants = {"w": make_random_array(rng, (134, 94, 3, 3)), "b": make_random_array(rng, 134)}
    nodes = [make_node("Conv", "x w b", "c", pads=[1] * 4), make_node("Add", "c r", "s"), make_node("Relu", "s")]
    check_against_onnxruntime(gpu_backend, nodes, feeds, constants)


@given(st.tuples(*[st.integers(1, 10**5)] * 4), st.integers(1, 200), st.sampled_from([4, 8]))
def test_schedules_fit_a_minimal_device_for_any_shape(backend, sizes, compute_unit_count, itemsize):
    device = dataclasses.replace(
        backend.device, software=False, compute_unit_count=compute_unit_count, max_shared_bytes=32768
    )
    schedules = rank_gemm_schedules(GemmProblem(*sizes), device, itemsize)
    assert schedules[0] == select_gemm_schedule(GemmProblem(*sizes), device, itemsize, "fixed")
    schedules += [select_gemm_schedule(GemmProblem(*sizes), device, itemsize, rows) for rows in ("tokens", "pixels")]
    for tile, split_k_count in schedules:
        assert tile.fits_device(device, itemsize)
        assert split_k_count == 1 or 4 * tile.k_vec4_count * split_k_count <= sizes[3]


@pytest.mark.parametrize("schedule_index", range(5))
def test_every_software_tile_matches_onnxruntime(backend, other_backend, rng, monkeypatch, schedule_index):
    software_backend = backend if backend.device.software else other_backend
    monkeypatch.setattr(
        gemm, "select_gemm_schedule", lambda *arguments: rank_gemm_schedules(*arguments[:3])[schedule_index]
    )
    feeds = {"x": make_random_array(rng, (1, 230, 5, 7)), "r": make_random_array(rng, (1, 37, 5, 7))}
    constants = {"w": make_random_array(rng, (37, 230, 3, 3)), "b": make_random_array(rng, 37)}
    check_against_onnxruntime(
        software_backend, [make_node("Conv", "x w b", "c", pads=[1] * 4), make_node("Add", "c r")], feeds, constants
    )
