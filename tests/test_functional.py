import functools
import inspect
import itertools
import operator
import re

import numpy as np
import pytest

from glbackend import GLBackendError, GLPermute, InvalidArgumentError
from glbackend import functional as F
from tests.support.helpers import (
    assert_matches,
    assert_same_bits,
    make_model,
    make_node,
    make_random_array,
    pack_reference,
    run_onnxruntime,
)
from tests.support.unary_reference import REFERENCES, compute_reference


@pytest.fixture(params=["eager", "compiled"])
def call(request, backend):
    """Upload arrays and call a function on them, eagerly or compiled."""

    def call_function(function, *arrays, storage="buffer"):
        tensors = [backend.tensor(x, storage) for x in arrays]
        return (backend.compile(function) if request.param == "compiled" else function)(*tensors)

    return call_function


@pytest.mark.parametrize("name", REFERENCES)
def test_unary_function_matches_reference(backend, name):
    x = np.array([-0.75, 0.3, 1.5, 2.5], np.float32)
    np.testing.assert_allclose(getattr(F, name)(backend.tensor(x)).numpy(), compute_reference(name, x), rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_float_operators_accept_tensors_arrays_and_numbers(backend, name):
    function = getattr(operator, name)
    a, b = np.array([[1, 2.5, 0.5, 7]], np.float32), np.array([[2.5], [-2], [0.1]], np.float32)
    x, y = backend.tensor(a), backend.tensor(b)
    results = [function(x, y), function(a, y), function(x, 2.5), function(2.5, x)]
    assert_matches(backend.read(results), [function(a, b), function(a, b), function(a, 2.5), function(2.5, a)], 1e-6)


def test_integer_operators_match_numpy(call, rng):
    def apply_operators(a, b):
        return (~a & b | (a ^ 5) << 2) // 7 - abs(-b >> 1) % 3

    a, b = make_random_array(rng, (2, 30), np.int16)
    assert_same_bits(call(apply_operators, a, b).numpy(), apply_operators(a, b))


def test_python_numbers_take_the_tensor_dtype(backend):
    float16_ones, pixels = backend.tensor(np.ones(3, np.float16)), backend.tensor(np.array([0, 51, 255], np.uint8))
    assert [(float16_ones * 0.1).dtype, (float16_ones * np.float32(2)).dtype, (pixels + 1).dtype] == ["f2", "f4", "u1"]
    assert_same_bits((pixels / 255).numpy(), np.array([0, 0.2, 1], np.float32))
    assert (float16_ones * 0.1 == 0.1).numpy().all()
    assert (pixels < 256).numpy().all()
    assert np.signbit([(float16_ones * zero).numpy()[0] for zero in (0.0, -0.0)]).tolist() == [False, True]
    with pytest.raises(InvalidArgumentError, match="256 is out of range for uint8"):
        pixels + 256


NUMPY_COMPATIBLE_CALLS = {
    "where": lambda module, x: module.where(module.logical_or(x > 1, module.logical_not(module.isfinite(x))), x, 0.5),
    "clip": lambda module, x: module.clip(module.clip(x, -1, 1), None, 0.5),
    "astype": lambda module, x: (x * 9).astype(np.int32),
    "sum": lambda module, x: module.sum(x, axis=(0, -1), keepdims=True),
    "mean": lambda module, x: module.mean(x),
    "max_min": lambda module, x: module.max(x, 1) - module.min(x, 1),
    "prod": lambda module, x: module.prod(x, axis=0),
    "argmax": lambda module, x: module.argmax(x, 1) + module.argmin(x),
    "transpose": lambda module, x: module.transpose(x, (1, 0, 2)).T,
    "reshape": lambda module, x: module.squeeze(module.expand_dims(x.reshape(-1, x.shape[1]), (0, 2)), 0),
    "broadcast": lambda module, x: module.broadcast_to(x, (2, 3, 5, 4)),
    "concatenate": lambda module, x: module.stack([module.concatenate([x, -x], axis=1)] * 2, -1),
    "take": lambda module, x: module.take(x, [[4, -1], [0, 2]], axis=1),
    "matmul": lambda module, x: x @ np.eye(4, 6, 1, np.float32),
    "slices": lambda module, x: x[1:, None, ::-2, -1],
}


@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("name", NUMPY_COMPATIBLE_CALLS)
def test_function_matches_numpy_and_preserves_storage(call, rng, name, storage):
    x = make_random_array(rng, (3, 5, 4))
    y = call(lambda t: NUMPY_COMPATIBLE_CALLS[name](F, t), x, storage=storage)
    assert_matches([y.numpy()], [np.asarray(NUMPY_COMPATIBLE_CALLS[name](np, x))])
    assert y.storage == storage


@pytest.mark.parametrize("key", [2, (..., 0), (slice(9, None),), (), (slice(-9, None, -1), ..., None), (0, -4)])
def test_indexing_matches_numpy(backend, rng, key):
    x = make_random_array(rng, (3, 4))
    assert_same_bits(backend.tensor(x)[key].numpy(), np.asarray(x[key]))


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_small_network_matches_onnxruntime(call, rng, storage):
    shapes = [(2, 3, 8, 8), (8, 3, 3, 3), (8,), (8, 2, 2, 2), (32,), (32,)]
    x, *weights = [make_random_array(rng, shape) for shape in shapes]

    def run_network(x):
        features = F.max_pool(F.leaky_relu(F.conv(x, *weights[:2], padding=1), 0.1), 2)
        flat = F.avg_pool(F.elu(F.conv_transpose(features, weights[2], stride=2)), 2).reshape(2, -1)
        return features, F.softmax(F.layer_norm(flat, *weights[3:])), F.log_softmax(flat, 0)

    window_attributes = {"kernel_shape": (2, 2), "strides": (2, 2)}
    nodes = [
        make_node("Conv", "x w0 w1", "a", pads=(1, 1, 1, 1)),
        make_node("LeakyRelu", "a", "b", alpha=0.1),
        make_node("MaxPool", "b", "features", **window_attributes),
        make_node("ConvTranspose", "features w2", "c", **window_attributes),
        make_node("Elu", "c", "d"),
        make_node("AveragePool", "d", "e", **window_attributes),
        make_node("Flatten", "e", "flat"),
        make_node("LayerNormalization", "flat w3 w4", "f"),
        make_node("Softmax", "f", "y"),
        make_node("LogSoftmax", "flat", "z", axis=0),
    ]
    model = make_model(nodes, {"x": x}, {f"w{i}": w for i, w in enumerate(weights)}, ["features", "y", "z"])
    results = call(run_network, x, storage=storage)
    assert_matches([y.numpy() for y in results], run_onnxruntime(model, {"x": x}))
    assert all(y.spec == y.spec.with_storage(storage) for y in results)


def test_results_have_the_requested_packing_and_storage(call, rng):
    x = make_random_array(rng, (2, 6, 4, 4))

    def convert_layouts(t):
        unpackable = F.pack(F.max_pool(t, 1), 4, axis=1, use_padding=False)
        return -F.pack(t, 8, axis=1), unpackable, F.to_storage(t, "image")

    packed, unpackable, image = call(convert_layouts, x)
    assert_same_bits(packed.numpy(packed=True), pack_reference(-x, 8, 1))
    assert_same_bits(unpackable.numpy(packed=True), x)
    assert (image.storage, image.packing) == ("image", 4)


def test_sampling_gradients_match_directional_derivatives(call, rng):
    texture, dy = make_random_array(rng, (1, 4, 4, 3)), make_random_array(rng, (1, 2, 2, 3))
    coords = rng.uniform(0.4, 0.6, (1, 2, 2, 2)).astype(np.float32)

    def compute_sums(t, c, d):
        finite_difference = F.sum(d * (F.sample(t, c + np.float32([0.02, 0])) - F.sample(t, c))) / 0.02
        texture_derivative = F.sum(t * F.sample_grad(d, c, t.shape))
        return (
            F.sum(d * F.sample(t, c)),
            texture_derivative,
            finite_difference,
            F.sum(F.sample_coords_grad(d, t, c)[..., 0]),
        )

    loss, texture_derivative, finite_difference, coords_derivative = (
        y.numpy() for y in call(compute_sums, texture, coords, dy)
    )
    np.testing.assert_allclose([texture_derivative, coords_derivative], [loss, finite_difference], rtol=1e-4)


def test_execute_runs_an_execution(backend, call, rng):
    x, permute = make_random_array(rng, (3, 4)), GLPermute(backend, (1, 0))
    assert_same_bits(call(lambda t: F.execute(permute, -t)[0], x).numpy(), -x.T)


def test_tensor_converts_to_array_and_float(backend):
    assert_same_bits(np.asarray(backend.tensor(np.arange(3), "image"), np.float32), np.float32([0, 1, 2]))
    assert float(F.sum(backend.tensor(np.arange(4)))) == 6


def test_all_lists_the_public_functions_and_each_documents_its_parameters():
    functions = {name: value for name, value in vars(F).items() if inspect.isfunction(value) and name[0] != "_"}
    assert set(F.__all__) == {name for name, function in functions.items() if function.__module__ == F.__name__}
    for name in F.__all__:
        arguments_section, _ = inspect.getdoc(functions[name]).split("Returns:")
        documented = re.findall(r"^    \*?(\w+): ", arguments_section, re.MULTILINE)
        assert documented == list(inspect.signature(functions[name]).parameters), name


def test_results_are_never_overwritten(backend):
    for function in (F.neg, backend.compile(F.neg)):
        results = [function(backend.tensor(np.full(5, n, np.float32))) for n in range(4)]
        assert [y.numpy()[0] for y in results] == [0, -1, -2, -3]


def test_repeated_calls_reuse_the_plan(backend):
    class CountingPermute(GLPermute):
        resize_count = 0

        def onResize(self, inputs, outputs):
            self.resize_count += 1
            super().onResize(inputs, outputs)

    permute = CountingPermute(backend, (1, 0))
    for _ in range(3):
        F.execute(permute, backend.tensor(np.ones((3, 4), np.float32)))
    assert permute.resize_count == 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.sum(x, axis=2), "axis 2"),
        (lambda x: F.permute(x, (0, 0)), r"\(0, 0\)"),
        (lambda x: x + x.T, r"\(2, 3\) and \(3, 2\)"),
        (lambda x: x.reshape(4), r"\[2, 3\] to \[4\]"),
        (lambda x: x.reshape(1.5, 6), "shape cannot be 1.5"),
        (lambda x: float(x), "needs a tensor with one element"),
        (lambda x: x & x, "float32"),
        (lambda x: x.astype(complex), "complex128"),
        (lambda x: x + "one", "U3"),
        (lambda x: x if x > 0 else -x, "truth value"),
        (lambda x: x[2], "index 2"),
        (lambda x: x[0, 0, 0], "rank 2"),
        (lambda x: x[x], "take"),
        (lambda x: F.pack(x, 3), "3"),
        (lambda x: F.broadcast_to(x, (1, 3)), r"\[1, 3\]"),
        (lambda x: F.to_storage(x, "disk"), "disk"),
        (lambda x: F.sum(x, axis={0}), "axis"),
    ],
)
def test_error_message_names_the_invalid_argument(call, function, message):
    with pytest.raises(GLBackendError, match=message):
        call(function, np.ones((2, 3), np.float32))


def test_operands_must_include_tensors_of_one_backend(backend, other_backend):
    x = np.ones(3, np.float32)
    with pytest.raises(InvalidArgumentError, match="not ndarray"):
        F.exp(x)
    with pytest.raises(InvalidArgumentError, match="another backend"):
        backend.tensor(x) + other_backend.tensor(x)


@pytest.mark.parametrize(
    ("function", "same_pads"),
    [
        (
            lambda x, padding: F.conv(x, np.ones((2, 2, 4, 3), np.float32), dilation=(1, 2), padding=padding),
            (1, 2, 2, 2),
        ),
        (lambda x, padding: F.conv(x, np.ones((2, 2, 3, 3), np.float32), stride=2, padding=padding), (0, 1, 1, 1)),
        (lambda x, padding: F.max_pool(x, 2, padding=padding), (0, 0, 0, 1)),
        (lambda x, padding: F.avg_pool(x, 3, 1, padding=padding), (1, 1, 1, 1)),
    ],
)
def test_named_padding_matches_explicit_pads(call, rng, function, same_pads):
    x = make_random_array(rng, (1, 2, 6, 7))
    results = call(lambda t: [function(t, padding) for padding in ("same", "valid", same_pads, 0)], x)
    arrays = [y.numpy() for y in results]
    assert_matches(arrays[:2], arrays[2:])
    with pytest.raises(InvalidArgumentError, match="padding must be 'same', 'valid' or integers, not 'full'"):
        call(lambda t: function(t, "full"), x)


@pytest.mark.parametrize("compiled", [False, True])
def test_invalid_arguments_raise_only_glbackend_errors(backend, compiled):
    x = backend.tensor(np.ones((1, 1, 2, 2), np.float32))
    defaults = {
        "axis": 0, "shape": (1, 1, 2, 2), "dtype": "float32", "tensors": [x], "indices": [0], "width": 4, "kernel": 1,
        "storage": "image", "texture_shape": x.shape, "execution": GLPermute(backend, (0, 1, 2, 3)),
    }  # fmt: skip
    invalid_values = ["text", object(), [[1], [1, 2]], {}, 2**70, 1j, np.array(["a", "b"])]
    functions = [F.exp, F.add, F.where, F.clip, *(f for f in vars(F).values() if hasattr(f, "__wrapped__"))]
    error_count = 0
    for function in dict.fromkeys(functions):
        parameters = [p for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_POSITIONAL]
        valid = {p.name: defaults.get(p.name, x) for p in parameters if p.default is p.empty}
        for parameter, value in itertools.product(parameters, invalid_values):
            bound = functools.partial(function, **{**valid, parameter.name: value})
            try:
                (backend.compile(bound) if compiled else bound)()
            except GLBackendError:
                error_count += 1
    assert error_count > 700
