"""The calls of the eager fuzzer. Each takes `functional` or `NUMPY_FUNCTIONAL`, a float32 `x`, and new operands."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glbackend.eager.apply import is_eager_tensor


class Call(NamedTuple):
    name: str
    function: Callable  # of the namespace, `x` and the operands
    get_operand_shapes: Callable = lambda shape, run: []


def _softmax(x, axis):
    exponentials = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return exponentials / exponentials.sum(axis, keepdims=True)


def _layer_norm(x, gain, epsilon):
    centered = x - x.mean(-1, keepdims=True)
    return centered / np.sqrt((centered**2).mean(-1, keepdims=True) + epsilon) * gain


def _get_windows(x, size, stride, padding, fill):
    if not all(x.shape[1:]):
        raise ValueError("a window needs nonzero channel and spatial sizes")
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def _conv(x, weights, stride, padding):
    return np.einsum("nchwij,fcij->nfhw", _get_windows(x, weights.shape[-1], stride, padding, 0), weights)


NUMPY_FUNCTIONAL = SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in (
            *("abs", "tanh", "sin", "add", "subtract", "multiply", "maximum", "where", "sum", "max", "matmul"),
            *("transpose", "reshape", "expand_dims", "broadcast_to", "concatenate", "stack", "take"),
        )
    },
    relu=lambda x: np.maximum(x, 0),
    softmax=_softmax,
    layer_norm=_layer_norm,
    conv=_conv,
    max_pool=lambda x, size, stride, padding: _get_windows(x, size, stride, padding, -np.inf).max((-2, -1)),
)


def _assign_selection(x, key):
    """Return a copy of `x` whose selected elements are doubled. A compiled function cannot write, and so multiplies."""
    if not is_eager_tensor(x):
        factors = np.ones(x.shape, np.float32)
        factors[key] = 2
        return x * factors
    y = x.backend.clone(x)
    y[key] = x[key] * 2
    return y


def _scale_by_broadcast_constant(api, x):
    factor = np.float32([1.5])
    return x * api.broadcast_to(x.backend.tensor(factor) if is_eager_tensor(x) else factor, x.shape)


def _apply_causal_attention(api, x):
    """Attend along the first axis, with two heads if the other axes have an even element count."""
    length, width = x.shape[0], math.prod(x.shape[1:])
    if not 0 < length <= 128 or not width:
        raise ValueError(f"attention needs 1 to 128 nonempty rows, not the shape {x.shape}")
    heads = api.transpose(api.tanh(x).reshape(length, 2 - width % 2, -1), (1, 0, 2))
    mask = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    weights = api.softmax(heads @ api.transpose(heads, (0, 2, 1)) / 16 + mask, -1)
    return api.transpose(weights @ heads, (1, 0, 2)).reshape(x.shape)


def draw_call(rng, rank, sizes):
    """Return a random call on a tensor of `rank` axes. `sizes` has a size for each run, for an axis that it adds."""

    def choose(*options):
        return options[rng.integers(len(options))]

    axis, permutation = int(rng.integers(rank)), rng.permutation(rank).tolist()
    is_broadcast = rng.random((len(sizes), rank)) < choose(0, 0.3, 0.3, 1)
    start, stride, window = choose(0, 0, axis), choose(1, 1, 2), choose(1, 3)
    unary, binary = choose("abs", "tanh", "sin", "relu"), choose("add", "subtract", "multiply", "maximum")
    reduction, keepdims = choose("sum", "max"), rank == 1 or choose(True, False)
    prefix = (slice(None),) * axis
    selection = choose(slice(1, None), slice(-3, None), slice(8), slice(None, None, 2), slice(None, None, -1), -1)
    selection = slice(-1) if rank == 1 and selection == -1 else selection

    bounds = [choose(None, None, -40, -4, -1, 0, 2, 9) for _ in range(2)]
    constant_slice, step = slice(*bounds, choose(None, 3, -1, -2)), choose(1, 2, -1, -3)
    table = rng.standard_normal((300, 300), np.float32)

    def make_sized_key(x):
        return (*prefix, slice(x.shape[axis] // 3, x.shape[axis] * 3 // 4 - 1, abs(step)), ...)

    def get_broadcast_shapes(shape, run):
        return [tuple(np.where(is_broadcast[run], 1, shape).tolist())[start:]]

    def get_concat_shapes(shape, run):
        return [(*shape[:axis], sizes[run], *shape[axis + 1 :])]

    calls = [
        Call(unary, lambda api, x: getattr(api, unary)(x)),
        *[Call(binary, lambda api, x, y: getattr(api, binary)(x, y), get_broadcast_shapes)] * 3,
        Call("where", lambda api, x, y: api.where(y > 0, x, y), get_broadcast_shapes),
        Call(f"{reduction} {axis}", lambda api, x: getattr(api, reduction)(x, axis, keepdims=keepdims)),
        Call(f"softmax {axis}", lambda api, x: api.softmax(x, axis)),
        Call("layer_norm", lambda api, x, gain: api.layer_norm(x, gain, epsilon=0.1), lambda shape, run: [shape[-1:]]),
        *[Call("matmul", lambda api, x, y: api.matmul(x, y), lambda shape, run: [(shape[-1], sizes[run])])] * 2,
        Call(f"transpose {permutation}", lambda api, x: api.transpose(x, permutation)),
        Call("reshape", lambda api, x: api.reshape(x, (x.shape[-1], -1))),
        Call(f"concatenate {axis}", lambda api, x, y: api.concatenate([x, y], axis), get_concat_shapes),
        Call(f"index {axis} {selection}", lambda api, x: x[(*prefix, selection)]),
        Call(f"first half {axis}", lambda api, x: x[(*prefix, slice(x.shape[axis] // 2))]),
        Call(f"take {axis}", lambda api, x: api.take(x, np.int32([0, -1, 1]), axis)),
        Call(f"divide by size {axis}", lambda api, x: x / (x.shape[axis] + 1)),
        Call(f"slice {axis} {constant_slice}", lambda api, x: x[(*prefix, constant_slice)]),
        Call(f"sized slice {axis} {step}", lambda api, x: x[make_sized_key(x)][::step]),
        Call(f"middle index {axis}", lambda api, x: x[(*prefix, x.shape[axis] // 2, None)]),
        Call(f"reshaped view {step}", lambda api, x: x.T.reshape(-1, x.shape[0])[::step, x.shape[0] // 2 :]),
        Call(f"assign {axis} {constant_slice}", lambda api, x: _assign_selection(x, (*prefix, constant_slice))),
        Call(f"sized assign {axis} {step}", lambda api, x: _assign_selection(x, make_sized_key(x))),
        Call("broadcast constant", _scale_by_broadcast_constant),
        Call("sum by ndim", lambda api, x: api.sum(x, x.ndim - 1, keepdims=True)),
        Call("attention", _apply_causal_attention),
    ]
    if rank > 1:
        calls.append(Call("add table", lambda api, x: x + table[: x.shape[-2], : x.shape[-1]]))
    if rank < 4:
        calls += [
            Call(f"stack {axis}", lambda api, x, y: api.stack([x, y], axis), lambda shape, run: [shape]),
            Call("broadcast_to", lambda api, x: api.broadcast_to(x, (x.shape[axis] % 3 + 1, *x.shape))),
        ]
    else:
        calls += 3 * [
            Call(
                f"conv {window} {stride}",
                lambda api, x, weights: api.conv(x, weights, stride=stride, padding=window // 2),
                lambda shape, run: [(5, shape[1], window, window)],
            ),
            Call(f"max_pool {stride}", lambda api, x: api.max_pool(x, 3, stride, 1)),
        ]
    return choose(*calls)
