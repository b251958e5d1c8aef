"""Declared ranks, inferred types and the strings of a model."""

import numpy as np
import onnx
import pytest

from glbackend import GLBackendError, InferenceSession, InvalidArgumentError
from glbackend.onnx.importer import import_model
from tests.support.helpers import assert_matches, make_random_array, parse_model, run_onnxruntime


def test_inputs_have_only_the_types_that_a_run_enforces():
    model = parse_model("""g (float[n,3] x, int64 count, int32[] unranked) => (float[] y) {
        y = Loop(count, , x) <body = b (int64 i, bool c, float[n,3] v) => (bool d, float[] r) {
            d = Identity(c) r = Unsqueeze(v, count) }> }""")
    graph = import_model(model)
    assert [(x.dtype, x.rank) for x in graph.inputs] == [(np.float32, 2), (np.int64, None), (np.int32, None)]
    carried = graph.nodes[0].attributes["body"].inputs[2]
    assert carried.dtype is None
    assert carried.rank is None


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_scalar_input_accepts_one_element(backend, shape):
    model = parse_model("""g (int64 rate, float[2] x) => (bool y, float[2] z) <int64 expected = {16000}> {
        y = Equal(rate, expected)
        z = If(y) <then_branch = a () => (float[2] o) { o = Neg(x) },
                   else_branch = b () => (float[2] p) { p = Abs(x) }> }""")
    session = InferenceSession(model, backend=backend)
    for rate in (16000, 8000):
        feeds = {"rate": np.full(shape, rate), "x": np.float32([1, -2])}
        assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds))
    with pytest.raises(InvalidArgumentError, match="'rate' expects"):
        session.run(None, feeds | {"rate": np.array([1, 2])})


@pytest.mark.parametrize("counter", ["", "[1]", "[k]"])
@pytest.mark.parametrize("condition", ["", "[1]"])
def test_loop_inputs_have_their_declared_rank(backend, counter, condition):
    model = parse_model(f"""g (int64 n, bool{condition} go) => (int64[] y, bool[] z) {{
        y, z = Loop(n, go) <body = b (int64{counter} i, bool{condition} c) => (bool[] d, int64[] r, bool[] s) {{
            d = Identity(c) r = Neg(i) s = Not(c) }}> }}""")
    feeds = {"n": np.array(3), "go": np.array([True] if condition else True)}
    assert_matches(InferenceSession(model, backend=backend).run(None, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    "producer",
    [
        "q = com.microsoft.Gelu(x)",
        "a = com.microsoft.Gelu(x) b = Neg(a) q = com.microsoft.QuickGelu(b)",
        "a = com.microsoft.QuantizeLinear(x, scale, zero) q = com.microsoft.DequantizeLinear(a, scale, zero)",
        "a = com.microsoft.Gelu(x) b = Attention(a, a, a) q = com.microsoft.Gelu(b)",
        """q = If(true) <then_branch = t () => (float[] o) { a = com.microsoft.Gelu(x) o = Attention(a, a, a) },
                         else_branch = e () => (float[] p) { p = Neg(x) }>""",
    ],
)
def test_function_operator_receives_the_types_of_contrib_outputs(backend, rng, producer):
    model = parse_model(
        f"""g (float[1,2,3,4] x) => (float[1,2,3,4] y)
            <float scale = {{0.125}}, int8 zero = {{0}}, bool true = {{1}}> {{
            {producer} y = Attention(q, q, q) }}""",
        opset=23,
    )
    feeds = {"x": make_random_array(rng, (1, 2, 3, 4))}
    assert_matches(InferenceSession(model, backend=backend).run(None, feeds), run_onnxruntime(model, feeds))


def corrupt_text(model, text):
    """Serialize `model` with the last byte of each occurrence of `text` replaced by one that is not UTF-8."""
    data = model.SerializeToString()
    assert text.encode() in data
    return data.replace(text.encode(), text.encode()[:-1] + b"\xff")


@pytest.mark.parametrize("text", ["weights.bin", "location", "offset"])
def test_external_data_entry_that_is_not_utf8_is_refused(backend, tmp_path, text):
    model, path = parse_model("g (float[4] x) => (float[4] y) { y = Add(x, w) }"), tmp_path / "model.onnx"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, "f4"), "w"))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    path.write_bytes(corrupt_text(model, text))
    with pytest.raises(InvalidArgumentError, match=r"tensor 'w'.*not valid UTF-8"):
        InferenceSession(path, backend=backend)


def build_named_model(has_function):
    model = parse_model(f"""graph_name (float[size] source) => (float[size] result) <float weight = {{2}}> {{
        [node_name] product = Mul(source, weight)
        result = {"custom.Negate(product)" if has_function else "LeakyRelu<alpha = -1.0>(product)"} }}""")
    if has_function:
        model.opset_import.add(domain="custom", version=1)
        function = '<domain: "custom", opset_import: ["": 21]> Negate (operand) => (negated) { negated = Neg(operand) }'
        model.functions.append(onnx.parser.parse_function(function))
    model.producer_name = "exporter"
    onnx.helper.set_model_props(model, {"author": "someone"})
    return model


@pytest.mark.parametrize("has_function", [False, True])
@pytest.mark.parametrize(
    "text", ["graph_name", "size", "source", "result", "weight", "node_name", "product", "exporter", "someone"]
)
def test_names_that_are_not_utf8_are_escaped(backend, text, has_function):
    session = InferenceSession(corrupt_text(build_named_model(has_function), text), backend=backend)
    (argument,), (output,), metadata = session.get_inputs(), session.get_outputs(), session.get_modelmeta()
    strings = [argument.name, *argument.shape, output.name, metadata.graph_name, metadata.producer_name]
    assert all(isinstance(string, str) for string in [*strings, *metadata.custom_metadata_map.values()])
    assert session.run([output.name], {argument.name: np.float32([-3])})[0] == 6


@pytest.mark.parametrize(("text", "has_function"), [("Mul", False), ("alpha", False), ("Mul", True), ("Neg", True)])
def test_operators_and_attributes_that_are_not_utf8_are_refused(backend, text, has_function):
    data = corrupt_text(build_named_model(has_function), text)
    with pytest.raises(GLBackendError, match=r"\\xff|UTF-8"):
        InferenceSession(data, backend=backend)
