"""Permutations and packings, compared with a linear GL copy between the same kinds of storage, and PyTorch.

python benchmarks/movement.py [--dtype float16] [--all-permutations] [--random 40] [--shrink 8]
"""

import argparse
import importlib.util
import itertools
import math
import statistics
from typing import NamedTuple

import numpy as np
from timing import Workload, prepare_workload, print_header, print_row, time_interleaved

from glbackend import GLBackend, GLPacking, GLPermute, TensorSpec

STORAGES = list(itertools.product(["buffer", "image"], repeat=2))
BUFFERS, IMAGES = ("buffer", "buffer"), ("image", "image")
MAX_ELEMENTS = 2**27
RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    shape: tuple[int, ...]
    storages: tuple[str, str]
    dims: tuple[int, ...] | None = None
    widths: tuple[int, int] | None = None  # of axis 1, before and after

    def __str__(self) -> str:
        change = "".join(map(str, self.dims)) if self.dims else "pack {}→{}".format(*self.widths)
        return f"{'×'.join(map(str, self.shape))} {change} {self.storages[0][:3]}→{self.storages[1][:3]}"


def make_random_cases(count: int) -> list[Case]:
    """About 30 million elements in two to six axes."""
    random, cases = np.random.default_rng(7), []
    while len(cases) < count:
        rank = random.choice([2, 3, 3, 4, 4, 5, 6])
        shape = tuple(max(2, int(3e7**exponent)) for exponent in random.dirichlet([3] * rank))
        dims, storages = tuple(random.permutation(rank).tolist()), STORAGES[random.integers(len(STORAGES))]
        if dims != tuple(range(rank)) and 2e7 < math.prod(shape) < 2**25:
            cases.append(Case(shape, storages, dims))
    return cases


def make_reversal_cases(count: int) -> list[Case]:
    """About 100 million elements in three to five axes, whose speed is limited by TLB misses."""
    random = np.random.default_rng(8)
    shapes = [[int(1e8**exponent) for exponent in random.dirichlet([8] * random.integers(3, 6))] for _ in range(count)]
    return [Case(tuple(shape), BUFFERS, tuple(range(len(shape)))[::-1]) for shape in shapes]


def make_case_groups(all_permutations: bool, random_count: int) -> dict[str, list[Case]]:
    even, odd = (16, 64, 256, 256), (31, 67, 131, 127)
    common_orders = [(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2), (0, 2, 1, 3), (3, 2, 1, 0)]
    orders = list(itertools.permutations(range(4))) if all_permutations else common_orders
    widths = [(1, 4), (4, 1), (4, 8), (8, 4), (1, 16), (16, 1), (16, 4)]

    def make_shape_groups(shape: tuple[int, ...]) -> dict[str, list[Case]]:
        return {
            f"Permuting {list(shape)}": [Case(shape, storages, dims) for storages in STORAGES for dims in orders],
            f"Packing {list(shape)}": [Case(shape, storages, None, pair) for storages in STORAGES for pair in widths],
        }

    thin = [
        Case((16, 3, 720, 1280), BUFFERS, (0, 2, 3, 1)),
        Case((16, 720, 1280, 3), BUFFERS, (0, 3, 1, 2)),
        Case((16, 3, 719, 1279), BUFFERS, (0, 2, 3, 1)),
        Case((16, 719, 1279, 3), BUFFERS, (0, 3, 1, 2)),
        Case((16, 3, 720, 1280), ("buffer", "image"), (0, 1, 2, 3)),
        Case((16, 3, 720, 1280), ("image", "buffer"), (0, 2, 3, 1)),
        Case((16_000_001, 2), BUFFERS, (1, 0)),
        Case((1_500_000, 5, 5), BUFFERS, (0, 2, 1)),
        Case((1024, 512, 7, 7), BUFFERS, (0, 2, 3, 1)),
        Case((64, 512, 12, 64), BUFFERS, (0, 2, 1, 3)),
        Case((64, 16, 2, 2, 96, 96), BUFFERS, (0, 1, 4, 2, 5, 3)),
        Case((9, 7, 11, 5, 13, 7, 9, 11), BUFFERS, (5, 2, 7, 0, 4, 6, 1, 3)),
    ]
    small = [
        Case((3, 131, 137, 71), BUFFERS, (0, 3, 1, 2)),
        Case((1, 197, 64, 33), BUFFERS, (0, 3, 2, 1)),
        Case((1, 64, 56, 56), BUFFERS, (0, 2, 3, 1)),
        Case((1, 128, 12, 32), BUFFERS, (0, 2, 3, 1)),
        Case((1, 3, 7, 5), IMAGES, (0, 2, 3, 1)),
    ]
    huge = [Case((93, *odd[1:]), BUFFERS, dims) for dims in [*common_orders, (2, 3, 1, 0), (0, 3, 2, 1)]]
    others = {"Thin": thin, "Small": small, "Huge": huge, "Random": make_random_cases(random_count)}
    others["Huge random reversals"] = make_reversal_cases(random_count // 2)
    return make_shape_groups(even) | make_shape_groups(odd) | others


def prepare_linear_copy(x, y, size: int) -> Workload:
    """The upper bound on speed. It uses the memory of `x` and `y`, since some buffers are slower than others."""
    source, target = (tensor.view(TensorSpec((size,), x.dtype, tensor.storage)) for tensor in (x, y))
    return prepare_workload(GLPermute(x.backend, (0,)), [source], [target])


def check_result(case: Case, actual: np.ndarray, expected: np.ndarray) -> None:
    """Compare the first, the last and random elements, since NumPy takes up to a second to transpose them all."""
    indices = np.unravel_index(np.r_[0, actual.size - 1, RANDOM.integers(0, actual.size, 50_000)], actual.shape)
    if actual.shape != expected.shape or not np.array_equal(actual[indices], expected[indices]):
        raise SystemExit(f"{case}: wrong result")


def prepare_torch_copy(array: np.ndarray, case: Case) -> dict[str, Workload]:
    if case.dims is None or case.storages != BUFFERS or not importlib.util.find_spec("torch"):
        return {}
    import torch

    if not torch.cuda.is_available():
        return {}
    x = torch.from_numpy(array).cuda().permute(case.dims)
    y = torch.empty(x.shape, dtype=x.dtype, device="cuda")
    return {"torch": Workload(lambda: y.copy_(x), torch.cuda.synchronize)}


def measure_case(backend: GLBackend, case: Case, array: np.ndarray) -> float:
    """Return the share of the copy's speed."""
    if case.dims:
        execution, expected = GLPermute(backend, case.dims), array.transpose(case.dims)
        x = backend.tensor(array, case.storages[0])
        y = backend.empty(expected.shape, array.dtype, case.storages[1])
    else:
        execution, expected = GLPacking(backend, case.widths[1], use_padding=True, axis=1), array
        x = backend.tensor(array, case.storages[0], packing=case.widths[0], packed_axis=1)
        y = backend.empty(array.shape, array.dtype, case.storages[1], packing=case.widths[1], packed_axis=1)
    sizes = x.spec.stored_size, y.spec.stored_size  # they differ by padding lanes
    workloads = {
        "ours": prepare_workload(execution, [x], [y]),
        "copy": prepare_linear_copy(x, y, min(sizes)),
        **prepare_torch_copy(array, case),
    }
    workloads["ours"].submit()
    check_result(case, y.numpy(), expected)
    with backend.context:
        seconds = time_interleaved(workloads, rounds=3, batch_seconds=0.003)
    seconds["copy"] *= sum(sizes) / 2 / min(sizes)
    times = [seconds[name] * 1e6 if name in seconds else "" for name in ("ours", "copy", "torch")]
    byte_count = sum(sizes) * array.itemsize
    share = seconds["copy"] / seconds["ours"]
    print_row([case, *times, byte_count / seconds["ours"] / 1e12, f"{share:.0%}"])
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dtype", default="float32", type=np.dtype)
    parser.add_argument("--all-permutations", action="store_true", help="all 24 of rank four")
    parser.add_argument("--random", default=8, type=int, help="how many random shapes to permute")
    parser.add_argument("--shrink", default=1, type=int, help="divide each first axis by this")
    arguments = parser.parse_args()
    # Fractions fill every bit. The GPU compresses images of small integers, and copies them faster than its memory.
    values = np.resize(RANDOM.uniform(0, 128, 1_000_003).astype(arguments.dtype), MAX_ELEMENTS)
    with GLBackend() as backend:
        print(f"{backend.device.name}, {arguments.dtype}\n")
        print_header(["Workload", "ours, µs", "GL copy, µs", "PyTorch, µs", "ours, TB/s", "of the copy"])
        shares: dict[str, list[float]] = {}
        for group, cases in make_case_groups(arguments.all_permutations, arguments.random).items():
            for case in cases:
                shape = (max(1, case.shape[0] // arguments.shrink), *case.shape[1:])
                share = measure_case(backend, case._replace(shape=shape), values[: math.prod(shape)].reshape(shape))
                shares.setdefault(group, []).append(share)
    print()
    print_header(["Share of the copy's speed", "cases", "minimum", "median"])
    for group, group_shares in shares.items():
        print_row([group, len(group_shares), f"{min(group_shares):.1%}", f"{statistics.median(group_shares):.1%}"])


if __name__ == "__main__":
    main()
