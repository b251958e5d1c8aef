"""Fits the cost models that choose between convolution kernels to this GPU.

It prints `FUSED_COST` and `DEPTHWISE_COST` for executions/conv/pointwise_depthwise_tiles.py, and `TRANSFORM_COST` for
executions/conv/winograd.py. They build on the GEMM cost model, so apply the output of tiles.py first.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from tiles import ConvShape, fit_coefficients, make_packed_weights, make_random_image, time_conv, time_plans

from glbackend import GLBackend, GLConv, TensorSpec
from glbackend.core.spec import FLOAT32
from glbackend.executions.conv.fused_conv import ConvSpec
from glbackend.executions.conv.pointwise_depthwise import GLPointwiseDepthwiseConv
from glbackend.executions.conv.pointwise_depthwise_tiles import (
    DepthwiseCost,
    FusedCost,
    FusedSchedule,
    PointwiseDepthwiseProblem,
    estimate_fused_cost,
    estimate_unfused_cost,
    rank_fused_schedules,
)
from glbackend.executions.conv.winograd import WinogradProblem, estimate_winograd_cost
from glbackend.executions.window import WindowOptions
from glbackend.runtime.plan import Plan

REPEAT_COUNT = 8  # in one plan, which amortises the host's time for a run


def make_problem(batch_size: int, width: int, side: int, kernel: int, stride: int) -> PointwiseDepthwiseProblem:
    """Return an inverted residual with an expansion ratio of 6."""
    window = WindowOptions([stride] * 2, [kernel // 2] * 4).resolve_window((side, side), (kernel, kernel))
    return PointwiseDepthwiseProblem(batch_size, width, 6 * width, window)


FUSED_PROBLEMS = [
    make_problem(batch_size, width, side, kernel, stride)
    for width, side in ((16, 112), (24, 56), (40, 28), (64, 14), (96, 14), (160, 7))
    for batch_size, kernel, stride in itertools.product((1, 4), (3, 5), (1, 2))
]
WINOGRAD_SHAPES = [
    ConvShape(batch_size, width, side, width, 3)
    for width, side in ((32, 112), (64, 112), (64, 56), (128, 28), (256, 28), (256, 14), (512, 7))
    for batch_size in (1, 4, 16)
]


def time_fused_schedules(backend: GLBackend, problem: PointwiseDepthwiseProblem) -> dict[FusedSchedule | None, float]:
    """Return the microseconds of each schedule, in the cost model's order. None stands for the unfused pair."""
    batch_size, input_channel_count, channel_count, window = problem
    x = make_random_image(backend, (batch_size, input_channel_count, *window.input))
    options = WindowOptions(window.strides, window.pads_before + window.pads_after)
    specs = (
        ConvSpec((channel_count, input_channel_count, 1, 1), FLOAT32, None, 1, WindowOptions(), None),
        ConvSpec((channel_count, 1, *window.kernel), FLOAT32, None, channel_count, options, None),
    )
    weights = [make_packed_weights(backend, spec.weight_shape, spec.group) for spec in specs]
    pointwise, depthwise = (
        GLConv(
            backend, strides=spec.options.strides, pads=spec.options.pads, group=spec.group, channels_last=True,
            weight_shape=spec.weight_shape,
        )
        for spec in specs
    )  # fmt: skip

    def record_convs(schedule, recorder, inputs):
        intermediate = recorder.scratch(TensorSpec((batch_size, channel_count, *window.input)).to_channels_last())
        y = recorder.scratch(TensorSpec((batch_size, channel_count, *window.output)).to_channels_last())
        for _ in range(REPEAT_COUNT):  # the shared outputs serialise the dispatches, as in a model
            if schedule is None:
                recorder.apply_all(pointwise, [*inputs, weights[0]], [intermediate])
                recorder.apply_all(depthwise, [intermediate, weights[1]], [y])
            else:
                recorder.apply_all(GLPointwiseDepthwiseConv(backend, *specs, schedule), [*inputs, *weights], [y])
        return [y]

    schedules = rank_fused_schedules(backend.device, problem)
    plans = [Plan(backend, [x.spec], functools.partial(record_convs, schedule)) for schedule in schedules]
    return dict(zip(schedules, np.divide(time_plans(backend, plans, x), REPEAT_COUNT).tolist(), strict=True))


def fit_fused_costs(backend: GLBackend, problems: Sequence[PointwiseDepthwiseProblem]) -> None:
    def estimate(problem, schedule, coefficients):
        if schedule is None:
            return estimate_unfused_cost(backend.device, problem, DepthwiseCost(*coefficients))
        return estimate_fused_cost(backend.device, problem, schedule, FusedCost(*coefficients))

    fused_samples, unfused_samples = [], []
    for problem in problems:
        row = time_fused_schedules(backend, problem)
        best_time, default_time = min(row.values()), next(iter(row.values()))
        shape = *problem[:3], problem.window.input, problem.window.kernel, problem.window.strides
        print(
            f"{shape}: best {best_time:.1f} µs, default {default_time:.1f} µs, unfused {row[None]:.1f} µs", flush=True
        )
        for schedule, time in row.items():
            # Schedules that are nearly the fastest have the largest weight.
            sample = functools.partial(estimate, problem, schedule), time, best_time**2 / time**3
            (unfused_samples if schedule is None else fused_samples).append(sample)
    for name, cost_type, samples in (
        ("FUSED_COST", FusedCost, fused_samples),
        ("DEPTHWISE_COST", DepthwiseCost, unfused_samples),
    ):
        _, coefficients = fit_coefficients(*zip(*samples, strict=True), len(cost_type._fields))
        print(f"{name} = {cost_type(*coefficients)}")


def fit_winograd_cost(backend: GLBackend, shapes: Sequence[ConvShape]) -> None:
    def estimate(shape, coefficients):
        counts = (shape.batch_size * side**2 for side in (shape.side, -(-shape.side // 4)))
        problem = WinogradProblem(*counts, shape.channel_count, shape.filter_count)
        return estimate_winograd_cost(backend.device, problem, False, *coefficients)

    samples = []
    for shape in shapes:
        time, gemm_time = time_conv(backend, shape, [{"winograd": True}, {"winograd": False}])
        print(f"{shape}: Winograd {time:.1f} µs, implicit GEMM {gemm_time:.1f} µs", flush=True)
        samples.append((functools.partial(estimate, shape), time, 1 / time))
    _, (transform_cost,) = fit_coefficients(*zip(*samples, strict=True), 1)
    print(f"TRANSFORM_COST = {transform_cost}")


def main() -> None:
    with GLBackend() as backend, backend.context:
        if backend.device.software:
            raise SystemExit(f"the cost models are for GPUs, but the device is {backend.device.name}")
        fit_fused_costs(backend, FUSED_PROBLEMS)
        fit_winograd_cost(backend, WINOGRAD_SHAPES)


if __name__ == "__main__":
    main()
