"""Moving a Reshape ahead of a dense layer."""

import numpy as np
import pytest

from glbackend import InvalidArgumentError
from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import (
    check_nodes,
    compile_nodes,
    get_operators,
    make_random_arrays,
    run_nodes,
)
from tests.support.helpers import count_dispatches

DENSE = "p = MatMul(x, w) b = Add(p, bias) shape = Concat<axis=0>(s, last) r = Reshape(b, shape) y = Relu(r)"


@pytest.mark.parametrize("fed", [True, False])
@pytest.mark.parametrize("sizes", [[2, 4], [-1, 0], [0, 1], [4, 0], [-1, 0, 2], [-1]])
def test_reshape_after_matmul_resolves_sizes_against_the_product(backend, rng, sizes, fed):
    feeds, constants = make_random_arrays(rng, x=(8, 4)), make_random_arrays(rng, w=(4, 2), bias=(2,)) | {"last": [2]}
    (feeds if fed else constants)["s"] = np.array(sizes)
    session = check_nodes(backend, DENSE, feeds, constants)
    assert count_dispatches(session, feeds) == 1 + fed  # Relu is fused, and fed sizes are concatenated on the device


def test_reshape_after_matmul_with_a_zero_from_an_empty_tensor(backend, rng):
    feeds = make_random_arrays(rng, x=(8, 4), other=(4, 0))
    constants = make_random_arrays(rng, w=(4, 2), bias=(2,)) | {"last": [2]}
    check_nodes(backend, "s = Shape(other)" + DENSE, feeds, constants)


def test_reshape_after_matmul_keeps_allowzero(backend, rng):
    feeds = make_random_arrays(rng, x=(0, 4)) | {"s": np.array([3, 0])}
    constants = make_random_arrays(rng, w=(4, 2), bias=(2,)) | {"last": [2]}
    check_nodes(backend, DENSE.replace("Reshape", "Reshape<allowzero=1>"), feeds, constants)


def test_reshape_after_matmul_rejects_a_mismatched_operand(backend, rng):
    feeds = make_random_arrays(rng, x=(8, 2)) | {"s": np.array([-1])}
    with pytest.raises(InvalidArgumentError, match="cannot multiply"):
        run_nodes(backend, DENSE, feeds, make_random_arrays(rng, w=(4, 2), bias=(2,)) | {"last": [2]})


@pytest.mark.parametrize(
    ("bias_shape", "last_size", "outputs", "is_hoisted"),
    [((2,), 2, "y", True), ((8, 2), 2, "y", False), ((2,), 4, "y", False), ((2,), 2, "y p", False)],
)
def test_reshape_is_hoisted_above_a_dense_layer(backend, rng, bias_shape, last_size, outputs, is_hoisted):
    feeds = make_random_arrays(rng, x=(8, 4)) | {"s": np.array([2, -1])}
    constants = make_random_arrays(rng, w=(4, 2), bias=bias_shape) | {"last": [last_size]}
    graph = compile_nodes(backend, DENSE, feeds, constants, outputs, last_pass=Stage.CANONICALIZATION)
    hoisted = ["Concat", "ReshapeRows", "MatMul", "Elementwise", "Elementwise"]
    unchanged = ["MatMul", "Elementwise", "Concat", "Reshape", "Elementwise"]
    assert get_operators(graph) == (hoisted if is_hoisted else unchanged)
