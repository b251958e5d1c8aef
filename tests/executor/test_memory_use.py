"""The memory that a session holds, on the device and on the host."""

import dataclasses
import gc
import tracemalloc
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import pytest

from glbackend import GLBackend, InferenceSession
from glbackend.gl.memory import Allocation, round_to_size_class
from glbackend.gl.transfers import Transfers
from glbackend.runtime.memory_planner import plan_compact_memory
from tests.support.helpers import check_against_onnxruntime, make_model, make_node, make_random_array, parse_model


@pytest.mark.parametrize("seed", range(60))
def test_arena_is_close_to_peak_live_memory(seed):
    """Layers of many sizes, with shortcuts. Allocating the largest first wastes up to 40% on such graphs."""
    rng = np.random.default_rng(seed)
    unit, allocations, dispatches = 2 ** rng.integers(14, 21), [Allocation(4096)], []
    for _ in range(rng.integers(5, 120)):
        reads = [allocations[max(-len(allocations), -rng.geometric(probability))] for probability in (0.8, 0.25)]
        allocations.append(Allocation(int(unit * rng.choice([1, 1, 2, 3, 4, 4, 6, 16]))))
        dispatches.append(SimpleNamespace(kernel=SimpleNamespace(read_count=2), allocations=(*reads, allocations[-1])))
    used = np.array([[allocation in dispatch.allocations for allocation in allocations] for dispatch in dispatches])
    live = (used.cumsum(0) > 0) & (used[::-1].cumsum(0)[::-1] > 0)
    (chunk_size,) = plan_compact_memory(dispatches, (), 256).chunk_sizes
    assert round_to_size_class(chunk_size) <= 1.25 * (live @ [allocation.nbytes for allocation in allocations]).max()


def make_large_model(rng):
    constants = {"w": make_random_array(rng, (256, 256, 3, 3)), "m": make_random_array(rng, (1024, 512))}
    nodes = [make_node("Conv", "x w", "c"), make_node("Flatten", "c", "f"), make_node("Gemm", "f m", transB=1)]
    return make_model(nodes, {"x": np.ones((1, 256, 3, 4), np.float32)}, constants), 4 * (256 * 256 * 9 + 1024 * 512)


@pytest.mark.parametrize("source", ["path", "bytes", "old bytes"])
def test_weights_are_held_once(rng, tmp_path, source):
    model, nbytes = make_large_model(rng)
    if source == "old bytes":  # such files list their weights as inputs too
        model.ir_version = 3
        model.graph.input.extend(onnx.helper.make_tensor_value_info(x.name, 1, x.dims) for x in model.graph.initializer)
    onnx.save(model, path := tmp_path / "model.onnx")
    with GLBackend() as backend:
        InferenceSession(model, backend=backend)  # imports and caches
        gc.collect()
        tracemalloc.start()
        try:
            session = InferenceSession(path if source == "path" else path.read_bytes(), backend=backend)
            on_host, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert on_host < nbytes / 10
        assert nbytes <= session.backend.pool.allocated_bytes <= 1.25 * nbytes


def test_dropped_session_frees_device_memory_without_the_cycle_collector(rng):
    model = parse_model("""g (float[1,64] x, bool c, int64 n) => (float[1,64] y) {
        p = MatMul(x, a)
        q = If(c) <then_branch = t () => (float[1,64] o) { o = MatMul(p, b) },
                   else_branch = e () => (float[1,64] o) { o = Neg(p) }>
        y = Loop(n, , q) <body = l (int64 i, bool k, float[1,64] v) => (bool m, float[1,64] r) {
            m = Identity(k) r = MatMul(v, d) }> }""")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(make_random_array(rng, (64, 64)), name) for name in "abd"
    )
    feeds = {"x": make_random_array(rng, (1, 64)), "c": np.array(True), "n": np.array(2)}
    with GLBackend(checked=False) as backend:

        def measure_allocated_bytes():
            backend.finish()
            with backend.context:
                backend.pool.trim()
            return backend.pool.allocated_bytes

        InferenceSession(model, backend=backend).run(None, feeds)  # fills the backend's caches
        gc.collect()
        initial_bytes = measure_allocated_bytes()
        gc.disable()
        try:
            session = InferenceSession(model, backend=backend)
            session.run(None, feeds)
            assert measure_allocated_bytes() >= initial_bytes + 3 * 64 * 64 * 4
            del session
            assert measure_allocated_bytes() == initial_bytes
        finally:
            gc.enable()


@pytest.mark.parametrize("shape", [(), (1, 1), (2, 3), (2, 0)])
@pytest.mark.parametrize("head", ["Transpose", "Gemm"])
def test_tied_embedding_is_held_once(backend, rng, shape, head):
    table = make_random_array(rng, (301, 24))
    nodes = [make_node("Gather", "table ids", "rows"), make_node("Reshape", "rows flat", "h")]
    if head == "Gemm":
        nodes.append(make_node("Gemm", "h table", transB=1))
    else:
        nodes += [make_node("Transpose", "table", "columns"), make_node("MatMul", "h columns")]
    feeds, constants = {"ids": np.asarray(rng.integers(-301, 301, shape))}, {"table": table, "flat": np.int64([-1, 24])}
    session = check_against_onnxruntime(backend, nodes, feeds, constants, ["rows", "y"])
    assert sum(x.constant.size for x in session.executor.graph.constants) < 1.1 * table.size


def test_weights_bypass_the_driver_upload(backend, rng):
    """NVIDIA's driver would keep a copy on the host."""
    with (
        GLBackend(dataclasses.replace(backend.device, software=False), checked=False) as gpu,
        mock.patch.object(Transfers, "upload", autospec=True, side_effect=Transfers.upload) as direct,
    ):
        InferenceSession(make_large_model(rng)[0], backend=gpu)
        gpu.finish()
        gpu.tensor(np.ones(5000, np.float32))
    assert [call.args[2].size for call in direct.call_args_list if call.args[2].size > 1024] == [5000]
