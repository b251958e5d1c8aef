"""The unary functions in float64, and the accuracy that is promised for them."""

import math

import numpy as np

_erf, _erfc = (np.vectorize(function, otypes=[np.float64]) for function in (math.erf, math.erfc))


def _compute_sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _make_gated_function(gate):
    return lambda x: np.where(x == -np.inf, 0, x * gate(x))


_NUMPY_FUNCTION_NAMES = (
    "abs sign square sqrt reciprocal exp expm1 log log1p ceil floor round sin cos tan sinh cosh tanh"
)
REFERENCES = {
    **{name: getattr(np, name) for name in _NUMPY_FUNCTION_NAMES.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "neg": np.negative,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _erf,
    "sigmoid": _compute_sigmoid,
    "softplus": lambda x: np.logaddexp(x, 0),
    "silu": _make_gated_function(_compute_sigmoid),
    "hardswish": _make_gated_function(lambda x: np.clip(x + 3, 0, 6) / 6),
    "gelu": _make_gated_function(lambda x: _erfc(-x / math.sqrt(2)) / 2),
    "gelu_tanh": _make_gated_function(lambda x: _compute_sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "mish": _make_gated_function(lambda x: np.tanh(np.logaddexp(x, 0))),
}
EXACT_FUNCTIONS = {"abs", "neg", "sign", "ceil", "floor", "round"}


def compute_reference(name, x):
    with np.errstate(all="ignore"):
        return REFERENCES[name](x.astype(np.float64))


def make_test_inputs(dtype, per_exponent=256):
    """Return normal numbers of every exponent and sign, values near branch thresholds, and special values."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    exponents = np.repeat(np.arange(info.minexp, info.maxexp), per_exponent)
    random_values = np.ldexp(rng.uniform(1, 1.9999, exponents.size), exponents)
    edges = np.array([0.125, 0.25, 0.3, 0.5, 0.875, 1, 1.125, 3, 4096, 1e9, math.log(info.max), 2.0**info.nmant])
    edges = np.append(edges, [math.log(info.max) + math.log(2), -math.log(info.tiny)]).astype(dtype)
    near_edges = edges[:, None] + np.spacing(edges)[:, None] * np.arange(-40, 41)
    near_one = 1 + np.outer([-1, 1], np.geomspace(info.eps, 0.5, 1000))
    quarter_turns = np.arange(1, 6000) * (np.pi / 2)
    arrays = [
        random_values,
        near_edges,
        near_one,
        quarter_turns,
        np.arange(0, 12, 1 / 1024),
        np.linspace(12, 110, 3000),
    ]
    x = np.concatenate([np.ravel(array) for array in [*arrays, [info.tiny, info.max, np.inf, np.nan]]]).astype(dtype)
    return np.concatenate([x, -x])


def compute_relative_errors(name, x, y):
    """Return each result's relative error. Subnormal results may be zero; NaN and ∞ must match."""
    expected, tiny = compute_reference(name, x), np.finfo(x.dtype).tiny
    with np.errstate(all="ignore"):
        rounded = expected.astype(x.dtype)
        scale = np.abs(expected)
        if name.startswith("gelu") and x.dtype == np.float32:
            scale = np.where(x < 0, np.maximum(scale, np.minimum(-x, 0.01)), scale)  # the tail: 1e-7 absolute
        error = np.abs(y - expected) / scale
        # A factor can underflow a little before the product would.
        flush_threshold = tiny * (1e4 if name in ("silu", "gelu", "gelu_tanh", "mish") else 1 + 1e-5)
        is_correct = (
            (y == rounded)
            | (np.isnan(y) & np.isnan(expected))
            | ((scale < flush_threshold) & (np.abs(y) < flush_threshold))
        )
    return np.where(is_correct, 0, np.where(np.isnan(error), np.inf, error))
