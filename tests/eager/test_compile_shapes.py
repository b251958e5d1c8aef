"""A compiled function that reads shapes shares one graph among them, with the results of a fresh compilation."""

import gc
import itertools
import weakref
from unittest import mock

import numpy as np
import pytest

from glbackend import GLUnary, InvalidArgumentError, Scalar
from glbackend import functional as F
from glbackend.eager import constants, executors
from glbackend.runtime.plan import Plan
from tests.eager.test_compile import count_dispatches
from tests.fuzz.eager_calls import NUMPY_FUNCTIONAL
from tests.fuzz.fresh_plans import call_with_fresh_plans
from tests.support.helpers import assert_matches, assert_same_bits, make_random_array

SHAPES = [(2, 5, 16), (3, 7, 16), (1, 9, 16), (2, 33, 16), (4, 6, 16), (2, 5, 16), (3, 20, 16)]
WEIGHTS = np.random.default_rng(0).standard_normal((4, 16, 16), np.float32) / 4
POSITIONS = np.random.default_rng(1).standard_normal((2048, 16), np.float32)


@pytest.fixture
def created_executors():
    """A weak reference to each executor that a compiled function creates."""
    references, create_executor = [], executors.Executor

    def record_executor(*arguments, **keywords):
        executor = create_executor(*arguments, **keywords)
        references.append(weakref.ref(executor))
        return executor

    with mock.patch.object(executors, "Executor", record_executor):
        yield references


def apply_attention(api, x, shape=None, is_causal=False):
    batch_size, length, width = shape or x.shape
    query, key, value = (api.transpose((x @ w).reshape(batch_size, length, 2, -1), (0, 2, 1, 3)) for w in WEIGHTS[:3])
    scores = query @ api.transpose(key, (0, 1, 3, 2)) / (width // 4)
    if is_causal:
        scores = scores + np.triu(np.full((length, length), -np.inf, np.float32), 1)
    heads = api.softmax(scores, -1) @ value
    return x + api.transpose(heads, (0, 2, 1, 3)).reshape(batch_size, length, width) @ WEIGHTS[3]


def prepend_token(api, x):
    return api.concatenate([api.broadcast_to(POSITIONS[:1], (x.shape[0], 1, 16)), x], 1)


def scale_query_by_broadcast(api, x):
    query = x * api.broadcast_to(np.float32(0.25), (x.shape[0], 1, 1))
    return api.softmax(query @ api.transpose(x, (0, 2, 1)), -1) @ x


FUNCTIONS = {
    "attention": apply_attention,
    "causal attention": lambda api, x: apply_attention(api, x, is_causal=True),
    "slice": lambda api, x: api.tanh(x)[:, x.shape[1] // 3 : x.shape[1] - 1] * 2,
    "index": lambda api, x: x[::-1, x.shape[1] // 2, None],
    "broadcast": lambda api, x: api.broadcast_to(x[:, :1], x.shape) + x,
    "broadcast constant": prepend_token,
    "broadcast scale": scale_query_by_broadcast,
    "position table": lambda api, x: x + POSITIONS[: x.shape[1]],
    "intermediate shape": lambda api, x: (y := api.concatenate([x, x], 1) @ WEIGHTS[0]).reshape(y.shape[1], -1),
    "temporary weights": lambda api, x: x.reshape(-1, x.shape[2]) @ (POSITIONS.T / 4),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_shapes_share_one_executor_and_match_a_fresh_compilation(backend, rng, created_executors, name):
    def function(x):
        return FUNCTIONS[name](F, x)

    compiled = backend.compile(function)
    arrays = [make_random_array(rng, shape) for shape in SHAPES]
    results = [compiled(x).numpy() for x in arrays]
    assert len(created_executors) == 1
    for x, y in zip(arrays, results, strict=True):
        assert_matches([y], [FUNCTIONS[name](NUMPY_FUNCTIONAL, x)])
        assert_same_bits(y, call_with_fresh_plans(backend, backend.compile(function), x).numpy())


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_reading_sizes_keeps_the_dispatch_count(backend, rng, precision, is_causal):
    x = backend.tensor(make_random_array(rng, SHAPES[0]))
    fixed = backend.compile(lambda t: apply_attention(F, t, SHAPES[0], is_causal), precision=precision)
    dynamic = backend.compile(lambda t: apply_attention(F, t, None, is_causal), precision=precision)
    assert count_dispatches(backend, dynamic, x) == count_dispatches(backend, fixed, x)
    assert_same_bits(dynamic(x).numpy(), fixed(x).numpy())


def test_function_sees_python_integers_and_may_branch_on_them(backend, created_executors):
    def halve_if_long(x):
        (length,) = (-x).shape
        return (x[: length // 2] if length > 4 else -x), length, type(length) is int

    compiled = backend.compile(halve_if_long)
    for length in range(9):
        x = np.arange(length, dtype=np.float32)
        y, returned_length, is_int = compiled(x)
        assert_same_bits(y.numpy(), halve_if_long(x)[0])
        assert (returned_length, is_int) == (length, True)
    assert len(created_executors) == 2


def test_reading_shapes_records_no_plan_and_builds_no_kernel(backend):
    shapes, call_counts = [], []

    def read_shape(x):
        with mock.patch.object(backend, "get_kernel") as get_kernel, mock.patch.object(Plan, "__init__") as create_plan:
            shapes.append(F.sum(apply_attention(F, x), axis=2).shape)
        call_counts.append((get_kernel.call_count, create_plan.call_count))
        return x

    compiled = backend.compile(read_shape)
    for shape in SHAPES[:4]:
        compiled(backend.empty(shape))
    assert shapes == [shape[:2] for shape in SHAPES[:4]]
    assert call_counts == [(0, 0)] * 4


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_traced_specs_equal_eager_ones(backend, storage):
    negate, specs = GLUnary(backend, "neg"), []

    def record_specs(x):
        features = F.max_pool(F.conv(x, WEIGHTS[:, :3, :9].reshape(4, 3, 3, 3), padding=1), 2)
        results = [features, F.pack(features, 8, 1), F.argmax(features, 1), *F.execute(negate, features)]
        specs.append([y.spec for y in results])
        return features

    compiled = backend.compile(record_specs)
    for shape in [(1, 3, 4, 6), (2, 3, 9, 5), (2, 3, 2, 2)]:
        x = backend.tensor(np.zeros(shape, np.float32), storage)
        compiled(x), record_specs(x)
        assert specs[-2] == specs[-1]


def test_ranks_dtypes_and_constant_indices_trace_once_for_each_type(backend):
    traces = []

    def function(x):
        y = x + x
        return y[..., 0, None, 1:].astype(y.dtype) * y.ndim

    compiled = backend.compile(lambda x: traces.append(1) or function(x))
    for dtype, rank, size in itertools.product([np.float32, np.int32], [2, 3], [1, 3, 4]):
        x = np.arange(size**rank, dtype=dtype).reshape((size,) * rank)
        assert_same_bits(compiled(x).numpy(), function(x))
    assert len(traces) == 4


def test_rank_after_squeeze_of_all_axes_depends_on_sizes(backend):
    compiled = backend.compile(lambda x: (x, F.squeeze(x).ndim))
    assert [compiled(backend.empty(shape))[1] for shape in [(2, 3), (1, 3), (1, 1)]] == [2, 1, 0]


@pytest.mark.parametrize("step", [None, 2, -1, -3, 10**30])
def test_constant_slices_match_numpy_for_every_size(backend, step):
    bounds = [None, -(10**30), -4, -1, 0, 2, 10**30]
    keys = [slice(start, stop, step) for start in bounds for stop in bounds]
    for key_group in (keys[:7] + keys[21:], keys[7:21]):  # only the second can read a size
        compiled = backend.compile(lambda x, key_group=key_group: [x[key] for key in key_group])
        for size in (5, 0, 1, 3, 4):
            x = np.arange(size, dtype=np.int32)
            assert [y.tolist() for y in backend.read(compiled(x))] == [x[key].tolist() for key in key_group]


@pytest.mark.parametrize("index", [3, -4])
def test_index_is_checked_for_each_size(backend, index):
    compiled = backend.compile(lambda x: x[index])
    assert compiled(np.arange(4)).numpy() == np.arange(4)[index]
    for size in (3, 3, 0):
        with pytest.raises(InvalidArgumentError, match=f"index {index} is out of range for an axis of size {size}"):
            compiled(np.arange(size))
    assert compiled(np.arange(6)).numpy() == np.arange(6)[index]


@pytest.mark.parametrize("sizes", [(2, 5, 3), (5, 2, 6)])
def test_function_can_catch_an_index_error(backend, sizes):
    @backend.compile
    def get_fourth_or_last(x):
        try:
            return x[3]
        except InvalidArgumentError:
            return x[-1]

    assert [get_fourth_or_last(np.arange(size)).numpy() for size in sizes] == [min(3, size - 1) for size in sizes]


def test_invalid_reshape_raises_for_a_later_shape(backend):
    compiled = backend.compile(lambda x: x.reshape(x.shape[0] // 2, 2))
    assert [compiled(np.arange(size)).shape for size in (4, 6, 8)] == [(2, 2), (3, 2), (4, 2)]
    with pytest.raises(InvalidArgumentError, match=r"cannot reshape \[7\]"):
        compiled(np.arange(7))


def test_invalid_shapes_create_no_executor(backend, created_executors):
    compiled = backend.compile(lambda x: x @ WEIGHTS[0])
    compiled(backend.empty((2, 16)))
    for width in (3, 4, 5):
        with pytest.raises(InvalidArgumentError):
            compiled(backend.empty((2, width)))
    assert len(created_executors) == 1


def test_scalar_argument_and_new_tensor_share_the_executor(backend, created_executors):
    compiled = backend.compile(lambda x, count: (x + backend.tensor(np.arange(x.size, dtype=np.float32))) * count)
    for size in (2, 3, 5):
        assert compiled(np.ones(size, np.float32), Scalar(size)).numpy().tolist() == [*range(size, size**2 + 1, size)]
    assert len(created_executors) == 1


def test_read_only_arrays_are_hashed_for_the_first_shape_only(backend):
    weights = POSITIONS.copy()
    weights.flags.writeable = False
    compiled = backend.compile(lambda x: x.reshape(x.size // 16, 16) @ weights.T @ weights)
    compiled(backend.empty(16))
    with mock.patch.object(constants, "hashlib") as hashlib:
        assert [compiled(backend.empty(16 * count)).shape for count in (2, 3)] == [(2, 16), (3, 16)]
    assert hashlib.mock_calls == []


def test_one_element_that_the_function_overwrites_in_a_large_buffer_is_read(backend):
    buffer = np.zeros(50_000, np.float32)

    @backend.compile
    def add_size(x):
        buffer[1] = x.size
        return F.sum(x) + buffer

    assert [add_size(backend.tensor(np.zeros(size, np.float32))).numpy()[1] for size in (3, 4, 5)] == [3, 4, 5]


@pytest.mark.parametrize("shape", [(4,), (2, 2), (20_000,), (200, 100)])
def test_buffer_that_the_function_refills_is_read_at_each_use(backend, shape):
    buffer = np.zeros(shape, np.float32)

    @backend.compile
    def add_size_and_one(x):
        buffer[:] = x.size
        y = F.sum(x) + buffer
        buffer[:] = 1
        return y + buffer

    for size in (2, 3, 1, 4):
        assert_same_bits(add_size_and_one(np.zeros(size, np.float32)).numpy(), np.full(shape, size + 1, np.float32))


def test_broadcast_constant_result_is_copied_for_each_call(backend):
    compiled = backend.compile(lambda x: F.broadcast_to(np.float32(1), x.shape))
    for size in (3, 4, 5, 3, 5):
        y = compiled(backend.empty(size))
        assert y.numpy().tolist() == [1] * size
        y.write(np.zeros(size, np.float32))


def test_executor_count_is_bounded_if_each_shape_needs_its_own(backend, created_executors):
    compiled = backend.compile(lambda x: F.sum(x) + np.float32([x.size]))
    assert [float(compiled(np.ones(size, np.float32))) for size in range(1, 50)] == [*range(2, 100, 2)]
    gc.collect()
    assert sum(reference() is not None for reference in created_executors) == 32
