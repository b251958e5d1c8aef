"""Shows whether memory usage stays constant over many runs and sessions, and how load time grows with a graph."""

import argparse
import gc
import itertools
import resource
import time

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from glbackend import GLBackend, InferenceSession


def build_chain_model(node_count: int) -> ModelProto:
    """Return a chain of `node_count` nodes whose input has the shape [N, 4]."""
    layers = itertools.cycle([("MatMul", "{0} w"), ("Add", "{0} {1}"), ("Sigmoid", "{0}"), ("Softmax", "{0}")])
    nodes = [
        helper.make_node(op, inputs.format(f"v{k}", f"v{k - 1}").split(), [f"v{k + 1}"])
        for k, (op, inputs) in enumerate(itertools.islice(layers, node_count))
    ]
    x, y = (helper.make_tensor_value_info(f"v{k}", TensorProto.FLOAT, [None, 4]) for k in (0, node_count))
    weights = numpy_helper.from_array(np.eye(4, dtype=np.float32), "w")
    return helper.make_model(helper.make_graph(nodes, "chain", [x], [y], [weights]))


def build_skip_model(live_count: int) -> ModelProto:
    """Return a chain of Softmax nodes whose `live_count` outputs are all consumed afterwards, in reverse order."""
    nodes = [helper.make_node("Softmax", [f"v{k}"], [f"v{k + 1}"]) for k in range(live_count)]
    for k in range(live_count, 2 * live_count - 1):
        nodes.append(helper.make_node("MatMul", [f"v{k}", f"v{2 * live_count - 1 - k}"], [f"v{k + 1}"]))
    x, y = (helper.make_tensor_value_info(f"v{k}", TensorProto.FLOAT, [4, 4]) for k in (0, len(nodes)))
    return helper.make_model(helper.make_graph(nodes, "skips", [x], [y]))


def print_usage(backend: GLBackend, label: str) -> None:
    gc.collect()
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    object_count, device_kib = len(backend.context.objects), backend.pool.allocated_bytes >> 10
    print(
        f"{label:>20}: {object_count} GL objects, {device_kib} KiB on the device, host peak {peak_mib} MiB", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--lengths", type=int, default=6000, help="distinct input lengths, each run once")
    arguments = parser.parse_args()
    backend, model, rng = GLBackend(), build_chain_model(4), np.random.default_rng(0)
    rows = rng.standard_normal((300, 4), np.float32)
    session = InferenceSession(model, backend=backend)
    first_results: dict[int, bytes] = {}
    for completed_count in range(1, arguments.runs + 1):
        length = int(rng.integers(len(rows)))
        result_bytes = session.run(None, {"v0": rows[:length]})[0].tobytes()
        assert first_results.setdefault(length, result_bytes) == result_bytes, "repeated runs are not bit-identical"
        if completed_count % (arguments.runs // 4) == 0:
            print_usage(backend, f"{completed_count:,} runs")
    for length in range(1, arguments.lengths + 1):
        session.run(None, {"v0": np.zeros((length, 4), np.float32)})
        if length % (arguments.lengths // 4) == 0:
            print_usage(backend, f"{length:,} lengths")
    for completed_count in range(1, arguments.sessions + 1):
        InferenceSession(model, backend=backend).run(None, {"v0": rows})
        if completed_count % (arguments.sessions // 4) == 0:
            print_usage(backend, f"{completed_count:,} sessions")
    for node_count in (5000, 10_000, 20_000, 40_000):
        model, start = build_chain_model(node_count), time.thread_time()
        session = InferenceSession(model, backend=backend)
        loaded = time.thread_time()
        session.run(None, {"v0": rows[:2]})
        print(
            f"{node_count:,} nodes: load {loaded - start:.2f} s, first run {time.thread_time() - loaded:.2f} s of CPU"
        )
    for live_count in (1000, 4000, 8000):
        session = InferenceSession(build_skip_model(live_count), backend=backend)
        start = time.thread_time()
        session.run(None, {"v0": rows[:4]})
        print(f"{live_count:,} live tensors: first run {time.thread_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    main()
