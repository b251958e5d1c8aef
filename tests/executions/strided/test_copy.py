"""The kernels behind `Recorder.copy`, with thresholds lowered so that small tensors reach all of them."""

import dataclasses
import math
from types import SimpleNamespace

import numpy as np
import pytest

from glbackend import TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import make_virtual_tensor
from glbackend.executions.strided import copy, tile_selection, tiled_copy
from glbackend.executions.strided.iteration_space import make_iteration_space
from glbackend.executions.strided.tile_layout import compute_shared_layout
from glbackend.runtime.recorder import Recorder
from tests.support.helpers import assert_same_bits, force_tuning_choice, make_random_array, pack_reference


@pytest.fixture(autouse=True)
def tile_small_tensors(monkeypatch):
    monkeypatch.setattr(copy, "MIN_TILED_ELEMENTS", 1)
    monkeypatch.setattr(tile_selection, "MIN_TUNED_ELEMENTS", 10_000)


@pytest.fixture
def small_tiles(monkeypatch):
    """Shrink the budgets, so that a small tensor has many tiles."""
    budgets = {size: tile_selection.TileBudget(size, 64, 2, 8) for size in (1, 2, 4, 8)}
    monkeypatch.setattr(tile_selection, "_SMALL_BUDGETS", budgets)
    monkeypatch.setattr(tile_selection, "_LARGE_BUDGETS", {size: [budget] for size, budget in budgets.items()})


def force_tile(monkeypatch, run_length, use_halo):
    """Make these the parameters of every tile of a large copy. Return a list that receives the tiles' layouts."""
    layouts = []

    def fit_forced_tile(space, sector_length, _, budget):
        budget = tile_selection._SMALL_BUDGETS[budget.element_bytes]
        tile = tile_selection.fit_tile(space, sector_length, run_length, budget, use_halo)
        layouts.append(tile.layout)
        return tile

    monkeypatch.setattr(tile_selection, "_fit_large_tile", fit_forced_tile)
    return layouts


def make_random_spec(rng, shape, dtype, storage):
    spec = TensorSpec(shape, np.dtype(dtype), storage)
    if storage == "buffer" and rng.random() < 0.2:
        return spec.to_channels_last()
    return spec.with_packing(int(rng.choice([1, 1, 4, 4, 8, 16])), int(rng.integers(len(shape))))


def check_copy(rng, x, transform_view, target, expected):
    """Return the name of the copy's shader."""
    y = x.backend.allocate(target)
    y.view_as_stored().write(make_random_array(rng, target.stored_shape, target.dtype))
    shaders = []

    def body(recorder, tensors):
        recorder.copy(transform_view(StridedView.from_tensor(tensors[0])), tensors[1])
        shaders.append(recorder.dispatches[0].kernel.program.name)
        return []

    x.backend.call(body, body, [x, y])
    assert_same_bits(y.numpy(packed=True), pack_reference(expected, y.packing, target.packed_axis))
    return shaders[0]


def check_random_copy(backend, rng, dtype, storages):
    shape = (0,)
    while not 0 < math.prod(shape) < 60_000:
        shape = tuple(rng.choice([1, 2, 3, 4, 5, 8, 12, 17, 36, 70, 131, 300], rng.integers(2, 6)).tolist())
    array = make_random_array(rng, shape, dtype)
    x = backend.allocate(make_random_spec(rng, shape, dtype, storages[0]))
    x.view_as_stored().write(pack_reference(array, x.packing, x.spec.packed_axis))
    dims, axis = rng.permutation(len(shape)).tolist(), int(rng.integers(len(shape)))
    selection = [slice(None), slice(None), slice(min(16, shape[axis] - 1), None), slice(None, None, -2)][
        rng.integers(4)
    ]
    expected = array[(slice(None),) * axis + (selection,)].transpose(dims)
    target = make_random_spec(rng, expected.shape, dtype, storages[1])
    indices = range(shape[axis])[selection]
    return check_copy(
        rng,
        x,
        lambda view: view.slice_axis(axis, indices.start, len(indices), indices.step).permute_axes(dims),
        target,
        expected,
    )


@pytest.mark.parametrize(
    ("dtype", "storages", "count"),
    [
        ("uint32", ("buffer", "buffer"), 80),
        ("uint16", ("image", "buffer"), 16),
        ("uint16", ("buffer", "image"), 12),
        ("uint8", ("buffer", "image"), 8),
        ("uint8", ("image", "buffer"), 8),
        ("uint64", ("buffer", "buffer"), 8),
    ],
)
def test_random_copies_are_bit_exact(gpu_backend, rng, dtype, storages, count):
    shaders = [check_random_copy(gpu_backend, rng, dtype, storages) for _ in range(count)]
    assert "strided/tiled_copy.comp" in shaders


def test_random_copies_with_many_tiles_are_bit_exact(gpu_backend, rng, small_tiles):
    storages = [["buffer", "buffer"], ["image", "buffer"], ["buffer", "image"], ["image", "image"]]
    shaders = [check_random_copy(gpu_backend, rng, "uint16", pair) for pair in storages * 10]
    assert "strided/tiled_copy.comp" in shaders


@pytest.mark.parametrize("use_halo", [True, False])
@pytest.mark.parametrize(
    ("dtype", "storages", "dims"),
    [
        ("uint16", ("buffer", "buffer"), (3, 2, 1, 0)),
        ("uint8", ("buffer", "buffer"), (3, 0, 1, 2)),
        ("uint32", ("buffer", "image"), (3, 1, 0, 2)),  # with padding lanes
        ("uint16", ("image", "buffer"), (3, 2, 0, 1)),  # a run steps over the source's padding lanes
        ("uint16", ("image", "image"), (3, 0, 1, 2)),  # some runs are the source's padding lanes
    ],
)
def test_runs_may_end_within_a_sector(gpu_backend, rng, small_tiles, monkeypatch, dtype, storages, dims, use_halo):
    layouts = force_tile(monkeypatch, 48, use_halo)
    array = make_random_array(rng, (7, 11, 37, 29), dtype)
    expected = array.transpose(dims)
    target = TensorSpec(expected.shape, array.dtype).with_storage(storages[1])
    check_copy(rng, gpu_backend.tensor(array, storages[0]), lambda view: view.permute_axes(dims), target, expected)
    _, stores, halo, _ = layouts[-1]
    assert (halo is not None, stores.shares_sectors) == (use_halo, not use_halo)


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_long_unaligned_runs_align_their_threads(gpu_backend, rng, monkeypatch, storage):
    layouts = force_tile(monkeypatch, 256, use_halo=False)
    array = make_random_array(rng, (531, 7, 29), "uint16")
    target = TensorSpec(array.T.shape, array.dtype).with_storage(storage)
    check_copy(rng, gpu_backend.tensor(array, "image"), lambda view: view.permute_axes((2, 1, 0)), target, array.T)
    assert layouts[-1].stores.thread_alignment == 16


def select_nvidia_tile(backend, x, y, dims):
    """Return the tile and the order for a device whose shared memory holds 8-bit and 16-bit integers."""
    device = dataclasses.replace(backend.device, extensions=frozenset(["GL_NV_gpu_shader5"]))
    space = make_iteration_space(StridedView.from_tensor(make_virtual_tensor(backend, x)).permute_axes(dims), y)
    return tile_selection.select_tile(Recorder(SimpleNamespace(device=device, tuning=backend.tuning)), space, x, y)


def test_random_copies_with_page_prefetch_are_bit_exact(gpu_backend, rng, small_tiles, monkeypatch):
    monkeypatch.setattr(tiled_copy, "_TLB_REACH_BYTES", 0)
    cases = [("uint32", ["buffer", "buffer"]), ("uint16", ["buffer", "image"]), ("uint64", ["image", "buffer"])]
    assert "strided/tiled_copy.comp" in [check_random_copy(gpu_backend, rng, *case) for case in cases * 5]


@pytest.mark.parametrize("family", ["copy_tile", "copy_order"])
@pytest.mark.parametrize("dtype", ["uint8", "uint32"])
def test_every_tuning_candidate_copies_correctly(gpu_backend, rng, small_tiles, family, dtype):
    array = make_random_array(rng, (37, 23, 11, 45), dtype)
    x, target, candidates = gpu_backend.tensor(array), TensorSpec(array.T.shape, array.dtype), []

    def check_candidate(select):
        with force_tuning_choice(gpu_backend, family, select):
            check_copy(rng, x, lambda view: view.permute_axes((3, 2, 1, 0)), target, array.T)

    check_candidate(lambda offered: candidates.extend(offered) or offered[0])
    assert len(candidates) > 1
    for candidate in candidates[1:]:
        check_candidate(lambda _, candidate=candidate: candidate)


def test_aligned_transpose_has_no_idle_invocations_or_boundary_units(gpu_backend):
    x = TensorSpec((16, 64, 256, 256), np.dtype("uint32"))
    tile, _ = select_nvidia_tile(gpu_backend, x, x, (0, 1, 3, 2))
    assert math.prod(tile.counts) * tile.budget.vec4_count == x.quads
    assert not tile.layout.stores.has_boundary_units


def test_tile_that_spans_the_outermost_source_axis_follows_the_source_order(gpu_backend):
    x = TensorSpec((93, 67, 131, 127), np.dtype("uint16"))
    tile, order = select_nvidia_tile(gpu_backend, x, x._replace(shape=x.shape[::-1]), (3, 2, 1, 0))
    assert (tile.sizes[0], order) == (93, (3, 2, 1))


def test_random_copies_with_padded_shared_memory(gpu_backend, rng, small_tiles, monkeypatch):
    is_padded = []

    def pad_if_it_fits(space, tile):
        shared = compute_shared_layout(space, tile.sizes, *tile.layout[:3], padding=int(rng.choice([2, 4])))
        is_padded.append(shared != tile.layout.shared and shared.size <= tile.budget.shared_size)
        return tile._replace(layout=tile.layout._replace(shared=shared)) if is_padded[-1] else tile

    monkeypatch.setattr(tile_selection, "_pad_to_odd_words", pad_if_it_fits)
    monkeypatch.setattr(tile_selection, "MIN_TUNED_ELEMENTS", 1)
    for storages in [["buffer", "buffer"], ["image", "buffer"], ["buffer", "image"]] * 8:
        check_random_copy(gpu_backend, rng, "uint8", storages)
    assert any(is_padded)


def test_warp_writes_packed_bytes_to_32_banks(gpu_backend):
    x = TensorSpec((16, 64, 256, 256), np.dtype("uint8")).with_storage("image")
    tile, _ = select_nvidia_tile(gpu_backend, x, x, (0, 1, 3, 2))
    axis = tile.layout.loads.outer_axes[0]
    assert tile.sizes[axis] >= 32
    assert len({lane * tile.layout.shared.strides[axis] // 4 % 32 for lane in range(32)}) == 32


def test_clipped_axis_stays_contiguous_in_shared_memory(gpu_backend, rng):
    array = make_random_array(rng, (3, 12, 3), "uint8")
    x = gpu_backend.tensor(array, packing=8, packed_axis=1)
    shader = check_copy(rng, x, lambda view: view, x.spec.with_packing(4, 2), array)
    assert shader == "strided/tiled_copy.comp"


def test_copy_exceeds_grid_and_binding_limits(small_backend, rng):
    shaders = {check_random_copy(small_backend, rng, "uint16", ["buffer"] * 2) for _ in range(12)}
    assert "strided/tiled_copy.comp" in shaders
