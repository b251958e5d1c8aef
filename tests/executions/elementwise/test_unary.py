import dataclasses

import numpy as np
import pytest

from glbackend import GLBackend, GLUnary, InvalidArgumentError
from glbackend.executions.elementwise.functions import UNARY_FUNCTIONS
from tests.support.helpers import assert_same_bits, make_random_array, pack_reference
from tests.support.unary_reference import (
    EXACT_FUNCTIONS,
    REFERENCES,
    compute_reference,
    compute_relative_errors,
    make_test_inputs,
)

TEST_INPUTS = {np.float32: make_test_inputs(np.float32), np.float64: make_test_inputs(np.float64, per_exponent=8)}
TOLERANCES = {np.float32: 1e-5, np.float64: 1e-12}


def run_unary(op, x, y=None):
    unary = GLUnary(x.backend, op)
    outputs = unary.outputs_for([x]) if y is None else [y]
    unary.onResize([x], outputs)
    unary.onExecute([x], outputs)
    return outputs[0]


def test_every_function_has_a_reference():
    assert set(UNARY_FUNCTIONS) == set(REFERENCES)


@pytest.mark.parametrize("dtype", TEST_INPUTS)
@pytest.mark.parametrize("op", REFERENCES)
def test_unary_is_accurate_over_all_exponents(backend, op, dtype):
    x = TEST_INPUTS[dtype]
    y = run_unary(op, backend.tensor(x)).numpy()
    error = compute_relative_errors(op, x, y)
    worst_index = error.argmax()
    assert error[worst_index] <= (0 if op in EXACT_FUNCTIONS else TOLERANCES[dtype]), (
        f"{op}({x[worst_index]!r}) gave {y[worst_index]!r}"
    )


@pytest.mark.parametrize("op", REFERENCES)
def test_every_float16_result_is_within_one_ulp(backend, op):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    y = run_unary(op, backend.tensor(x)).numpy()
    with np.errstate(all="ignore"):
        expected = compute_reference(op, x).astype(np.float16)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~finite], expected[~finite])
    ordinals = [np.where(np.signbit(v), -1, 1) * np.abs(v).view(np.int16).astype(int) for v in (y, expected)]
    assert np.abs(ordinals[0] - ordinals[1])[finite].max() <= (0 if op in EXACT_FUNCTIONS else 1)


@pytest.mark.parametrize("op", ["neg", "abs", "ceil", "round", "sqrt", "expm1", "log1p", "sin", "tanh", "erf", "rsqrt"])
def test_zeros_keep_their_signs(backend, op):
    x = np.array([0.0, -0.0], np.float32)
    assert_same_bits(run_unary(op, backend.tensor(x)).numpy(), compute_reference(op, x).astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("source", "target"), [("image", "image"), ("image", "buffer"), ("buffer", "image")])
def test_any_mix_of_storage_leaves_padding_lanes_zero(backend, rng, source, target, dtype):
    x = make_random_array(rng, (2, 5, 3, 7), dtype)
    y = run_unary("cosh", backend.tensor(x, source), backend.empty(x.shape, dtype, target))
    np.testing.assert_allclose(y.numpy(), compute_reference("cosh", x), rtol=1e-5 if dtype == np.float32 else 1e-3)
    assert_same_bits(y.numpy(packed=True), pack_reference(y.numpy(), y.packing, 1))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (2,) * 8, (9001,)])
def test_unary_supports_any_shape(small_backend, rng, shape):
    x = make_random_array(rng, shape)
    assert_same_bits(run_unary("neg", small_backend.tensor(x)).numpy(), np.asarray(-x))


@pytest.mark.parametrize(
    ("op", "dtype"), [("sin", np.float32), ("cosh", np.float16), ("exp", np.float64), ("abs", np.int64)]
)
def test_unary_is_correct_for_tensors_that_fill_the_device(backend, rng, op, dtype):
    x = make_random_array(rng, 150_001, dtype)
    with GLBackend(dataclasses.replace(backend.device, software=False, compute_unit_count=1)) as single_unit_backend:
        y = run_unary(op, single_unit_backend.tensor(x)).numpy()
    if dtype == np.int64:
        assert_same_bits(y, np.abs(x))
    else:
        np.testing.assert_allclose(y, compute_reference(op, x), rtol=TOLERANCES.get(dtype, 1e-3))


@pytest.mark.parametrize("op", ["abs", "sign", "square"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_unary_is_exact_for_integers(backend, rng, op, dtype):
    x = np.append(make_random_array(rng, 50, dtype), np.array([0, np.iinfo(dtype).min], dtype))
    assert_same_bits(run_unary(op, backend.tensor(x)).numpy(), getattr(np, op)(x))


def test_unary_rejects_invalid_arguments(backend):
    with pytest.raises(InvalidArgumentError, match=r"op must be a unary function .* got 'add'"):
        GLUnary(backend, "add")
    with pytest.raises(InvalidArgumentError, match="exp does not take int32"):
        run_unary("exp", backend.tensor(np.zeros(3, np.int32)))


def test_shader_contains_only_the_functions_that_it_calls(backend):
    run_unary("erf", backend.tensor(np.zeros(3, np.float32)))
    sources = [source for source in backend.programs.get_sources() if "op_erf" in source]
    assert any("op_sin" not in source and "op_add" not in source for source in sources)
