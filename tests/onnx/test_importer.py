import dataclasses

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from glbackend import InferenceSession, InvalidArgumentError, UnsupportedError
from glbackend.onnx import functions
from glbackend.ops.registry import OP_DEFS
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def run_model(backend, model, **feeds):
    return InferenceSession(model, backend=backend).run(None, feeds)


def make_call(name, inputs, outputs="y", **attributes):
    return make_node(name, inputs, outputs, domain="local", **attributes)


def make_function(name, inputs, nodes, opset=21, **keywords):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), ["out"], nodes, imports, **keywords)


def make_model_with_functions(nodes, *definitions):
    model = make_model(nodes, {"x": X})
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.functions.extend(definitions)
    return model


def add_attribute_reference(proto, name, reference):
    proto.attribute.append(AttributeProto(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT))
    return proto


def test_nested_local_functions_forward_attributes(backend):
    leaky = [
        add_attribute_reference(make_node("LeakyRelu", "a", "t"), "alpha", "slope"),
        make_node("Clip", "t _ top", "out"),
    ]
    twice = [add_attribute_reference(make_call("Leaky", "a", "t"), "slope", "first"), make_call("Leaky", "t", "out")]
    model = make_model_with_functions(
        [make_call("Twice", "x", "t", first=0.25), make_call("Twice", "x", "u"), make_node("Add", "t u")],
        make_function("Leaky", "a top", leaky, attribute_protos=[helper.make_attribute("slope", 0.5)]),
        make_function("Twice", "a", twice, attributes=["first"]),
    )
    np.testing.assert_array_equal(run_model(backend, model, x=X)[0], np.where(X < 0, X / 8 + X / 4, 2 * X))


def test_function_keeps_its_own_opset(backend):
    model = make_model_with_functions(
        [make_call("Old", "x")], make_function("Old", "a", [make_node("Clip", "a", "out", max=1.0)], opset=9)
    )
    np.testing.assert_array_equal(run_model(backend, model, x=X)[0], np.minimum(X, 1))


@pytest.mark.parametrize(("calls", "message"), [(1, "recursive"), (2, "expand to over 1,000 nodes")])
def test_recursive_functions_are_refused(backend, monkeypatch, calls, message):
    monkeypatch.setattr(functions, "MAX_INLINED_NODES", 1000)
    body = [make_call("Again", "a", "t") if calls == 2 else make_node("Neg", "a", "t"), make_call("Again", "t", "out")]
    with pytest.raises(UnsupportedError, match=message):
        run_model(backend, make_model_with_functions([make_call("Again", "x")], make_function("Again", "a", body)), x=X)


@pytest.mark.parametrize(("op", "attributes"), [("Elu", {}), ("Gelu", {"approximate": "tanh"}), ("Softmax", {})])
@pytest.mark.parametrize("is_unsupported", [False, True])
def test_unsupported_operator_falls_back_to_its_function_body(
    backend, rng, monkeypatch, op, attributes, is_unsupported
):
    if is_unsupported and op in OP_DEFS:
        monkeypatch.setitem(
            OP_DEFS, op, dataclasses.replace(OP_DEFS[op], check_support=lambda _: "disabled by the test")
        )
    else:
        monkeypatch.delitem(OP_DEFS, op, raising=False)
    feeds = {"x": make_random_array(rng, (1, 50))}
    nodes = [make_node("Add", "x w", "t"), make_node(op, "t", **attributes)]
    model = make_model(nodes, feeds, {"w": make_random_array(rng, (30, 50))})
    assert_matches(run_model(backend, model, **feeds), run_onnxruntime(model, feeds))


def test_all_missing_operators_are_listed_at_once(backend):
    branch = helper.make_graph(
        [make_node("InBranch", "x", "a")], "branch", [], [helper.make_empty_tensor_value_info("a")]
    )
    nodes = [
        make_node("Unknown", "x", "t"),
        make_node("Unknown", "t", "u"),
        make_call("Wrapper", "u", "v"),
        make_node("Cast", "v", "w", to=TensorProto.BFLOAT16),
        make_node("If", "w", then_branch=branch, else_branch=branch),
    ]
    model = make_model_with_functions(nodes, make_function("Wrapper", "a", [make_node("InBody", "a", "out")]))
    expected = r"Cast \(the data type bfloat16 is not supported\), InBody, InBranch ×2, Unknown ×2$"
    with pytest.raises(UnsupportedError, match=expected):
        InferenceSession(model, backend=backend)


def test_internal_operator_names_are_reserved(backend):
    with pytest.raises(UnsupportedError, match="reserved"):
        run_model(backend, make_model([make_node("glbackend.Reduce", "x", axis=0)], {"x": X}), x=X)


def test_function_body_may_call_a_context_dependent_function(backend, rng):
    feeds = {"x": make_random_array(rng, (3, 5)), "labels": np.array([4, 0, 2])}
    model = make_model([make_node("SoftmaxCrossEntropyLoss", "x labels")], feeds)
    assert_matches(run_model(backend, model, **feeds), run_onnxruntime(model, feeds))


def test_function_body_receives_the_type_of_a_constant_that_is_an_untyped_output(backend, rng):
    feeds, constants = {"q": rng.random((1, 1, 3, 4), np.float32)}, {"mask": rng.random((3, 3), np.float32)}
    check_against_onnxruntime(backend, [make_node("Attention", "q q q mask")], feeds, constants, ["y", "mask"], 23)


def test_old_opset_is_refused_only_for_changed_operators(backend):
    np.testing.assert_array_equal(
        run_model(backend, make_model([make_node("Neg", "x")], {"x": X}, opset=6), x=X)[0], -X
    )
    with pytest.raises(UnsupportedError, match=r"Add \(opset 6; the oldest supported is 7\)"):
        run_model(backend, make_model([make_node("Add", "x x")], {"x": X}, opset=6), x=X)


@pytest.mark.parametrize(
    ("malformed", "message"),
    [
        (make_node("Add", "x", name="n"), r"Add node 'n': it has 1 input\(s\), and must have at least 2"),
        (make_node("Relu", "x", "y z", name="n"), r"Relu node 'n': it has 2 output\(s\), and must have at most 1"),
        (make_node("Conv", "_ x", name="n"), "Conv node 'n': its input X is missing"),
        (make_node("Cast", "x", name="n"), "Cast node 'n': its attribute 'to' is missing"),
        (make_node("Cast", "x", name="n", to=999), "Cast node 'n': 999 is not an ONNX data type"),
        (make_node("Flatten", "x", name="n", axis="last"), "Flatten node 'n': its attribute 'axis' is STRING, not INT"),
        (make_node("Constant", "", name="n"), "Constant node 'n': it has 0 values"),
        (make_node("MatMul", "x x", name="n"), "MatMul node 'n': "),
        (make_node("Neg", "z"), "nothing in the model produces 'z'"),
        (make_node("Neg", "y"), "cycle"),
        (make_node("Neg", "x", "x"), "produces 'x', which the model already has"),
    ],
)
def test_malformed_node_is_named_in_the_error(backend, malformed, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run_model(backend, make_model([malformed], {"x": X}), x=X)


def test_unexpected_exception_names_its_node(backend, monkeypatch):
    monkeypatch.setitem(OP_DEFS, "Flatten", dataclasses.replace(OP_DEFS["Flatten"], lower=lambda _, x: x.shape[5]))
    with pytest.raises(InvalidArgumentError, match=r"Flatten node 'n' cannot take .*IndexError"):
        run_model(backend, make_model([make_node("Flatten", "x", name="n")], {"x": X}), x=X)


def test_nodes_are_sorted_topologically(backend):
    model = make_model([make_node("Relu", "t"), make_node("Neg", "x", "t")], {"x": X})
    np.testing.assert_array_equal(run_model(backend, model, x=X)[0], np.maximum(-X, 0))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("as_node", [False, True])
def test_sparse_constants_are_made_dense(backend, indices, as_node):
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model = make_model(
        [make_node("Constant", "", "w", sparse_value=sparse)] * as_node + [make_node("Add", "x w")], {"x": X}
    )
    model.graph.sparse_initializer.extend([] if as_node else [sparse])
    np.testing.assert_array_equal(run_model(backend, model, x=X)[0], X + np.float32([[0, 7, 0], [0, 0, 9]]))


def test_4_bit_constants_are_supported_only_for_widening_consumers(backend):
    def make_int4_model(consumer):
        model = make_model([consumer], {})
        model.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, [3], [-8, 7, -1]))
        return model

    assert_matches(
        run_model(backend, make_int4_model(make_node("Cast", "w", to=TensorProto.FLOAT))), [np.float32([-8, 7, -1])]
    )
    with pytest.raises(UnsupportedError, match=r"Transpose \(the data type int4"):
        run_model(backend, make_int4_model(make_node("Transpose", "w")))


@pytest.fixture
def external_data_model(tmp_path):
    """A model that gives 2x + 1, with its constants in weights.bin."""
    nodes = [
        make_node("Constant", "", "one", value=numpy_helper.from_array(np.ones_like(X))),
        make_node("Mul", "x two", "t"),
    ]
    model = make_model([*nodes, make_node("Add", "t one")], {"x": X}, {"two": np.full_like(X, 2)})
    (path := tmp_path / "store" / "model.onnx").parent.mkdir()
    options = {"location": "weights.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, path, save_as_external_data=True, **options)
    return path


def test_external_data_needs_the_model_path(backend, external_data_model):
    np.testing.assert_array_equal(run_model(backend, external_data_model, x=X)[0], 2 * X + 1)
    with pytest.raises(InvalidArgumentError, match="load the model by its path"):
        run_model(backend, external_data_model.read_bytes(), x=X)


def test_external_data_may_be_behind_symbolic_links(backend, external_data_model, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for file in external_data_model.parent.iterdir():
        (snapshot / file.name).symlink_to(file)
    np.testing.assert_array_equal(run_model(backend, snapshot / "model.onnx", x=X)[0], 2 * X + 1)


def test_truncated_missing_or_outside_external_data_is_refused(backend, external_data_model, tmp_path):
    weights = external_data_model.with_name("weights.bin")
    data = weights.read_bytes()
    weights.write_bytes(data[:-1])
    with pytest.raises(InvalidArgumentError, match="does not hold its 24 bytes"):
        run_model(backend, external_data_model, x=X)
    weights.unlink()
    with pytest.raises(InvalidArgumentError, match="No such file"):
        run_model(backend, external_data_model, x=X)
    (tmp_path / "other.bin").write_bytes(data)
    weights.symlink_to(tmp_path / "other.bin")
    with pytest.raises(InvalidArgumentError, match="outside the model's directory"):
        run_model(backend, external_data_model, x=X)
