"""Builds a random graph one node at a time, and stores the reference result of every value.

A run of a node is verified only if ONNX Runtime and `onnx.reference` agree on it, and if it is well-conditioned with
respect to the rounding errors of its inputs. Any remaining mismatch is therefore a bug. Other runs are dropped from
the comparison with the references, and a node is rejected if too few runs would remain.
"""

import contextlib
import functools
import warnings

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.support.helpers import import_onnxruntime, make_model

RUN_COUNT = 12  # runs of each graph, with different shapes
MIN_VERIFIED_RUN_COUNT = 8
MAX_ELEMENTS = 60_000
_PERTURBATION_SIGNS = ([1], [-1], [1, -1], [1, -1])


class RejectedError(Exception):
    """The generated node is invalid, ill-conditioned or too large."""


class OversizedError(RejectedError):
    """A result has more than `MAX_ELEMENTS` elements."""


class Value:
    """An array for each run, and a bound on the absolute rounding error of any of its elements.

    In `arrays` and `errors`, a dropped run repeats a verified one, so that generators need not know of it.
    """

    def __init__(self, name, arrays, errors, source_runs):
        self.name, self.raw_arrays, self.raw_errors, self._source_runs = name, arrays, errors, source_runs

    @property
    def arrays(self):
        return [self.raw_arrays[run] for run in self._source_runs]

    @property
    def errors(self):
        return [self.raw_errors[run] for run in self._source_runs]

    @property
    def dtype(self):
        return self.raw_arrays[self._source_runs[0]].dtype

    @property
    def rank(self):
        return self.raw_arrays[self._source_runs[0]].ndim

    @property
    def shapes(self):
        return [array.shape for array in self.arrays]

    def get_static_size(self, axis):
        """Return the size of `axis`, or raise `RejectedError` if it differs between runs."""
        require(len({shape[axis] for shape in self.shapes}) == 1)
        return self.shapes[0][axis]

    def get_min_size(self, axis):
        return min(shape[axis] for shape in self.shapes)


def require(condition):
    if not condition:
        raise RejectedError


def compute_max_abs(array):
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


def compute_max_difference(a, b):
    """Return max |a - b| over finite floats, or infinity if the shapes, dtypes or any other elements differ."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return np.inf
    if a.tobytes() == b.tobytes():
        return 0.0
    is_finite_float = np.isfinite(b) & np.isfinite(a) & (b.dtype.kind == "f")
    if not np.array_equal(a[~is_finite_float], b[~is_finite_float], equal_nan=True):
        return np.inf
    return compute_max_abs(a[is_finite_float].astype(np.float64) - b[is_finite_float])


class RandomGraphBuilder:
    def __init__(self, seed, draw_int=None):
        """`draw_int(low, high)` replaces the seeded generator for structural choices, so Hypothesis can shrink them."""
        self.rng = np.random.default_rng(seed)
        self.draw_int = draw_int or (lambda low, high: int(self.rng.integers(low, high, endpoint=True)))
        self.opset = self.choose(11, 13, 17, 18, 19, 21, 22, 23, 23)
        self.has_large_sizes = self.draw_bool(0.25)  # so that kernels need several tiles and workgroups
        self.nodes, self.feeds, self.constants, self.node_outputs = [], [], [], []
        self.size_sequences = []  # of the axes that vary
        self.oversized_runs = set()  # dropped, and too large to run at all
        self._source_runs = list(range(RUN_COUNT))  # each run's own index, or if it is dropped that of a verified run
        self._name_count = 0
        self._mutation_rate, self._shared_values = 0.0, []

    def choose(self, *options):
        return options[self.draw_int(0, len(options) - 1)]

    def draw_bool(self, probability=0.5):
        return self.draw_int(0, 99) >= 100 * (1 - probability)

    @property
    def verified_runs(self):
        return sorted(set(self._source_runs))

    def keep_runs(self, conditions):
        """Drop each run whose entry in `conditions` is false, or raise `RejectedError` if too few would remain."""
        conditions = list(conditions)
        assert len(conditions) == RUN_COUNT
        kept_runs = [run for run in self.verified_runs if conditions[run]]
        require(len(kept_runs) >= MIN_VERIFIED_RUN_COUNT)
        self._source_runs[:] = [run if run in kept_runs else kept_runs[0] for run in range(RUN_COUNT)]

    @contextlib.contextmanager
    def undo_if_rejected(self):
        """Suppress `RejectedError`, and then remove the block's nodes and values and restore the runs it dropped."""
        lists = self.nodes, self.feeds, self.constants, self.node_outputs, self._source_runs
        snapshots, oversized_runs = [list(items) for items in lists], set(self.oversized_runs)
        try:
            yield
        except RejectedError:
            self.oversized_runs = oversized_runs
            for items, snapshot in zip(lists, snapshots, strict=True):
                items[:] = snapshot

    def draw_array(self, shape, dtype):
        if (dtype := np.dtype(dtype)).kind == "f":
            return np.asarray(self.rng.standard_normal(shape), dtype)
        return np.asarray(self.rng.integers(-9 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 10, shape), dtype)

    def add_feed(self, shapes, dtype):
        return self.add_feed_arrays([self.draw_array(shape, dtype) for shape in shapes])

    def add_feed_arrays(self, arrays):
        self.feeds.append(Value(self.make_unique_name("x"), arrays, [0.0] * RUN_COUNT, self._source_runs))
        return self.feeds[-1]

    def add_constant(self, array, dtype=None):
        arrays = [np.asarray(array, dtype)] * RUN_COUNT
        self.constants.append(Value(self.make_unique_name("c"), arrays, [0.0] * RUN_COUNT, self._source_runs))
        return self.constants[-1]

    def __call__(self, op, *inputs, outputs=1, exact=False, captures=(), **attributes):
        """Add a node. Lists become int64 constants, and an `exact` operator adds no rounding error.

        `captures` are the values that the node's subgraphs read.
        """
        inputs = [self.add_constant(x, np.int64) if isinstance(x, list) else x for x in inputs]
        if self._mutation_rate and self.draw_bool(self._mutation_rate):
            inputs, attributes = self._mutate_node(op, inputs, attributes)
        names = [self.make_unique_name("v") for _ in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], names, **attributes)
        inputs = list(dict.fromkeys(filter(None, [*inputs, *captures])))
        model = make_model([node], {x.name: x.arrays[0] for x in inputs}, outputs=names, opset=self.opset)
        if op == "Resize":  # its shape inference needs the length of `sizes`
            model.graph.input[-1].type.tensor_type.shape.dim[0].dim_value = inputs[-1].get_static_size(0)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            results = self._evaluate_runs(model, inputs, exact)
        values = [
            Value(name, [run[k][0] for run in results], [run[k][1] for run in results], self._source_runs)
            for k, name in enumerate(names)
        ]
        require(all(len({array.ndim for array in value.arrays}) == 1 and value.rank <= 8 for value in values))
        self.nodes.append(node)
        self.node_outputs += values
        return values[0] if outputs == 1 else values

    @contextlib.contextmanager
    def mutate_nodes(self, rate):
        """Change one constant or attribute in a fraction `rate` of the nodes that the block adds."""
        self._mutation_rate = rate
        try:
            yield
        finally:
            self._mutation_rate = 0.0

    def _mutate_node(self, op, inputs, attributes):
        indices = [index for index, x in enumerate(inputs) if x in self.constants]
        names = [name for name in ("axis", "axes", "perm", "keepdims", "strides") if name in attributes]
        if not indices + names:
            return inputs, attributes
        target = self.choose(*indices, *names)
        if target in names:
            return inputs, attributes | {target: self._mutate_array(op, np.array(attributes[target])).tolist()}
        array = inputs[target].arrays[0]
        mutated = (
            self.add_feed_arrays([array] * RUN_COUNT)
            if self.draw_bool()
            else self.add_constant(self._mutate_array(op, array))
        )
        return [*inputs[:target], mutated, *inputs[target + 1 :]], attributes

    def _mutate_array(self, op, array):
        if op == "Transpose":
            return self.rng.permutation(array)
        if array.dtype.kind == "f":
            return np.asarray(array + self.choose(1e-4, 1e-3, 1e-2), array.dtype)
        array = (array[:1] if op.startswith("Reduce") and array.ndim else array).copy()  # no axis may repeat
        if array.size:  # another axis, size or index
            array.flat[self.draw_int(0, array.size - 1)] ^= True
        return array

    def share_value(self, value):
        """Make `value` a graph output, or give it an extra consumer whose result is one."""
        self._shared_values.append(value if self.draw_bool() else self("Concat", value, value, axis=0, exact=True))

    def get_shared_values(self):
        """Return the outputs that `share_value` added, except those inside subgraphs."""
        return [value for value in self._shared_values if value in self.node_outputs]

    def add_precomputed_node(self, op, inputs, results, **attributes):
        """Add a node without evaluating it. `results` holds its output array and error bound for each run."""
        arrays, errors = map(list, zip(*results, strict=True))
        self.node_outputs.append(Value(self.make_unique_name("v"), arrays, errors, self._source_runs))
        self.nodes.append(helper.make_node(op, inputs, [self.node_outputs[-1].name], **attributes))
        return self.node_outputs[-1]

    def _evaluate_runs(self, model, inputs, exact):
        """Return each output's array and error bound for each run, and drop the runs that the references reject."""
        references, results, verified_runs = _create_references(model), {}, self.verified_runs
        for index, run in enumerate(verified_runs):
            try:
                results[run] = self._evaluate_references(references, inputs, run, exact)
            except RejectedError as error:
                if isinstance(error, OversizedError):
                    self.oversized_runs.add(run)
                require(len(results) + len(verified_runs) - index > MIN_VERIFIED_RUN_COUNT)
        self.keep_runs(run in results for run in range(RUN_COUNT))
        return [results[run] for run in self._source_runs]

    def _evaluate_references(self, references, inputs, run, exact):
        feeds = {x.name: x.raw_arrays[run] for x in inputs}
        run_primary, run_cross_check = references
        try:
            results = run_primary(feeds)
            perturbed_results = [
                run_primary(self._perturb_inputs(inputs, run, signs))
                for signs in _PERTURBATION_SIGNS
                if any(x.raw_errors[run] for x in inputs)
            ]
            flushed = {name: _flush_subnormals(x) for name, x in feeds.items() if x.dtype in (np.float32, np.float64)}
            if not all(np.array_equal(x, feeds[name], equal_nan=True) for name, x in flushed.items()):
                perturbed_results.append(run_primary(feeds | flushed))  # as a GPU may
        except Exception as exception:
            raise RejectedError from exception
        if any(y.size > MAX_ELEMENTS for y in results):
            raise OversizedError
        cross_check_results = results
        with contextlib.suppress(Exception):
            cross_check_results = run_cross_check(feeds)
        max_input = max((compute_max_abs(x) for x in feeds.values() if x.dtype.kind == "f"), default=0)
        errors = []
        for k, y in enumerate(results):
            error = max((compute_max_difference(perturbed[k], y) for perturbed in perturbed_results), default=0.0)
            if y.dtype.kind == "f":
                epsilon = 1e-3 if y.dtype == np.float16 else 3e-7
                error += 0 if exact else epsilon * max(compute_max_abs(y), max_input, 1e-3)
                require(error <= 10 * epsilon**0.75 * max(compute_max_abs(y), 0.1) and compute_max_abs(y) < 1e4)
            require(error < np.inf and compute_max_difference(cross_check_results[k], y) <= 4 * error)
            errors.append(error)
        return list(zip(results, errors, strict=True))

    def _perturb_inputs(self, inputs, run, signs):
        feeds = {}
        for x in inputs:
            array, error = x.raw_arrays[run], x.raw_errors[run]
            if error:
                noise = error * self.rng.choice(signs, array.shape) * self.rng.uniform(0.7, 1.3, array.shape)
                array = np.asarray(array + noise, array.dtype)
            feeds[x.name] = array
        return feeds

    def make_unique_name(self, prefix):
        self._name_count += 1
        return f"{prefix}{self._name_count}"

    def build_model(self, outputs):
        """Return the model that computes `outputs`, without dead nodes, and its input values."""
        live_names, nodes = {value.name for value in outputs}, []
        for node in reversed(self.nodes):
            if live_names.intersection(node.output):
                live_names.update(_iterate_input_names(node))
                nodes.insert(0, node)
        feeds = [x for x in self.feeds if x.name in live_names]
        constants = {x.name: x.arrays[0] for x in self.constants if x.name in live_names}
        names = [value.name for value in outputs]
        return make_model(nodes, {x.name: x.arrays[0] for x in feeds}, constants, names, self.opset), feeds


def _iterate_input_names(node):
    yield from node.input
    for attribute in node.attribute:
        for subgraph_node in attribute.g.node:
            yield from _iterate_input_names(subgraph_node)


def _create_references(model):
    """Return the primary reference (ONNX Runtime if it has a kernel) and the cross-check reference, or None."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4

    get_evaluator = functools.cache(lambda: ReferenceEvaluator(model))

    def run_reference(feeds):
        return [np.asarray(y) for y in get_evaluator().run(None, feeds)]

    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception as error:
        require("NOT_IMPLEMENTED" in str(error))
        return run_reference, None
    return lambda feeds: session.run(None, feeds), run_reference


def _flush_subnormals(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).smallest_normal, x.dtype.type(0), x)
