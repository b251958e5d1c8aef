"""Times quantised GEMMs, recurrent layers and transposed convolutions, with the data on the device.

    python benchmarks/quantized.py [part of a case's name]

The peer is PyTorch in strict float32.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from timing import Workload, print_header, print_row, time_interleaved

from glbackend import GLBackend, InferenceSession

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
COLUMN_WIDTHS = (56, 13)
RNG = np.random.default_rng(0)


class Case(NamedTuple):
    name: str
    shape: tuple[int, ...]
    nodes: list[onnx.NodeProto]
    constants: dict[str, Any]
    peer: Callable[[torch.Tensor], object]


def make_random_floats(*shape: int) -> Any:
    return RNG.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)


def make_gemm_cases(rows: int, k: int, n: int) -> Iterator[Case]:
    size, w = f"[{rows}, {k}] × [{k}, {n}]", make_random_floats(k, n)
    peer = torch.from_numpy(w).to(DEVICE).__rmatmul__
    yield Case(f"{size}, float32", (rows, k), [helper.make_node("MatMul", "xw", "y")], {"w": w}, peer)
    for bits in (8, 4):
        attributes = {"K": k, "N": n, "bits": bits, "block_size": 32}
        values = RNG.integers(0, 256, (n, k // 32, 4 * bits), np.uint8)
        nodes = [helper.make_node("MatMulNBits", "xws", "y", domain="com.microsoft", **attributes)]
        constants = {"w": values, "s": make_random_floats(n, k // 32)}
        yield Case(f"{size}, {bits} bits in blocks", (rows, k), nodes, constants, peer)
    nodes = [helper.make_node("DynamicQuantizeMatMul", "xws", "y", domain="com.microsoft")]
    constants = {"w": RNG.integers(-128, 128, w.shape, np.int8), "s": make_random_floats(n)}
    yield Case(f"{size}, dynamic int8", (rows, k), nodes, constants, peer)


def make_recurrent_case(op: str, steps: int, batch: int, hidden: int) -> Case:
    rows = {"LSTM": 4, "GRU": 3}[op] * hidden
    options = {"linear_before_reset": 1} if op == "GRU" else {}
    constants = {
        "w": make_random_floats(1, rows, hidden),
        "r": make_random_floats(1, rows, hidden),
        "b": make_random_floats(1, 2 * rows),
    }
    nodes = [helper.make_node(op, "xwrb", "y", hidden_size=hidden, **options)]
    peer = getattr(torch.nn, op)(hidden, hidden).to(DEVICE)
    return Case(f"{op} of {hidden}, {steps} steps, batch {batch}", (steps, batch, hidden), nodes, constants, peer)


def make_conv_transpose_case(shape: tuple[int, ...], filters: int, kernel: int, stride: int, group: int = 1) -> Case:
    rank = len(shape) - 2
    constants = {
        "w": make_random_floats(shape[1], filters // group, *[kernel] * rank),
        "b": make_random_floats(filters),
    }
    nodes = [helper.make_node("ConvTranspose", "xwb", "y", strides=[stride] * rank, group=group)]
    peer = getattr(torch.nn, f"ConvTranspose{rank}d")(shape[1], filters, kernel, stride, groups=group).to(DEVICE)
    return Case(f"ConvTranspose {list(shape)} to {filters}, {kernel} by {stride}", shape, nodes, constants, peer)


def make_cases() -> Iterator[Case]:
    for sizes in [(1, 4096, 4096), (4, 4096, 4096), (1, 768, 3072), (128, 384, 1536), (512, 2048, 2048)]:
        yield from make_gemm_cases(*sizes)
    for layer in [("LSTM", 100, 1, 64), ("LSTM", 100, 1, 128), ("LSTM", 100, 32, 256), ("GRU", 100, 1, 256)]:
        yield make_recurrent_case(*layer)
    yield make_recurrent_case("LSTM", 100, 16, 1024)
    yield make_conv_transpose_case((1, 24, 184, 184), 24, 2, 2)
    yield make_conv_transpose_case((1, 256, 400), 128, 16, 8)
    yield make_conv_transpose_case((8, 256, 32, 32), 128, 4, 2)
    yield make_conv_transpose_case((8, 64, 64, 64), 64, 4, 2, group=64)


def make_workload(backend: GLBackend, case: Case) -> Workload:
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, case.shape)]
    constants = [numpy_helper.from_array(array, name) for name, array in case.constants.items()]
    graph = helper.make_graph(case.nodes, "case", inputs, [helper.make_empty_tensor_value_info("y")], constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    executor = InferenceSession(helper.make_model(graph, opset_imports=opsets), backend=backend).executor
    feeds = [backend.tensor(make_random_floats(*case.shape))]
    return Workload(lambda: executor.run(feeds), backend.finish)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    wait = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    with GLBackend() as backend, backend.context:
        print_header([backend.device.name, "glbackend, µs", "PyTorch, µs"], COLUMN_WIDTHS)
        for case in make_cases():
            if "".join(sys.argv[1:]) in case.name:
                x = torch.randn(case.shape, device=DEVICE)
                peer = Workload(lambda case=case, x=x: case.peer(x), wait)
                seconds = time_interleaved({"ours": make_workload(backend, case), "peer": peer})
                print_row([case.name, *(1e6 * value for value in seconds.values())], COLUMN_WIDTHS)


if __name__ == "__main__":
    main()
