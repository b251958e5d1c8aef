from typing import NamedTuple

import numpy as np
import pytest

from glbackend import InvalidArgumentError
from glbackend import functional as F
from tests.support.helpers import assert_matches, assert_same_bits, make_random_array


def count_dispatches(backend, function, *arguments):
    function(*arguments)
    with backend.profile() as timings:
        function(*arguments)
    return len(timings)


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_elementwise_chain_is_one_dispatch(backend, rng, storage):
    x = make_random_array(rng, (2, 5, 3))
    chain = backend.compile(lambda t: -F.tanh(F.sqrt(F.abs(t))) * 2)
    assert_matches([chain(backend.tensor(x, storage)).numpy()], [-np.tanh(np.sqrt(np.abs(x))) * 2])
    assert count_dispatches(backend, chain, backend.tensor(x, storage)) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a + b) - a,
        lambda a, b: a - a,
        lambda a, b: (b + 12582912.0) - 12582912.0,
        lambda a, b: a * 0,
        lambda a, b: (a != a) | ~(a < b),
        lambda a, b: b.astype(np.float16).astype(np.float32).astype(np.float64),
    ],
)
def test_fusion_keeps_rounding_and_nan(backend, function):
    a, b = np.float32([1e8, np.inf, np.nan, 1.5]), np.float32([1.1, 2.5, 3, 1e-9])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(backend.compile(function)(a, b).numpy(), function(a, b), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "function",
    [
        lambda module, x: module.square(module.sqrt(x)),
        lambda module, x: module.sqrt(x) * module.sqrt(x),
        lambda module, x: module.sqrt(module.square(x)),
        lambda module, x: module.log(module.exp(x)),
        lambda module, x: module.exp(module.log(x)),
        lambda module, x: module.log(module.sqrt(x)),
        lambda module, x: module.sqrt(module.exp(x)),
    ],
)
def test_function_and_its_inverse_do_not_cancel(backend, function, dtype):
    x = np.array([-4, 2.5, 100, 800, 1e30, -800], dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(backend.compile(lambda t: function(F, t))(x).numpy(), function(np, x), rtol=1e-5)


def test_dense_layer_is_one_dispatch(backend, rng):
    x, weights, bias = (make_random_array(rng, shape) for shape in [(4, 8), (8, 12), 12])
    layer = backend.compile(lambda t: F.relu(t @ weights + bias))
    assert_matches([layer(x).numpy()], [np.maximum(x @ weights + bias, 0)])
    assert count_dispatches(backend, layer, backend.tensor(x)) == 1


@pytest.mark.parametrize(("function", "trace_count"), [(lambda t: t * 2, 1), (lambda t: t * (-t).shape[0], 2)])
def test_function_is_traced_for_each_shape_only_if_it_reads_shapes(backend, function, trace_count):
    traces = []
    compiled = backend.compile(lambda t: traces.append(t) or function(t))
    for size in (3, 5, 3):
        x = np.ones(size, np.float32)
        assert_same_bits(compiled(x).numpy(), function(x))
    assert len(traces) == trace_count


def test_captured_tensors_are_inputs_and_arrays_are_constants(backend):
    array = np.ones(3, np.float32)
    tensor = backend.tensor(array)
    compiled = backend.compile(lambda t: t + -tensor + array)
    assert compiled(tensor).numpy()[0] == 1
    tensor.write(10 * array)
    array[:] = 100
    assert compiled(np.zeros(3, np.float32)).numpy()[0] == -9


def test_arguments_results_and_compiled_functions_may_be_nested(backend):
    class Pair(NamedTuple):
        low: object
        high: object

    scale = backend.compile(lambda t, factor: t * factor)

    @backend.compile
    def scale_difference(pair, *, factor=1):
        return {"same": pair.low, "difference": [scale(pair.high - pair.low, factor)], "factor": factor}

    pair = Pair(backend.tensor(np.float32([1])), np.float32([4]))
    for factor in (2, 3):
        result = scale_difference(pair, factor=factor)
        actual = result["same"].numpy()[0], result["difference"][0].numpy()[0], result["factor"]
        assert actual == (1, 3 * factor, factor)


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("negate", [F.neg, np.negative])
def test_constant_result_is_copied_for_each_call(backend, negate, size):
    compiled = backend.compile(lambda: negate(np.ones(size, np.float32)))
    compiled().write(np.zeros(size, np.float32))
    assert compiled().numpy().tolist() == [-1] * size


def test_traced_tensors_have_no_data(backend):
    x, leaked_tracers = backend.tensor(np.ones(3, np.float32)), []
    with pytest.raises(InvalidArgumentError, match="no data"):
        backend.compile(lambda t: t.numpy())(x)
    backend.compile(lambda t: leaked_tracers.append(t) or t)(x)
    with pytest.raises(InvalidArgumentError, match="no data"):
        leaked_tracers[0] + x
    with pytest.raises(InvalidArgumentError, match="used in another"):
        backend.compile(lambda t: t + leaked_tracers[0])(x)
    assert (x + x).numpy().tolist() == [2, 2, 2]
