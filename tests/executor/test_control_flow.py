import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from glbackend import InferenceSession, InvalidArgumentError, UnsupportedError
from glbackend.compiler.control_flow.subgraphs import MAX_NESTING
from glbackend.executor import loop
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
LOOP_INPUTS = {"i": (INT64, []), "on": (BOOL, [])}
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def make_subgraph(nodes, outputs, inputs=None, constants=None):
    """Inputs and outputs map names to a type and a shape. Outputs may also be just names."""

    def make_value_infos(values):
        if isinstance(values, str):
            return [helper.make_empty_tensor_value_info(name) for name in values.split()]
        return [helper.make_tensor_value_info(name, *declared) for name, declared in values.items()]

    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    return helper.make_graph(nodes, "inner", make_value_infos(inputs or {}), make_value_infos(outputs), initializers)


def make_if(condition, output, then_node, else_node):
    then_branch, else_branch = (make_subgraph([inner], inner.output[0]) for inner in (then_node, else_node))
    return make_node("If", condition, output, then_branch=then_branch, else_branch=else_branch)


def check_feeds(backend, model, all_feeds):
    session = InferenceSession(model, backend=backend)
    for feeds in all_feeds:
        assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds))
    return session


@pytest.fixture
def downloads(backend, monkeypatch):
    """A list with one entry for each download."""
    calls, download = [], backend.transfers.download
    monkeypatch.setattr(backend.transfers, "download", lambda pairs: calls.append(1) or download(pairs))
    return calls


def test_if_on_data_takes_either_branch(backend):
    nodes = [
        make_node("ReduceSum", "x", "total", keepdims=0),
        make_node("Less", "total zero", "negative"),
        make_if("negative", "z", make_node("Neg", "x", "a"), make_node("Concat", "x x", "a", axis=0)),
        make_node("Relu", "z"),
    ]
    model = make_model(nodes, {"x": X}, {"zero": np.float32(0)})
    check_feeds(backend, model, [{"x": x} for x in (X, -X, X, -X.T)])


def test_if_on_a_shape_needs_no_download(backend, downloads):
    nodes = [
        make_node("Neg", "x", "minus"),
        make_node("Shape", "minus", "rows", end=1),
        make_node("Equal", "rows one", "single"),
        make_if("single", "z", make_node("Squeeze", "minus zero", "a"), make_node("Identity", "minus", "b")),
        make_node("Relu", "z"),
    ]
    model = make_model(nodes, {"x": X}, {"one": [1], "zero": [0]})
    check_feeds(backend, model, [{"x": X}, {"x": X[:1]}])
    assert len(downloads) == 2


def test_if_on_a_small_feed_needs_no_download(backend, downloads):
    nodes = [
        make_node("Equal", "rate default_rate", "same"),
        make_if("same", "y", make_node("Neg", "x", "a"), make_node("Relu", "x", "b")),
    ]
    model = make_model(nodes, {"x": X, "rate": np.array(0)}, {"default_rate": 16000})
    check_feeds(backend, model, [{"x": X, "rate": np.array(rate)} for rate in (16000, 8000, 16000)])
    assert len(downloads) == 3


def test_nested_if_supports_data_dependent_shapes(backend):
    reshaping = [
        make_node("Add", "sizes sizes", "doubled"),
        make_node("Reshape", "x doubled", "r"),
        make_node("Relu", "r", "a"),
    ]
    inner = make_node(
        "If",
        "q",
        "b",
        then_branch=make_subgraph(reshaping, "a"),
        else_branch=make_subgraph([make_node("Neg", "x", "a")], "a"),
    )
    x = np.arange(24, dtype=np.float32).reshape(4, 6) - 9
    all_feeds = [
        {"p": np.array(p), "q": np.array(q), "x": x, "sizes": np.array([1, 6] if p and q else [5, 5])}
        for p in (True, False)
        for q in (True, False)
    ]
    model = make_model([make_if("p", "y", inner, make_node("Mul", "x x", "c"))], all_feeds[0])
    check_feeds(backend, model, all_feeds)


def test_weight_shared_by_branches_is_uploaded_once(backend, rng, monkeypatch):
    sizes, upload = [], backend.transfers.upload
    monkeypatch.setattr(backend.transfers, "upload", lambda to, array: (sizes.append(array.size), upload(to, array)))
    w, x = make_random_array(rng, (50, 40)), make_random_array(rng, (1, 40))
    nodes = [make_if("p", "z", make_node("Add", "x w", "a"), make_node("Sub", "x w", "b")), make_node("Mul", "z w")]
    model = make_model(nodes, {"p": np.array(True), "x": x}, {"w": w})
    check_feeds(backend, model, [{"p": np.array(p), "x": x} for p in (True, False, True)])
    assert sizes.count(w.size) == 1


def test_dead_branch_is_not_compiled(backend):
    nodes = [make_if("no", "y", make_node("Reshape", "w five", "a"), make_node("Add", "x w", "b"))]
    model = make_model(nodes, {"x": X}, {"no": False, "w": X, "five": [5]})
    np.testing.assert_array_equal(InferenceSession(model, backend=backend).run(None, {"x": X})[0], 2 * X)


def test_nesting_is_limited(backend):
    def make_nested_model(depth):
        inner = make_node("Neg", "x", "y0")
        for level in range(1, depth + 1):
            inner = make_if("p", f"y{level}", inner, make_node("Identity", "x", "same"))
        return make_model([inner], feeds, outputs=inner.output)

    feeds = {"p": np.array(True), "x": X}
    np.testing.assert_array_equal(
        InferenceSession(make_nested_model(MAX_NESTING), backend=backend).run(None, feeds)[0], -X
    )
    with pytest.raises(UnsupportedError, match="nested over 16 deep"):
        InferenceSession(make_nested_model(MAX_NESTING + 1), backend=backend)


def make_accumulating_loop(inputs):
    """Return a Loop that adds x to a total while the total's sum is under 10, and has one scan output."""
    nodes = [
        make_node("Add", "total x", "next"),
        make_node("Mul", "next gain", "seen"),
        make_node("ReduceSum", "next", "sum", keepdims=0),
        make_node("Less", "sum ten", "again"),
    ]
    outputs = {"again": (BOOL, []), "next": (FLOAT, [2, 3]), "seen": (FLOAT, [2, 3])}
    body = make_subgraph(nodes, outputs, {**LOOP_INPUTS, "total": (FLOAT, [2, 3])}, {"ten": np.float32(10)})
    return make_node("Loop", inputs, "y stack", body=body)


@pytest.mark.parametrize(("count", "start"), [(0, True), (1, True), (2, True), (99, True), (5, False), (-1, True)])
def test_loop_ends_by_count_or_condition(backend, count, start):
    feeds = {"x": X, "count": np.array(count), "start": np.array(start)}
    check_against_onnxruntime(backend, [make_accumulating_loop("count start x")], feeds, {"gain": X}, ["y", "stack"])


def test_loop_without_condition_input_ignores_body_condition(backend, downloads):
    model = make_model([make_accumulating_loop("count _ x")], {"x": X}, {"gain": X, "count": 9}, ["y", "stack"])
    y, stack = InferenceSession(model, backend=backend).run(None, {"x": X})
    np.testing.assert_array_equal(y, 10 * X)
    np.testing.assert_array_equal(stack, [k * X * X for k in range(2, 11)])
    assert len(downloads) == 1


def test_loop_supports_growing_values_captured_shapes_and_branches(backend):
    nodes = [
        make_node("Less", "i two", "early"),
        make_if("early", "piece", make_node("Neg", "x", "a"), make_node("Expand", "one shape", "b")),
        make_node("Concat", "all piece", "longer", axis=0),
        make_node("Identity", "on", "again"),
    ]
    body = make_subgraph(nodes, "again longer", {**LOOP_INPUTS, "all": (FLOAT, [None, None])})
    nodes = [make_node("Shape", "x", "shape"), make_node("Loop", "four _ x", "z", body=body), make_node("Relu", "z")]
    model = make_model(nodes, {"x": X}, {"two": 2, "four": 4, "one": np.float32(1)})
    check_feeds(backend, model, [{"x": X}, {"x": X.T}])


def test_infinite_loop_raises(backend, monkeypatch):
    monkeypatch.setattr(loop, "MAX_ITERATIONS", 20)
    monkeypatch.setattr(loop, "MAX_UNBOUNDED_ITERATIONS", 10)
    constants = {"gain": X, "yes": True, "many": 21}
    for inputs, error, message in [
        ("_ yes x", UnsupportedError, "Loop node: it has not ended: .* 10 iterations"),
        ("many _ x", UnsupportedError, "the trip count is 21, but the limit is 20"),
        ("_ _ x", InvalidArgumentError, "would never end"),
    ]:
        with pytest.raises(error, match=message):
            model = make_model([make_accumulating_loop(inputs)], {"x": X}, constants)
            InferenceSession(model, backend=backend).run(None, {"x": -X})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [("_ _ x", "would never end"), ("count _ x x", "do not match its body's"), ("count _ _", "input 2 is missing")],
)
def test_invalid_loop_raises_only_when_its_branch_is_taken(backend, inputs, message):
    then_branch = make_subgraph([make_accumulating_loop(inputs)], "stack")
    else_branch = make_subgraph([make_node("Neg", "x", "a")], "a")
    feeds = {"x": X, "p": np.array(False)}
    nodes = [make_node("If", "p", "z", then_branch=then_branch, else_branch=else_branch)]
    session = InferenceSession(make_model(nodes, feeds, {"gain": X, "count": 2}, ["z"]), backend=backend)
    np.testing.assert_array_equal(session.run(None, feeds)[0], -X)
    with pytest.raises(InvalidArgumentError, match=f"Loop node: .*{message}"):
        session.run(None, feeds | {"p": np.array(True)})


def test_nested_loops_share_the_iteration_limit(backend, monkeypatch):
    monkeypatch.setattr(loop, "MAX_ITERATIONS", 100)
    monkeypatch.setattr(loop, "MAX_UNBOUNDED_ITERATIONS", 10)

    def make_loop(count, x, y, inner):
        names = [f"{name}{y}" for name in ("i", "on", "x")]
        inputs = dict(zip(names, [*LOOP_INPUTS.values(), (FLOAT, [2, 3])], strict=True))
        return make_node(
            "Loop", f"{count} _ {x}", y, body=make_subgraph([inner(names[2], y * 2)], f"{names[1]} {y * 2}", inputs)
        )

    outer_loop = make_loop(
        "outer", "x", "y", lambda x, y: make_loop("inner", x, y, lambda x, y: make_node("Add", f"{x} x", y))
    )
    feeds = {"x": X, "outer": np.array(4), "inner": np.array(24)}
    session = InferenceSession(make_model([outer_loop], feeds), backend=backend)
    with backend.profile() as timings, pytest.raises(UnsupportedError, match="nested"):
        session.run(None, feeds | {"outer": np.array(100), "inner": np.array(100)})
    assert len(timings) < 20
    np.testing.assert_array_equal(session.run(None, feeds)[0], 97 * X)


def make_scan(inputs, **attributes):
    nodes = [
        make_node("Mul", "u v", "product"),
        make_node("Add", "state product", "next"),
        make_node("Sub", "next bias", "seen"),
    ]
    vector = (FLOAT, [3])
    body = make_subgraph(nodes, {"next": vector, "seen": vector}, dict.fromkeys(["state", "u", "v"], vector))
    return make_node("Scan", inputs, "y stack", body=body, num_scan_inputs=2, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"scan_input_axes": [0, 1]},
        {"scan_input_axes": [-2, -1], "scan_input_directions": [1, 0], "scan_output_axes": [-1]},
        {"scan_input_axes": [0, 1], "scan_output_directions": [1], "scan_output_axes": [1]},
    ],
)
def test_scan_supports_axes_and_directions(backend, rng, attributes):
    shapes = {"first": (3,), "a": (5, 3), "b": (3, 5), "bias": (3,)}
    feeds = {name: make_random_array(rng, shape) for name, shape in shapes.items()}
    check_against_onnxruntime(backend, [make_scan("first a b", **attributes)], feeds, outputs=["y", "stack"])


def test_scan_of_opset_8_has_a_batch_axis(backend, rng):
    shapes = {"first": (2, 3), "a": (2, 4, 3), "b": (2, 4, 3), "bias": (3,)}
    feeds = {name: make_random_array(rng, shape) for name, shape in shapes.items()}
    nodes = [make_scan("_ first a b", directions=[0, 1])]
    check_against_onnxruntime(backend, nodes, feeds, outputs=["y", "stack"], opset=8)


def test_scan_accepts_empty_and_rejects_unequal_sequences(backend):
    feeds = {"first": X[0], "a": X[:0], "b": X[:0], "bias": X[0]}
    session = InferenceSession(make_model([make_scan("first a b")], feeds, outputs=["y", "stack"]), backend=backend)
    assert_matches(session.run(None, feeds), [X[0], X[:0]])
    with pytest.raises(InvalidArgumentError, match=r"sequence length, but got \[1, 2\]"):
        session.run(None, {**feeds, "a": X, "b": X[:1]})
