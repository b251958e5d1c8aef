"""Times each GEMM tile on a range of convolutions, and fits the cost model of executions/gemm/tiles.py to this GPU.

It prints entries for `GPU_TILES`, and `SPLIT_K_COST`. To try a new tile, add it to `GPU_TILES` with any cost.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import nnls
from timing import Workload, time_interleaved

from glbackend import GLBackend, GLConv, Tensor, TensorSpec
from glbackend.executions.conv.conv import pack_conv_weights
from glbackend.executions.gemm.tiles import (
    DISPATCH_COST,
    GPU_TILES,
    GemmProblem,
    GemmSchedule,
    GemmTile,
    SplitKCost,
    TileCost,
    estimate_schedule_cost,
    rank_gemm_schedules,
)
from glbackend.runtime.plan import Plan


class ConvShape(NamedTuple):
    batch_size: int
    channel_count: int
    side: int
    filter_count: int
    kernel: int

    @property
    def problem(self) -> GemmProblem:
        return GemmProblem(1, self.batch_size * self.side**2, self.filter_count, self.channel_count * self.kernel**2)


CACHE_BYTES = 2**26  # a model's weights miss the cache, so each run cycles through up to this many bytes of weights
SHAPES = [
    ConvShape(batch_size, channel_count, side, filter_count, kernel)
    for batch_size in (1, 4, 16)
    for width, side in ((32, 112), (64, 56), (128, 28), (256, 14), (512, 7))
    for channel_count, filter_count, kernel in ((width, width, 3), (width, 4 * width, 1), (4 * width, width, 1))
] + [ConvShape(m, k, 1, n, 1) for m, (k, n) in itertools.product((16, 128, 2048), ((384, 1536), (2048, 1000)))]
WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024, 1280, 1536, 2048, 3072)
SPLIT_SCHEDULES_PER_SHAPE = 3

type Timings = Mapping[GemmProblem, Mapping[GemmSchedule, float]]


def generate_random_shapes(count: int) -> Iterator[ConvShape]:
    rng = np.random.default_rng(0)
    while count:
        kernel, (channel_count, filter_count) = int(rng.choice([1, 1, 3])), rng.choice(WIDTHS, 2).tolist()
        pixel_count, weight_count = int(2 ** rng.uniform(3, 16)), channel_count * filter_count * kernel**2
        batch_size, side = (pixel_count, 1) if kernel == 1 else (1, math.isqrt(pixel_count))
        if 4e6 < pixel_count * weight_count < 3e9 and weight_count < CACHE_BYTES / 8:
            count -= 1
            yield ConvShape(batch_size, channel_count, side, filter_count, kernel)


def make_random_image(backend: GLBackend, shape: tuple[int, ...]) -> Tensor:
    x = backend.allocate(TensorSpec(shape).to_channels_last())
    x.write(np.random.default_rng(0).standard_normal(shape, np.float32))
    return x


def make_packed_weights(backend: GLBackend, shape: tuple[int, ...], group: int = 1) -> Tensor:
    weights = backend.tensor(np.random.default_rng(0).standard_normal(shape, np.float32))
    return backend.call(("pack", group), lambda r, inputs: [pack_conv_weights(r, *inputs, group=group)], [weights])[0]


def time_conv(backend: GLBackend, shape: ConvShape, configs: Sequence[Mapping[str, object]]) -> list[float]:
    """Return the microseconds of one convolution under each config, which maps tuning families to candidates."""
    batch_size, channel_count, side, filter_count, kernel = shape
    x = make_random_image(backend, (batch_size, channel_count, side, side))
    weight_shape = filter_count, channel_count, kernel, kernel
    copy_count = min(16, CACHE_BYTES // (4 * math.prod(weight_shape)))
    weights = [make_packed_weights(backend, weight_shape) for _ in range(copy_count)]
    conv = GLConv(backend, pads=[kernel // 2] * 4, channels_last=True, weight_shape=weight_shape)

    def record_convs(recorder, tensors):
        y = recorder.apply(conv, *tensors, weights[0])
        for other_weights in weights[1:]:
            recorder.apply_all(conv, [*tensors, other_weights], [y])  # the shared output serialises them, as in a model
        return [y]

    def choose(config, family, key, candidates):
        return config.get(family, candidates[0]), ""

    plans = []
    for config in configs:
        with mock.patch.multiple(backend.tuning, choose=functools.partial(choose, config), has_entries=lambda _: True):
            plans.append(Plan(backend, [x.spec], record_convs))
    return [time / copy_count for time in time_plans(backend, plans, x)]


def time_plans(backend: GLBackend, plans: Sequence[Plan], x: Tensor) -> list[float]:
    """Return the microseconds of one run of each plan."""
    workloads = {str(index): Workload(functools.partial(plan, [x]), backend.finish) for index, plan in enumerate(plans)}
    seconds = time_interleaved(workloads, rounds=3, batch_seconds=0.002)
    return [1e6 * seconds[name] for name in workloads]


def fit_coefficients(
    estimators: Sequence[Callable[[Any], float]], times: Sequence[float], weights: Sequence[float], count: int
) -> tuple[float, list[float]]:
    """Fit `count` non-negative coefficients by weighted least squares, and return the residual and the coefficients.

    Each estimator is an affine function of the coefficients that predicts the corresponding time.
    """
    offsets = np.array([estimate(np.zeros(count)) for estimate in estimators])
    terms = np.array([[estimate(unit) for unit in np.eye(count)] for estimate in estimators]) - offsets[:, None]
    coefficients, residual = nnls(terms * np.array(weights)[:, None], (np.array(times) - offsets) * weights)
    return residual, [float(f"{value:.3g}") for value in coefficients]


def fit_tile_cost(tile: GemmTile, timings: Timings, compute_units: int) -> TileCost:
    """Shapes on which `tile` is nearly the fastest have the largest weight."""

    def estimate(problem, resident_groups, coefficients):
        cost = TileCost(resident_groups, *coefficients)
        return DISPATCH_COST + estimate_schedule_cost(problem, tile, 1, cost, compute_units)

    times = [row[tile, 1] for row in timings.values()]
    weights = [min(row.values()) ** 2 / row[tile, 1] ** 3 for row in timings.values()]
    fits = []
    for resident_groups in range(1, 9):
        estimators = [functools.partial(estimate, problem, resident_groups) for problem in timings]
        residual, coefficients = fit_coefficients(estimators, times, weights, 4)
        fits.append((residual, TileCost(resident_groups, *coefficients)))
    return min(fits)[1]


def fit_split_k_cost(tile_costs: Mapping[GemmTile, TileCost], timings: Timings, compute_units: int) -> SplitKCost:
    def estimate(problem, tile, split_k_count, coefficients):
        costs = tile_costs[tile], compute_units, SplitKCost(*coefficients)
        return DISPATCH_COST + estimate_schedule_cost(problem, tile, split_k_count, *costs)

    samples = [(problem, schedule) for problem, row in timings.items() for schedule in row if schedule[1] > 1]
    estimators = [functools.partial(estimate, problem, *schedule) for problem, schedule in samples]
    times = [timings[problem][schedule] for problem, schedule in samples]
    return SplitKCost(*fit_coefficients(estimators, times, [1 / time for time in times], 3)[1])


def fit_gemm_costs(backend: GLBackend, shapes: Sequence[ConvShape]) -> None:
    device, timings = backend.device, {}
    tiles = [tile for tile in GPU_TILES if tile.fits_device(device, 4)]
    for shape in shapes:
        ranked = rank_gemm_schedules(shape.problem, device, 4)
        split_schedules = [schedule for schedule in ranked if schedule[1] > 1][:SPLIT_SCHEDULES_PER_SHAPE]
        schedules = [*((tile, 1) for tile in tiles), *split_schedules]
        times = time_conv(backend, shape, [{"gemm": schedule, "winograd": False} for schedule in schedules])
        row = timings[shape.problem] = dict(zip(schedules, times, strict=True))
        print(f"{shape.problem}: best {min(times):.1f} µs, default {row[ranked[0]]:.1f} µs", flush=True)
    tile_costs = {tile: fit_tile_cost(tile, timings, device.compute_unit_count) for tile in tiles}
    for tile, cost in tile_costs.items():
        print(f"{tile}: {cost},")
    print(f"SPLIT_K_COST = {fit_split_k_cost(tile_costs, timings, device.compute_unit_count)}")


def main() -> None:
    with GLBackend() as backend, backend.context:
        if backend.device.software:
            raise SystemExit(f"the cost model is for GPUs, but the device is {backend.device.name}")
        fit_gemm_costs(backend, [*SHAPES, *generate_random_shapes(150)])


if __name__ == "__main__":
    main()
