"""Texture sampling and its gradients beside PyTorch's grid_sample, with the data on the device.

python benchmarks/texture.py [--quick]
"""

import argparse
from typing import NamedTuple

import numpy as np
import torch
from timing import Workload, prepare_workload, print_header, print_row, time_interleaved

from glbackend import GLBackend, GLTextureSample, GLTextureSampleCoordsGrad, GLTextureSampleGrad

BILINEAR, BORDER = 0, 1  # PyTorch's enum values for the filter and the padding


class Case(NamedTuple):
    texture: tuple[int, int, int, int]
    points: tuple[int, int]
    coherent: bool = False  # a rotated grid in place of random points
    storage: str = "buffer"

    def __str__(self) -> str:
        texture, points = ("×".join(map(str, shape)) for shape in (self.texture, self.points))
        return f"{texture} {self.storage}, {points} {'grid' if self.coherent else 'random'}"


CASES = [
    Case((1, 1024, 1024, 4), (2048, 2048)),
    Case((1, 1024, 1024, 4), (2048, 2048), coherent=True),
    Case((1, 1024, 1024, 4), (2048, 2048), storage="image"),
    Case((1, 1024, 1024, 3), (2048, 2048)),
    Case((1, 1024, 1024, 1), (2048, 2048)),
    Case((1, 1024, 1024, 1), (2048, 2048), coherent=True),
    Case((4, 720, 1280, 3), (576, 1024), coherent=True),
    Case((1, 128, 128, 3), (200, 200), coherent=True),
    Case((4, 128, 128, 64), (256, 256)),
    Case((3, 333, 517, 7), (401, 299)),
    Case((1, 1, 4096, 4), (1, 1_000_003)),
    Case((1, 2, 2, 4), (1024, 1024)),
    Case((1, 16, 16, 4), (8, 8)),
]


def make_coords(rng: np.random.Generator, case: Case) -> np.ndarray:
    shape = (case.texture[0], *case.points, 2)
    if not case.coherent:
        return rng.random(shape, np.float32)
    grid = np.stack(np.meshgrid(*(np.linspace(-0.4, 0.4, size) for size in case.points[::-1])), -1)
    return np.broadcast_to(grid @ [[0.96, 0.28], [-0.28, 0.96]] + 0.5, shape).astype(np.float32)


def benchmark_case(backend: GLBackend, case: Case) -> None:
    rng = np.random.default_rng(0)
    arrays = [
        rng.standard_normal((case.texture[0], *case.points, case.texture[3]), np.float32),
        rng.random(case.texture, np.float32),
        make_coords(rng, case),
    ]
    layout = {"storage": "image", "packed_axis": -1} if case.storage == "image" else {}
    dy, texture, coords = (backend.tensor(array, **layout) for array in arrays)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    torch_dy, torch_texture = (torch.from_numpy(x).to(device).permute(0, 3, 1, 2).contiguous() for x in arrays[:2])
    grid = torch.from_numpy(arrays[2]).to(device) * 2 - 1

    def run_forward() -> torch.Tensor:
        return torch.grid_sampler_2d(torch_texture, grid, BILINEAR, BORDER, False)

    def run_backward(is_texture_grad: bool) -> torch.Tensor:
        output_mask = [is_texture_grad, not is_texture_grad]
        gradients = torch.ops.aten.grid_sampler_2d_backward(
            torch_dy, torch_texture, grid, BILINEAR, BORDER, False, output_mask
        )
        return gradients[0] if is_texture_grad else gradients[1]

    stages = {
        "sample": (GLTextureSample(backend), [texture, coords], run_forward),
        "texture grad": (GLTextureSampleGrad(backend, case.texture), [dy, coords], lambda: run_backward(True)),
        "coords grad": (GLTextureSampleCoordsGrad(backend), [dy, texture, coords], lambda: run_backward(False)),
    }
    workloads = {}
    for stage, (execution, inputs, run_torch) in stages.items():
        outputs = execution.outputs_for(inputs)
        workloads[stage] = prepare_workload(execution, inputs, outputs)
        workloads[stage].submit()
        result = outputs[0].numpy()
        workloads[f"torch {stage}"] = Workload(run_torch, wait)
        # PyTorch's coordinates span twice the range, and round differently: a few samples fall in other texels.
        expected = (run_torch() * 2 if stage == "coords grad" else run_torch().permute(0, 2, 3, 1)).cpu().numpy()
        mismatches = np.abs(result - expected) > 2e-3 * np.abs(expected).max()
        assert np.isfinite(result).all() and mismatches.mean() < 1e-3, f"{case}: {stage} differs from PyTorch"
    with backend.context:
        seconds = time_interleaved(workloads)
    for stage in stages:
        glbackend_us, torch_us = seconds[stage] * 1e6, seconds[f"torch {stage}"] * 1e6
        print_row([case, stage, glbackend_us, torch_us, torch_us / glbackend_us])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the first case and the last")
    cases = [CASES[0], CASES[-1]] if parser.parse_args().quick else CASES
    with GLBackend() as backend:
        print(backend.device.name)
        print_header(["Texture and points", "Stage", "glbackend, µs", "PyTorch, µs", "Speed-up"])
        for case in cases:
            benchmark_case(backend, case)


if __name__ == "__main__":
    main()
