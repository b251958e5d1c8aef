"""ONNX's elementwise operators."""

import numpy as np
import pytest

from glbackend import GLBackendError
from tests.support.helpers import (
    assert_same_bits,
    check_against_onnxruntime,
    count_dispatches,
    make_node,
    make_random_array,
)
from tests.support.single_operator import run_operator

SPECIAL_VALUES = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5, 37, -37, 1e30, -1e30, np.inf, -np.inf, np.nan]


def make_all_pairs(values, dtype):
    return [grid.ravel() for grid in np.meshgrid(np.array(values, dtype), np.array(values, dtype))]


def make_integer_pairs(rng, dtype):
    info = np.iinfo(dtype)
    values = [v for v in (info.min, -7, -3, -1, 0, 1, 2, 3, 7, 8, 31, 32, 63, 64, info.max) if v >= info.min]
    return make_all_pairs([*values, *make_random_array(rng, 10, dtype).tolist()], dtype)


def assert_same_floats(actual, expected):
    """Compare the signs of zeros too, but not those of NaNs."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("shapes", [((2, 3, 4, 5), (3, 1, 1)), ((7, 1), (1, 9)), ((), (5,)), ((0, 3), (1, 3))])
def test_inputs_broadcast_as_in_numpy(any_backend, rng, shapes):
    a, b = (make_random_array(rng, shape) for shape in shapes)
    assert_same_bits(run_operator(any_backend, "Sub", a, b), a - b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [("Div", {}, np.divide), ("Mod", {}, np.remainder), ("Mod", {"fmod": 1}, np.fmod)],
)
def test_float_division_is_exact(backend, rng, op, attributes, function, dtype):
    random_pairs = (rng.standard_normal((2, 5000)) * np.exp2(rng.integers(-40, 40, (2, 5000)))).astype(dtype)
    extremes = np.array([[3e38, -3.4e38, 1e-37, 3e-36, 1e38], [3e38, 1.7e38, 3e-37, 7e-9, 3]], dtype)
    a, b = np.concatenate([random_pairs, extremes, make_all_pairs(SPECIAL_VALUES, dtype)], axis=1)
    with np.errstate(all="ignore"):
        assert_same_floats(run_operator(backend, op, a, b, **attributes), function(a, b))


def test_division_is_exact_for_integer_and_half_integer_quotients(backend):
    quotient, divisor = make_all_pairs(np.arange(1, 400) / 2, np.float32)
    assert_same_bits(run_operator(backend, "Div", quotient * divisor, divisor), quotient)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_division_matches_numpy(backend, rng, dtype):
    a, b = make_integer_pairs(rng, dtype)
    with np.errstate(all="ignore"):
        assert_same_bits(run_operator(backend, "Div", a, b), (a - np.fmod(a, b)) // b)
        assert_same_bits(run_operator(backend, "Mod", a, b), np.remainder(a, b))
        assert_same_bits(run_operator(backend, "Mod", a, b, fmod=1), np.fmod(a, b))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64, np.uint64])
def test_bit_shift_matches_numpy(backend, rng, dtype):
    x, count = make_integer_pairs(rng, dtype)
    assert_same_bits(run_operator(backend, "BitShift", x, count, direction="LEFT"), x << count)
    assert_same_bits(run_operator(backend, "BitShift", x, count, direction="RIGHT"), x >> count)


@pytest.mark.parametrize(("prefix", "dtype"), [("", bool), ("Bitwise", np.uint8), ("Bitwise", np.int64)])
def test_logical_operators_match_onnxruntime(backend, rng, prefix, dtype):
    node_arguments = [("And", "a b", "p"), ("Not", "p", "q"), ("Or", "a c", "r"), ("Xor", "q r", "y")]
    feeds = dict(zip("abc", make_random_array(rng, (3, 37), dtype), strict=True))
    check_against_onnxruntime(backend, [make_node(prefix + op, *names) for op, *names in node_arguments], feeds)


@pytest.mark.parametrize(
    ("op", "function"),
    {
        "Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal, "Greater": np.greater,
        "GreaterOrEqual": np.greater_equal, "Max": np.maximum, "Min": np.minimum,
    }.items(),
)  # fmt: skip
def test_comparisons_handle_nan_as_in_numpy(backend, op, function):
    a, b = make_all_pairs(SPECIAL_VALUES, np.float32)
    np.testing.assert_array_equal(run_operator(backend, op, a, b), function(a, b), strict=True)


def test_float64_keeps_its_precision(backend, rng):
    a, b = make_random_array(rng, (2, 50), np.float64)
    assert_same_bits(run_operator(backend, "Max", a, b), np.maximum(a, b))
    assert_same_bits(run_operator(backend, "Relu", a), np.maximum(a, 0))
    assert_same_bits(run_operator(backend, "Clip", a, constants=[np.float64(-0.7), np.float64(1)]), np.clip(a, -0.7, 1))
    assert_same_bits(run_operator(backend, "PRelu", a, b), np.where(a < 0, a * b, a))


def test_is_nan_and_is_inf_classify_special_values(backend):
    x = np.array(SPECIAL_VALUES, np.float32)
    assert_same_bits(run_operator(backend, "IsNaN", x), np.isnan(x))
    assert_same_bits(run_operator(backend, "IsInf", x), np.isinf(x))
    assert_same_bits(run_operator(backend, "IsInf", x, detect_negative=0), np.isposinf(x))
    assert_same_bits(run_operator(backend, "IsInf", x, detect_positive=0), np.isneginf(x))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_pow_is_accurate_over_the_full_range(backend, rng, dtype, tolerance):
    """Bases of any size to results of any size, and bases near 1 to results within e^±20."""
    bases = np.exp2(np.concatenate([rng.uniform(-100, 100, 3000), rng.uniform(-1, 1, 3000) ** 5]))
    random_pairs = np.array(
        [bases, rng.uniform(-1, 1, 6000) * np.repeat([80, 20], 3000) / (np.log(bases) + 1e-9)], dtype
    )
    base, exponent = np.concatenate([random_pairs, make_all_pairs(SPECIAL_VALUES, dtype)], axis=1)
    with np.errstate(all="ignore"):
        expected = np.power(base.astype(np.float64), exponent).astype(dtype)
    actual = run_operator(backend, "Pow", base, exponent)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=np.finfo(dtype).tiny)


def test_small_integer_powers_are_exact(backend):
    base, exponent = make_all_pairs(range(-7, 8), np.float32)
    assert_same_bits(run_operator(backend, "Pow", base, abs(exponent)), base ** abs(exponent))
    for power in (2, 3):
        assert_same_bits(run_operator(backend, "Pow", base, constants=[np.float32(power)]), base**power)


@pytest.mark.parametrize("types", [(np.int64, np.int64), (np.int32, np.float32), (np.float32, np.uint64)])
def test_pow_takes_the_dtype_of_its_base(backend, types):
    base, exponent = np.array([-3, 0, 2, 5, 7], types[0]), np.array([3, 0, 30, 3, 2], types[1])
    assert_same_bits(run_operator(backend, "Pow", base, exponent), np.array([-27, 1, 2**30, 125, 49], types[0]))


def test_clip_accepts_bounds_as_attributes_or_inputs(backend, rng):
    x = {"x": make_random_array(rng, 30)}
    check_against_onnxruntime(backend, [make_node("Clip", "x", min=-0.5, max=0.25)], x, opset=9)
    check_against_onnxruntime(backend, [make_node("Clip", "x _ high")], x, {"high": np.float32(0.1)})
    check_against_onnxruntime(
        backend, [make_node("Clip", "x low high")], x, {"low": np.float32(1), "high": np.float32(0)}
    )
    check_against_onnxruntime(backend, [make_node("Clip", "x")], x)


def test_elementwise_chain_is_one_dispatch(backend, rng):
    node_arguments = [("Div", "x root", "a"), ("Erf", "a", "b"), ("Add", "b one", "c"), ("Mul", "x c", "y")]
    feeds, constants = {"x": make_random_array(rng, 99)}, {"root": np.float32(2**0.5), "one": np.float32(1)}
    session = check_against_onnxruntime(
        backend, [make_node(*arguments) for arguments in node_arguments], feeds, constants
    )
    assert count_dispatches(session, feeds) == 1


@pytest.mark.parametrize("op", ["Div", "Mod", "Pow"])
def test_constant_folding_matches_the_shader(backend, op):
    a, b = make_all_pairs([-7, -2, -1, 0, 1, 2, 5], np.int64)
    assert_same_bits(run_operator(backend, op, constants=[a, b]), run_operator(backend, op, a, b))


def test_invalid_attributes_are_named_in_the_error(backend):
    x = np.ones(2, np.uint8)
    with pytest.raises(GLBackendError, match="'UP'"):
        run_operator(backend, "BitShift", x, x, direction="UP")
    with pytest.raises(GLBackendError, match="'fast'"):
        run_operator(backend, "Gelu", x.astype(np.float32), approximate="fast")
