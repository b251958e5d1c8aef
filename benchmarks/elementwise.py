"""Elementwise work beside a plain GL copy of as many bytes, and PyTorch, with the data on the device.

python benchmarks/elementwise.py [calls] [chain] [unary] [shapes] [--shrink 16]
"""

import argparse
import itertools
import math
import operator
import time

import numpy as np
import torch
from timing import Workload, prepare_workload, print_header, print_row, time_interleaved

from glbackend import GLBackend, GLPermute, GLUnary, Tensor
from glbackend import functional as F
from glbackend.executions.elementwise.functions import UNARY_FUNCTIONS

LARGE = (16, 64, 256, 256)
TORCH_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TORCH_FUNCTIONS = {
    **{name: getattr(torch, name, None) or getattr(torch.nn.functional, name, None) for name in UNARY_FUNCTIONS},
    "gelu_tanh": lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
}
PAIRS = [
    (LARGE, operator.add, LARGE),
    (LARGE, operator.truediv, LARGE),
    (LARGE, operator.pow, LARGE),
    (LARGE, operator.add, (64, 1, 1)),
    (LARGE, operator.add, (256,)),
    (LARGE, operator.truediv, (16, 64, 256, 1)),
    ((31, 67, 131, 127), operator.add, (31, 67, 131, 127)),
    ((31, 67, 131, 127), operator.add, (67, 1, 1)),
    ((31, 67, 131, 127), operator.add, (127,)),
    ((8191, 1), operator.mul, (8191,)),
    ((16_000_001, 3), operator.mul, (3,)),
    ((16_000_001, 2), operator.mul, (16_000_001, 1)),
    ((1, 64, 56, 56), operator.add, (64, 1, 1)),
    ((1, 128, 384), operator.add, (384,)),
    ((1, 3, 7, 5), operator.add, (5,)),
]


def make_array(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    return np.resize(np.random.default_rng(0).standard_normal(100_003).astype(dtype), shape)


def make_torch_workload(function, *arrays: np.ndarray) -> Workload:
    tensors = [torch.from_numpy(array).to(TORCH_DEVICE) for array in arrays]
    return Workload(lambda: function(*tensors), torch.cuda.synchronize if TORCH_DEVICE == "cuda" else lambda: None)


def make_copy_workload(backend: GLBackend, size: int, dtype: type = np.float32, storage: str = "buffer") -> Workload:
    if storage == "buffer":  # in the widest accesses, whatever the type
        size, dtype = size * np.dtype(dtype).itemsize // 4, np.float32
    x, y = backend.tensor(make_array((size,), dtype), storage), backend.empty(size, dtype, storage)
    return prepare_workload(GLPermute(backend, (0,)), [x], [y])


def check_result(name: str, y: Tensor, expected: torch.Tensor) -> None:
    """Compare `expected` with the trailing slice of `y` that has its shape."""
    actual = y[tuple(slice(-size, None) for size in expected.shape)].numpy()
    tolerance = 1e-3 if y.dtype == np.float16 else 1e-5
    reference = expected.cpu().to(torch.from_numpy(actual).dtype).numpy()
    if not np.allclose(actual, reference, rtol=tolerance, atol=1e-6, equal_nan=True):
        raise SystemExit(f"{name}: wrong result")


def benchmark_unary(backend: GLBackend, shrink: int) -> None:
    names, shape = list(UNARY_FUNCTIONS), (max(1, LARGE[0] // shrink), *LARGE[1:])
    columns = {}
    for dtype, storage in itertools.product([np.float32, np.float16], ["buffer", "image"]):
        array = make_array(shape, dtype)
        x, y = backend.tensor(array, storage), backend.empty(shape, dtype, storage)
        for name in names:  # compiles the programs concurrently
            with backend.context:
                GLUnary(backend, name).record([x], [y], False)
        workloads = {name: prepare_workload(GLUnary(backend, name), [x], [y]) for name in names}
        for name, workload in workloads.items():
            workload.submit()
            check_result(name, y, TORCH_FUNCTIONS[name](torch.from_numpy(array[-1:, -1:, -16:]).double()))
        workloads["copy"] = make_copy_workload(backend, x.size, dtype, storage)
        columns[f"{x.dtype} {storage}"] = time_interleaved(workloads, rounds=3)
    print_header([f"µs for {list(shape)}; share of the copy's speed", *columns], (50, 16))
    for name in ["copy", *names]:
        print_row([name, *(f"{c[name] * 1e6:.0f}; {c['copy'] / c[name]:.0%}" for c in columns.values())], (50, 16))


def benchmark_chain(backend: GLBackend, shrink: int) -> None:
    array = make_array((max(1, LARGE[0] // shrink), *LARGE[1:]))
    torch_workload = make_torch_workload(lambda t: -t.abs().sqrt().tanh(), array)

    def apply_chain(t: Tensor) -> Tensor:
        return -F.tanh(F.sqrt(F.abs(t)))

    compiled, x = backend.compile(apply_chain), backend.tensor(array)
    check_result("chain", compiled(x), torch_workload.submit()[-1:, -1:])
    ours = {
        "compiled": Workload(lambda: compiled(x), backend.finish),
        "eager": Workload(lambda: apply_chain(x), backend.finish),
    }
    seconds = time_interleaved({**ours, "PyTorch": torch_workload})
    print_header(["abs, sqrt, tanh, neg", "µs", "speed-up"])
    for name, duration in seconds.items():
        print_row([name, duration * 1e6, seconds["PyTorch"] / duration])


def benchmark_calls(backend: GLBackend, shrink: int) -> None:
    x = backend.tensor(make_array((4, 8)))
    image, weights = backend.tensor(make_array((1, 4, 8, 8))), backend.tensor(make_array((4, 4, 3, 3)))
    square, coords = backend.tensor(make_array((8, 8))), backend.tensor(make_array((1, 5, 5, 2)))
    indices, dy = backend.tensor(np.array([2, 0])), F.sample(image, coords)
    compiled = backend.compile(lambda t: F.gelu(t) * 2)
    functions = {
        "F.gelu(x)": lambda: F.gelu(x),
        "x + x": lambda: x + x,
        "x * 0.5": lambda: x * 0.5,
        "F.sum(x, axis=1)": lambda: F.sum(x, axis=1),
        "F.permute(x, (1, 0))": lambda: F.permute(x, (1, 0)),
        "F.pack(x, 4)": lambda: F.pack(x, 4),
        "F.sample": lambda: F.sample(image, coords),
        "F.sample_grad": lambda: F.sample_grad(dy, coords, image.shape),
        "F.reshape(x, -1)": lambda: F.reshape(x, -1),
        "F.concat([x, x])": lambda: F.concat([x, x]),
        "clone(x[1:3, ::2])": lambda: backend.clone(x[1:3, ::2]),
        "F.take": lambda: F.take(x, indices, axis=0),
        "F.softmax(x)": lambda: F.softmax(x),
        "x @ square": lambda: x @ square,
        "F.max_pool": lambda: F.max_pool(image, 2),
        "F.conv": lambda: F.conv(image, weights, padding=1),
        "compiled(x)": lambda: compiled(x),
    }

    def measure_host_microseconds(function) -> float:
        batches = []
        for _ in range(9):
            backend.finish()
            start = time.perf_counter()
            for _ in range(200):
                function()
            with backend.context:  # submits the deferred calls
                pass
            batches.append((time.perf_counter() - start) / 200)
        return float(np.median(batches)) * 1e6

    print_header(["Host time of a small call", "µs", "context held"])
    for name, function in functions.items():
        without_context = measure_host_microseconds(function)
        with backend.context:
            print_row([name, without_context, measure_host_microseconds(function)])


def benchmark_shapes(backend: GLBackend, shrink: int) -> None:
    print_header(["Workload", "ours, µs", "GL copy, µs", "PyTorch, µs", "of the copy"], (50, 12))
    for left, function, right in PAIRS:
        same_first = len(left) == len(right) and left[0] == right[0]
        left = (max(1, left[0] // shrink), *left[1:])
        arrays = np.abs(make_array(left)), make_array((left[0], *right[1:]) if same_first else right)
        tensors = [backend.tensor(array) for array in arrays]
        torch_workload, y = make_torch_workload(function, *arrays), function(*tensors)
        name = f"{list(left)} {function.__name__} {list(arrays[1].shape)}"
        check_result(name, y, torch_workload.submit()[-1:])
        copy = make_copy_workload(backend, math.ceil((y.size + sum(array.size for array in arrays)) / 2))
        ours = Workload(lambda f=function, t=tensors: f(*t), backend.finish)
        seconds = time_interleaved({"ours": ours, "copy": copy, "torch": torch_workload})
        print_row([name, *(s * 1e6 for s in seconds.values()), f"{seconds['copy'] / seconds['ours']:.0%}"], (50, 12))


def main() -> None:
    tables = {"calls": benchmark_calls, "chain": benchmark_chain, "unary": benchmark_unary, "shapes": benchmark_shapes}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; all by default")
    parser.add_argument("--shrink", default=1, type=int, help="divide each first axis by this")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"there is no table {', '.join(unknown)}")
    with GLBackend() as backend:
        print(f"{backend.device.name}; PyTorch on {TORCH_DEVICE}")
        for name in arguments.tables or tables:
            print()
            tables[name](backend, arguments.shrink)


if __name__ == "__main__":
    main()
