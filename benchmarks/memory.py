"""Measures the memory of real_models.py's models: the arena size against the peak live bytes, and host memory.

python benchmarks/memory.py [ocr whisper piper gpt2] [--directory DIR]

Host memory is what a second session adds to the resident set, on Linux. A software renderer's buffers count.
"""

import gc
import multiprocessing
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate
from pathlib import Path
from unittest import mock

from real_models import CASES, make_empty_kv_cache, parse_model_paths
from timing import print_header, print_row

from glbackend import GLBackend, InferenceSession, Tensor
from glbackend.gl.staging import trim_host_heap
from glbackend.runtime import plan_analysis

WIDTHS = (30, 14)


def measure_peak_live_bytes(session: InferenceSession, feeds: dict) -> int:
    """Return the peak bytes of live intermediate tensors. `session` must have no cached plan for `feeds`."""
    with mock.patch.object(
        plan_analysis, "compute_lifetimes", wraps=plan_analysis.compute_lifetimes
    ) as compute_lifetimes:
        session.run(None, feeds)
    live_byte_counts = [0]
    for dispatches, inputs_and_outputs in (call.args for call in compute_lifetimes.call_args_list):
        dispatch_indices: dict = {}
        for index, dispatch in enumerate(dispatches):
            for allocation in set(dispatch.allocations) - inputs_and_outputs:
                dispatch_indices.setdefault(allocation, []).append(index)
        byte_deltas: Counter = Counter()
        for allocation, indices in dispatch_indices.items():
            if allocation.resource is None:
                byte_deltas.update({indices[0]: allocation.nbytes, indices[-1] + 1: -allocation.nbytes})
        live_byte_counts += accumulate(byte_deltas[index] for index in sorted(byte_deltas))
    return max(live_byte_counts)


def measure_resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure_model(name: str, path: Path) -> None:
    backend = GLBackend()
    warm_up_session = InferenceSession(
        path, backend=backend
    )  # loads the driver's compiler and allocates the staging ring
    live_bytes = measure_peak_live_bytes(
        warm_up_session, next(CASES[name].generate_feeds()) | make_empty_kv_cache(warm_up_session)
    )
    trim_host_heap()
    initial_bytes = measure_resident_bytes()
    session = InferenceSession(path, backend=backend)
    host_bytes = measure_resident_bytes() - initial_bytes
    weight_bytes = sum(
        x.constant.allocation.nbytes for x in session.executor.graph.constants if isinstance(x.constant, Tensor)
    )
    sizes = [nbytes / 2**20 for nbytes in (weight_bytes, host_bytes, live_bytes)]
    print_row([CASES[name].title, *sizes, warm_up_session.executor.arena.nbytes / live_bytes], WIDTHS)


if __name__ == "__main__":
    models = parse_model_paths(__doc__)
    print_header(["", "weights, MiB", "host, MiB", "live, MiB", "arena / live"], WIDTHS)
    for model in models.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(measure_model, *model).result()
