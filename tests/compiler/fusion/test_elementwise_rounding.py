"""A fused chain gives the values of its nodes run one by one. NumPy, which rounds after each call, is the reference."""

import numpy as np
import pytest
from onnx import TensorProto

from glbackend import InferenceSession
from glbackend import functional as F
from glbackend.executions.elementwise import expression as expression
from glbackend.executions.elementwise import host
from glbackend.executions.elementwise.codegen import generate_function
from tests.support.helpers import count_dispatches, make_model, make_node
from tests.support.nodes import run_nodes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check_compiled(backend, function, *arrays):
    actual = backend.compile(function)(*map(backend.tensor, arrays)).numpy()
    np.testing.assert_array_equal(actual, function(*arrays), strict=True)


@pytest.mark.parametrize(
    "dtypes",
    ["i4 f4 i4", "u4 f4 u4", "i8 f4 i8", "i8 f8 i8", "i4 f4 f8", "i4 f4 i8", "f8 f4 f8", "f8 f4 i4", "f4 i4 f4"],
)
def test_casts_keep_their_rounding(backend, dtypes):
    source, middle, target = dtypes.split()
    large = 2**53 + 1 if source == "i8" else 2**30 + 65
    check_compiled(
        backend,
        lambda x: x.astype(middle).astype(target),
        np.array([2**24 + 1, 2**24 + 3, large, 7], "i8").astype(source),
    )


def test_comparison_sees_the_rounding_of_casts(backend):
    a, b = np.int32([2**24, 2**25, 1]), np.int32([2**24 + 1, 2**25 + 1, 2])
    check_compiled(backend, lambda a, b: a.astype("f4") < b.astype("f4"), a, b)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a * a / a,
        lambda a, b: a * a - a * a,
        lambda a, b: (a + b) - a,
        lambda a, b: (a * b).astype("f4"),
        lambda a, b: a * b + b > a,
    ],
)
def test_float16_is_rounded_after_each_node(backend, rng, function):
    a, b = (rng.standard_normal((2, 500)) * 10 ** rng.uniform(-4, 4, (2, 500))).astype("f2")
    check_compiled(backend, function, a, b)


def test_host_evaluation_rounds_float16_node_outputs():
    (x,) = expression.make_inputs(1)
    assert host.evaluate_expression(expression.mark_node_output(x * x) / x, [np.float16([300])]) == np.inf


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c, d: (a + b) + (-a),
        lambda a, b, c, d: a + b + c + d,
        lambda a, b, c, d: a - (b - (c - d)),
        lambda a, b, c, d: -(a + b) + a,
        lambda a, b, c, d: (a + b * 2) - b * 2,
        lambda a, b, c, d: a * b + a * c,
        lambda a, b, c, d: a + (-a),
        lambda a, b, c, d: a * b * c * d,
    ],
)
def test_arithmetic_keeps_its_order(backend, rng, function, dtype):
    arrays = (rng.standard_normal((4, 500)) * 10 ** rng.uniform(-4, 4, (4, 500))).astype(dtype)
    arrays[:, :2] = [[1e20, np.inf], [1, 1], [-1e20, 1], [1, 1]]
    check_compiled(backend, function, *arrays)


PRODUCTS = [("MatMul", (4, 1), (1, 1)), ("Gemm", (4, 1), (1, 1)), ("Conv", (1, 1, 2, 2), (1, 1, 1, 1))]


@pytest.mark.parametrize(("op", "shape", "weight_shape"), PRODUCTS)
def test_epilogue_sees_a_float16_product_overflow(any_backend, op, shape, weight_shape):
    nodes = [make_node(op, "x w", "p"), make_node("Cast", "p", to=TensorProto.FLOAT)]
    x, w = np.float16([300, -300, 1.001, 0.3]).reshape(shape), np.full(weight_shape, 301, "f2")
    (y,) = run_nodes(any_backend, nodes, {"x": x}, {"w": w})
    np.testing.assert_array_equal(y, (x * w).astype("f4"), strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("op", "shape", "weight_shape"), PRODUCTS)
def test_epilogue_keeps_the_order_of_additions(any_backend, op, shape, weight_shape, dtype):
    nodes = [
        make_node(op, "x w", "p"),
        make_node("Add", "p z", "s"),
        make_node("Neg", "z", "n"),
        make_node("Add", "s n"),
    ]
    x, z = np.array([1, 0.1, 3, 0.7], dtype).reshape(shape), np.array([1e20, 1, 1e8, 0], dtype).reshape(shape)
    (y,) = run_nodes(any_backend, nodes, {"x": x, "z": z}, {"w": np.ones(weight_shape, dtype)})
    np.testing.assert_array_equal(y, (x + z) + (-z), strict=True)


def test_float16_chain_is_still_one_dispatch(backend):
    feeds = {"x": backend.tensor(np.float16([300, 2]))}
    model = make_model([make_node("Mul", "x x", "square"), make_node("IsInf", "square")], feeds)
    session = InferenceSession(model, backend=backend)
    assert session.run(None, feeds)[0].tolist() == [True, False]
    assert count_dispatches(session, feeds) == 1


def test_compiled_float16_chain_equals_eager_calls(backend, rng):
    def compute_chain(x):
        return F.tanh(F.exp(x * 0.1) / 3 - 0.3) * x

    x = backend.tensor((50 * rng.standard_normal(1000)).astype("f2"))
    np.testing.assert_array_equal(backend.compile(compute_chain)(x).numpy(), compute_chain(x).numpy())


@pytest.mark.parametrize("activation", ["abs", "gelu"])
def test_float32_bias_activation_and_residual_need_no_barrier(backend, activation):
    product, bias, residual = map(expression.mark_node_output, expression.make_inputs(3))
    activated = expression.make_call(activation, expression.mark_node_output(product + bias))
    code = generate_function(expression.mark_node_output(activated) + residual, [np.dtype("f4")] * 3, backend.device)
    assert not code.params
    assert "precise" not in code.text
