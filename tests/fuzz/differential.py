"""Differential testing: compares sessions with the reference implementations on random graphs.

python -m tests.fuzz.differential FIRST_SEED COUNT [--jobs N]
"""

import os
import random
import re

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from onnx import parser as onnx_parser
from onnx import printer

from glbackend import GraphOptimizationLevel, InferenceSession, InvalidArgumentError, SessionOptions, UnsupportedError
from glbackend.shader.tuning import Tuning
from tests.fuzz import (
    graph_control,  # noqa: F401 (registers its node generators)
    graph_derived,  # noqa: F401 (registers its node generators)
    graph_movement,  # noqa: F401 (registers its node generators)
    graph_patterns,  # noqa: F401 (registers its node generators)
    graph_shape_inputs,  # noqa: F401 (registers its node generators)
)
from tests.fuzz.device_profiles import MINIMUM_LIMITS as MINIMUM_LIMITS
from tests.fuzz.fresh_plans import run_with_fresh_executor
from tests.fuzz.graph_arithmetic import add_conv
from tests.fuzz.graph_builder import RUN_COUNT, RandomGraphBuilder, compute_max_difference
from tests.fuzz.graph_operands import GENERATORS, add_random_feed
from tests.fuzz.runner import run_seeds

_GENERATOR_ATTEMPTS = 3
_TOLERANCE_FACTOR = 8  # the tolerance, as a multiple of the estimated rounding error

# Appended to a random graph, so that a run can fail at the feed check, while planning, or on the device.
_FALLIBLE_GRAPH = onnx_parser.parse_graph("""
    fallible (float[table_size] table, int32[index_count] indices, float[row_count, 1] column) => (float[1] product) {
        gathered = Gather(table, indices)
        product = MatMul(gathered, column) }""")
_VALID_FEEDS = {"table": np.float32([1, 2, 3]), "indices": np.int32([2, 0]), "column": np.float32([[5], [7]])}
_INVALID_FEEDS = {
    "a feed of the wrong rank": {"table": np.float32([[1, 2, 3]])},
    "mismatched shapes": {"column": np.float32([[5], [7], [9]])},
    "an index out of range": {"indices": np.int32([2, 3])},
}


class RandomTuning(Tuning):
    """Selects a random candidate, since `glbackend tune` may find any of them fastest."""

    def __init__(self, seed):
        super().__init__()
        self._seed = seed

    def has_entries(self, family):
        return True

    def choose(self, family, key, candidates):
        return random.Random(f"{self._seed} {family} {key}").choice(candidates), ""


def generate_graph(seed, draw_int=None):
    """Return the builder of a random graph, and the graph's output values."""
    g = RandomGraphBuilder(seed, draw_int)
    is_image = g.draw_bool(0.45)
    leaves, remaining_count = [add_random_feed(g, is_image)], g.draw_int(2, 9)
    for _ in range(60):
        x = _draw_existing_value(g) if g.draw_bool(0.2) else leaves[-1]
        function, dtype_kinds, ranks = g.choose(*GENERATORS)
        if is_image and g.draw_bool(0.2 if g.nodes else 1):  # so that channels-last tensors reach every operator
            function, dtype_kinds, ranks = add_conv, "f", range(3, 6)
        if x.dtype.kind in dtype_kinds and x.rank in ranks and (y := _try_generator(g, function, x)):
            leaves = [*(leaf for leaf in leaves if leaf is not x), y]
            if not (remaining_count := remaining_count - 1):
                break
    extra_outputs = [
        g.choose(*g.feeds, *g.constants, *g.node_outputs, *g.node_outputs) for _ in range(g.choose(0, 0, 1, 2))
    ]
    return g, list(dict.fromkeys(leaves + extra_outputs + g.get_shared_values()))


def _draw_existing_value(g):
    """Return any value, but seldom one of shape arithmetic, which has most of the nodes."""
    values = [*g.feeds, *g.constants, *g.node_outputs]
    tensors = [x for x in values if x.dtype != np.int64 or x.rank > 1]
    return g.choose(*(tensors if tensors and g.draw_bool(0.85) else values))


def _try_generator(g, function, x):
    """Return `function(g, x)`, or None if it is rejected. Retries keep operators with many conditions from starving."""
    for _ in range(_GENERATOR_ATTEMPTS):
        with g.undo_if_rejected():
            return function(g, x)
    return None


def check_graph(g, outputs, backend, optimize=True, feed_storage="array", tuning_seed=0, inject_failures=False):
    """Run every shape on one session, and then the first again, which must be bit-identical.

    Every run must equal a fresh plan's bit for bit, or raise where that does. The verified runs must also match the
    references. Each run's feeds and results are overwritten after it, and later runs reuse those feed objects where the
    shape allows. With `inject_failures`, runs with an invalid index or shape precede every third run.
    """
    model, feeds = g.build_model(outputs)
    if inject_failures:
        model.graph.MergeFrom(_FALLIBLE_GRAPH)
    backend.tuning = RandomTuning(tuning_seed) if tuning_seed else Tuning()
    options = SessionOptions()
    if not optimize:
        options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    session = InferenceSession(model, options, backend=backend)
    verified_runs, first_outcomes, reusable = g.verified_runs, {}, {}
    runs = [run for run in range(RUN_COUNT) if run not in g.oversized_runs]
    for index, run in enumerate([*runs, verified_runs[0], verified_runs[0]]):
        if index == len(runs):
            reusable.clear()  # the first run's feed objects keep their overwritten values from here on
        arrays = {x.name: x.raw_arrays[run] for x in feeds}
        description = f"run {run} of {[[x.raw_arrays[k].shape for x in feeds] for k in runs if k <= run]}"
        input_feed = {name: _prepare_feed(backend, name, x, feed_storage, reusable) for name, x in arrays.items()}
        if inject_failures:
            input_feed |= _VALID_FEEDS
            if index % 3 == 1:
                _run_invalid_feeds(session, input_feed)
        allowed_errors = () if run in verified_runs else (InvalidArgumentError, UnsupportedError)
        results, outcome = _capture_outcome(allowed_errors, session.run, None, input_feed)
        if run in verified_runs:
            if inject_failures:
                assert results[-1].tolist() == [3 * 5 + 1 * 7], "a failed run changed the next run's result"
            _assert_matches_references(results[: len(results) - inject_failures], outputs, run, description)
        if run in first_outcomes:
            assert outcome == first_outcomes[run], "repeated runs with the same feeds are not bit-identical"
        else:
            first_outcomes[run] = _capture_outcome(allowed_errors, run_with_fresh_executor, session, input_feed)[1]
            _assert_same_outcome(outcome, first_outcomes[run], description)
        for name, array in arrays.items():
            assert np.asarray(input_feed[name]).tobytes() == array.tobytes(), f"the feed {name} was changed"
            _overwrite_contents(input_feed[name], _invert_bits(array))
        assert not results or _serialize_results(results) == outcome, "a result shares memory with a feed"
        for y in results:
            _overwrite_contents(y, _invert_bits(y))


def _serialize_results(results):
    return [(y.dtype.name, y.shape, y.tobytes()) for y in results]


def _capture_outcome(allowed_errors, function, *arguments):
    """Return the results of `function` and their serialized form, or no results and the type of an allowed error."""
    try:
        results = function(*arguments)
    except allowed_errors as error:
        return [], type(error)
    return results, _serialize_results(results)


def _assert_same_outcome(outcome, fresh_outcome, description):
    if outcome != fresh_outcome:
        actual, expected = (x if isinstance(x, type) else [y[:2] for y in x] for x in (outcome, fresh_outcome))
        detail = "in its values" if actual == expected else f"as {actual} vs. {expected}"
        raise AssertionError(f"the result differs from a fresh plan's {detail}, in {description}")


def _assert_matches_references(results, outputs, run, description):
    for y, value in zip(results, outputs, strict=True):
        expected, tolerance = value.arrays[run], _TOLERANCE_FACTOR * value.errors[run]
        if (difference := compute_max_difference(y, expected)) > tolerance:
            raise AssertionError(
                f"{value.name} differs by {difference:.3g}, above the tolerance {tolerance:.3g}, in {description}: "
                f"{y.dtype}{y.shape} {y.ravel()[:6]} vs. {expected.dtype}{expected.shape} {expected.ravel()[:6]}"
            )


def _prepare_feed(backend, name, array, feed_storage, reusable):
    """Return a feed with the values of `array`: the object in `reusable` for this name and shape, or a new one."""
    if (key := (name, array.shape)) in reusable:
        _overwrite_contents(reusable[key], array)
    else:
        reusable[key] = array.copy() if feed_storage == "array" else backend.tensor(array, feed_storage)
    return reusable[key]


def _overwrite_contents(target, array):
    if isinstance(target, np.ndarray):
        target[...] = array
    else:
        target.write(array)


def _invert_bits(array):
    return np.asarray(~array if array.dtype == bool else (~array.view(f"u{array.itemsize}")).view(array.dtype))


def _run_invalid_feeds(session, feeds):
    for description, invalid in _INVALID_FEEDS.items():
        try:
            session.run(None, feeds | invalid)
        except InvalidArgumentError:
            continue
        raise AssertionError(f"a run with {description} raised no error")


def select_settings(seed):
    feed_storage = ("array", "buffer", "array", "image")[seed % 4]
    return {
        "optimize": seed % 5 != 0,
        "feed_storage": feed_storage,
        "inject_failures": seed % 8 in (1, 2, 4),
        "tuning_seed": seed * (seed % 13 == 1),  # seldom, since each shape then compiles other programs
    }


def find_failure(g, outputs, backend, **settings):
    try:
        check_graph(g, outputs, backend, **settings)
    except Exception as error:
        if "lacks GL_ARB_gpu_shader_int64" in str(error) and not backend.device.has_int64:
            return None
        return f"{type(error).__name__}: {error}"
    return None


def minimize_failure(g, outputs, backend, first_failure, **settings):
    """Return a report on the earliest value that fails as the only output, or else on the whole graph."""
    for output_subset in [*([value] for value in g.node_outputs), outputs]:
        if failure := find_failure(g, output_subset, backend, **settings):
            text = re.sub(r"\{[-+\w.,]{200,}\}", "{...}", printer.to_text(g.build_model(output_subset)[0].graph))
            return f"{failure}\nopset {g.opset}\n{text}"
    return f"{first_failure}\nThe failure did not recur."


def check_seed(seed, backend):
    """Return a report on the failure of the graph of `seed`, or None."""
    settings = select_settings(seed)
    g, outputs = generate_graph(seed)
    if failure := find_failure(g, outputs, backend, **settings):
        return f"{settings}: {minimize_failure(g, outputs, backend, failure, **settings)}"
    return None


if __name__ == "__main__":
    raise SystemExit(run_seeds(__doc__, check_seed))
