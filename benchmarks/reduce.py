"""Times reductions, softmax, normalisations, scans and TopK beside PyTorch, with the data on the device.

python benchmarks/reduce.py [part of a case's name]
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import Workload, print_header, print_row, time_interleaved

from glbackend import GLBackend, Tensor
from glbackend.executions.reduce.reduce import GLReduce
from glbackend.ops.reduce.reduce import REDUCE
from glbackend.ops.registry import OP_DEFS
from glbackend.runtime.recorder import Recorder

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTHS = (66, 13)
LARGE = (16, 64, 256, 256)
REDUCTIONS = [  # op, shape, axis, dtype, storage
    *[("sum", LARGE, axis, "float32", "buffer") for axis in (None, 0, 1, 2, 3, (2, 3), (0, 2, 3))],
    *[("sum", LARGE, axis, "float32", "image") for axis in (1, 3)],
    *[("sum", LARGE, axis, "float16", "buffer") for axis in (1, 3)],
    ("mean", LARGE, None, "float16", "buffer"),
    *[("max", LARGE, axis, "float32", "buffer") for axis in (1, 3)],
    *[("sum", LARGE, axis, dtype, "buffer") for dtype in ("int32", "int64") for axis in (None, 1, 2, 3)],
    *[("max", LARGE, axis, "uint8", "buffer") for axis in (None, 1, 2, 3)],
    ("sum", (10**8,), None, "float32", "buffer"),
    *[("sum", (10**7, 3), axis, "float32", "buffer") for axis in (0, 1)],
    *[("sum", (3, 10**7 + 1), axis, "float32", "buffer") for axis in (0, 1)],
    *[("sum", (4097, 4099), axis, "float32", "buffer") for axis in (0, 1)],
    *[("sum", (10**6, 17), axis, "float32", "buffer") for axis in (0, 1)],
    ("sum", (2001, 2001, 5), 1, "float32", "buffer"),
    *[("sum", (1024, 1024), axis, "float32", "buffer") for axis in (None, 0, 1)],
    ("mean", (32, 2048, 7, 7), (2, 3), "float32", "buffer"),
    ("mean", (1, 96, 184, 368), (2, 3), "float32", "buffer"),
    ("mean", (128, 384), 1, "float32", "buffer"),
    ("sum", (50257,), None, "float32", "buffer"),
    ("sum", (7, 5), 0, "float32", "buffer"),
]


class Case(NamedTuple):
    op: str
    attributes: dict[str, Any]
    shapes: list[tuple[int, ...]]
    peer: Callable[..., torch.Tensor]
    dtype: str = "float32"
    storage: str = "buffer"

    def __str__(self) -> str:
        settings = " ".join(f"{name}={value}" for name, value in self.attributes.items() if name != "op")
        return f"{self.attributes.get('op', self.op)} {list(self.shapes[0])} {settings} {self.dtype} {self.storage}"


def generate_cases() -> Iterator[Case]:
    functional = torch.nn.functional
    for op, shape, axis, dtype, storage in REDUCTIONS:
        function = getattr(torch, "amax" if op == "max" else op)
        options = {"dtype": getattr(torch, dtype)} if op == "sum" and "int" in dtype else {}  # or it would widen
        peer = lambda x, function=function, axis=axis, options=options: function(x, axis, **options)  # noqa: E731
        yield Case(REDUCE, {"op": op, "axis": axis}, [shape], peer, dtype, storage)
    for shape in [(12, 128, 128), (6, 1500, 1500), (64, 197, 197), (4096, 4096), (1, 50257), (256, 50257)]:
        yield Case("Softmax", {}, [shape], lambda x: x.softmax(-1))
    yield Case("Softmax", {"axis": 1}, [(8, 21, 256, 256)], lambda x: x.softmax(1))
    yield Case("LogSoftmax", {}, [(4096, 4096)], lambda x: x.log_softmax(-1))
    for rows, size in [(128, 384), (16384, 768)]:
        shapes = [(rows, size), (size,), (size,)]
        yield Case(
            "LayerNormalization", {}, shapes, lambda x, *operands: functional.layer_norm(x, x.shape[1:], *operands)
        )
    for shape in [(1, 32, 512, 512), (2, 320, 64, 64)]:
        shapes = [shape, shape[1:2], shape[1:2]]
        yield Case(
            "GroupNormalization",
            {"num_groups": 32},
            shapes,
            lambda x, *operands: functional.group_norm(x, 32, *operands),
        )
    for shape in [(1, 50257), (4096, 4096)]:
        yield Case("ArgMax", {"axis": 1, "keepdims": 0}, [shape], lambda x: x.argmax(1))
        yield Case("TopK", {"k": 50}, [shape], lambda x: x.topk(50).values)
    for shape, axis in [((10**7,), 0), ((4096, 4096), 0), ((4096, 4096), 1), ((4097, 4099), 1)]:
        yield Case("CumSum", {"axis": np.array(axis)}, [shape], lambda x, axis=axis: x.cumsum(axis))


def prepare_case(backend: GLBackend, case: Case, inputs: list[Tensor]) -> Callable[[], Tensor]:
    """A reduction runs as a prepared execution. The rest run as graph operators, which allocate their outputs."""
    if case.op == REDUCE:
        execution = GLReduce(backend, **case.attributes)
        outputs = execution.outputs_for(inputs)
        execution.onResize(inputs, outputs)
        return lambda: execution.onExecute(inputs, outputs) or outputs[0]

    def record_operator(recorder: Recorder, tensors: list[Tensor]) -> list[Tensor]:
        return OP_DEFS[case.op].record(recorder, tensors, case.attributes)

    return lambda: backend.call(record_operator, record_operator, inputs)[0]


def measure_case(backend: GLBackend, case: Case) -> None:
    scale = 50 if "int" in case.dtype else 1
    peers = [(scale * torch.rand(shape, device=DEVICE)).to(getattr(torch, case.dtype)) for shape in case.shapes]
    run_case = prepare_case(backend, case, [backend.tensor(x.cpu().numpy(), case.storage) for x in peers])
    expected = case.peer(*(x.double() for x in peers))
    error = float(
        (torch.from_numpy(run_case().numpy()).to(DEVICE).double() - expected).norm() / expected.double().norm()
    )
    if not error < (1e-3 if case.dtype == "float16" else 1e-5):
        raise SystemExit(f"{case}: the result has a relative error of {error:.1e}")
    synchronize = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    seconds = time_interleaved(
        {"glbackend": Workload(run_case, backend.finish), "peer": Workload(lambda: case.peer(*peers), synchronize)}
    )
    print_row([case, 1e6 * seconds["glbackend"], 1e6 * seconds["peer"], seconds["glbackend"] / seconds["peer"]], WIDTHS)


def main() -> None:
    torch.manual_seed(0)
    with GLBackend() as backend, backend.context:  # held, as in a latency-sensitive loop
        print(f"{backend.device.name}; PyTorch {torch.__version__} on {DEVICE}")
        print_header(["case", "glbackend, µs", "PyTorch, µs", "ratio"], WIDTHS)
        for case in generate_cases():
            if all(part in str(case) for part in sys.argv[1:]):
                measure_case(backend, case)


if __name__ == "__main__":
    main()
