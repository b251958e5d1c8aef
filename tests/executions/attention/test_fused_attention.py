"""The fused Attention node, in sessions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import InferenceSession
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    count_dispatches,
    make_model,
    make_node,
    make_random_array,
)
from tests.support.nodes import run_nodes


def is_fused(backend, session, feeds):
    """A CPU is faster with the separate GEMMs."""
    return count_dispatches(session, feeds) == 1 or backend.device.software


def compute_reference(q, k, v, bias=0):
    with np.errstate(invalid="ignore"):
        scores = q.astype(np.float64) @ k.swapaxes(-1, -2) + bias
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).astype(q.dtype)


SCORES = [make_node("Transpose", "k", "kt", perm=[0, 2, 1]), make_node("MatMul", "q kt", "product")]
MASKED = [*SCORES, make_node("Add", "product mask", "scores"), make_node("Softmax", "scores", "weights")]


@pytest.mark.parametrize(("length", "head"), [(1, 32), (70, 32), (130, 15)])
def test_heads_of_separate_projections_take_one_dispatch(any_backend, rng, length, head):
    nodes = [make_node("Reshape", f"{x} split", f"{x}4") for x in "qkv"]
    nodes += [make_node("Transpose", f"{x}4", f"{x}t", perm=[0, 2, 3, 1] if x == "k" else [0, 2, 1, 3]) for x in "qkv"]
    nodes += [
        make_node("MatMul", "qt kt", "product"),
        make_node("Div", "product root", "scaled"),
        make_node("Add", "mask scaled", "scores"),
        make_node("Softmax", "scores", "weights", axis=3),
        make_node("MatMul", "weights vt", "weighted"),
        make_node("Transpose", "weighted", perm=[0, 2, 1, 3]),
    ]
    feeds = {x: make_random_array(rng, (2, length, 3 * head)) for x in "qkv"}
    feeds["mask"] = np.where(rng.random((2, 1, 1, length)) < 0.3, np.finfo("f4").min, 0).astype("f4")
    constants = {"split": np.array([0, 0, 3, -1]), "root": np.float32(head**0.5)}
    assert is_fused(any_backend, check_against_onnxruntime(any_backend, nodes, feeds, constants, opset=11), feeds)


@pytest.mark.parametrize(("query_source", "matmul_count"), [("x", 1), ("other", 2)])
def test_projections_of_one_tensor_are_one_matmul(any_backend, rng, query_source, matmul_count):
    nodes = [
        make_node("MatMul", "x wk", "k"),
        make_node("Shape", "k", "leading", end=2),
        make_node("Concat", "leading head_sizes", "split", axis=0),
        make_node("MatMul", f"{query_source} wq", "unbiased_q"),
        make_node("Add", "bq unbiased_q", "q"),
        make_node("MatMul", "x wv", "unbiased_v"),
        make_node("Add", "unbiased_v bv", "v"),
        *(make_node("Reshape", f"{x} split", f"{x}4") for x in "qkv"),
        *(make_node("Transpose", f"{x}4", f"{x}t", perm=[0, 2, 3, 1] if x == "k" else [0, 2, 1, 3]) for x in "qkv"),
        make_node("MatMul", "qt kt", "product"),
        make_node("Softmax", "product", "weights"),
        make_node("MatMul", "weights vt"),
    ]
    constants = {f"w{x}": make_random_array(rng, (10, width)) / 4 for x, width in zip("qkv", (16, 16, 24), strict=True)}
    constants |= {
        "bq": make_random_array(rng, (16,)),
        "bv": make_random_array(rng, (24,)),
        "head_sizes": np.array([2, -1]),
    }
    feeds = {name: make_random_array(rng, (2, 9, 10)) for name in dict.fromkeys(["x", query_source])}
    session = check_against_onnxruntime(any_backend, nodes, feeds, constants)
    assert [each.op for each in session.executor.graph.nodes].count("MatMul") == matmul_count
    assert count_dispatches(session, feeds) == matmul_count + 1 or any_backend.device.software


def test_heads_of_one_projection_with_a_shape_derived_scale_take_one_dispatch(any_backend, rng):
    nodes = [
        make_node("Reshape", "x split", "x5"),
        make_node("Transpose", "x5", "qkv", perm=[2, 0, 3, 1, 4]),
        make_node("Split", "qkv", "q5 k5 unused", num_outputs=3),
        make_node("Slice", "qkv two three", "v5"),
        *(make_node("Squeeze", f"{x}5 zero", x) for x in "qkv"),
        make_node("Shape", "x", "width", start=2),
        make_node("Cast", "width", "real", to=1),
        make_node("Reciprocal", "real", "scale"),
        make_node("Transpose", "k", "kt", perm=[0, 1, 3, 2]),
        make_node("Mul", "scale q", "qs"),
        make_node("Mul", "kt factor", "ks"),
        make_node("MatMul", "qs ks", "product"),
        make_node("Where", "keep product lowest", "scores"),
        make_node("Softmax", "scores", "weights"),
        make_node("IsNaN", "weights", "undefined"),
        make_node("Where", "undefined zero_weight weights", "kept"),
        make_node("MatMul", "kept v"),
    ]
    constants = {"zero": [0], "two": [2], "three": [3], "split": [0, 0, 3, 2, 32]}
    constants |= {"factor": np.float32(40), "lowest": np.float32(-np.inf), "zero_weight": np.float32(0)}
    feeds = {
        "x": make_random_array(rng, (2, 75, 192)),
        "keep": np.tri(75, k=-1, dtype=bool),
    }  # the first query is fully masked
    assert is_fused(any_backend, check_against_onnxruntime(any_backend, nodes, feeds, constants), feeds)


@pytest.mark.parametrize(
    ("heads", "queries", "keys", "sizes", "dtype"),
    [
        (70, 65, 5, (16, 16), "float32"),
        (1, 3, 200, (8, 72), "float32"),
        (2, 9, 70, (16, 16), "float16"),
        (1, 2, 3, (200, 4), "float32"),
        (2, 3, 4, (4, 4), "float64"),
        (2, 0, 4, (4, 4), "float32"),
    ],
)
def test_sizes_and_dtypes_match_numpy(any_backend, rng, heads, queries, keys, sizes, dtype):
    shapes = {"q": (heads, queries, sizes[0]), "k": (1, keys, sizes[0]), "v": (heads, keys, sizes[1]), "mask": (keys,)}
    feeds = {name: make_random_array(rng, shape, dtype) for name, shape in shapes.items()}
    actual = run_nodes(any_backend, [*MASKED, make_node("MatMul", "weights v")], feeds)
    assert_matches(actual, [compute_reference(*feeds.values())], 3e-3 if dtype == "float16" else 1e-5)


@pytest.mark.parametrize(("key_heads", "is_causal"), [(4, 0), (2, 1)])
def test_attention_operator_uses_the_fused_kernel(any_backend, rng, key_heads, is_causal):
    feeds = {x: make_random_array(rng, (2, 4 if x == "q" else key_heads, 70, 8)) for x in "qkv"}
    feeds["keep"] = rng.random((2, 1, 70, 70)) < 0.7
    feeds["keep"][1, 0, 3] = False
    is_masked = ~feeds["keep"] | (is_causal * ~np.tri(70, dtype=bool) > 0)
    k, v = (np.repeat(feeds[x], 4 // key_heads, 1) for x in "kv")
    expected = np.nan_to_num(compute_reference(feeds["q"] / np.float32(8**0.5), k, v, np.where(is_masked, -np.inf, 0)))
    model = make_model([make_node("Attention", "q k v keep", is_causal=is_causal)], feeds, {}, opset=23)
    session = InferenceSession(model, backend=any_backend)
    with any_backend.profile() as timings:
        assert_matches(session.run(None, feeds), [expected])
    assert any_backend.device.software or timings[-1][0].kernel.program.name == "attention/attention.comp"


@pytest.mark.parametrize("flag_shape", [(2, 5, 1), (7,), (3, 1, 1, 1)])
def test_flags_of_any_shape_zero_the_weights(any_backend, rng, flag_shape):
    nodes = [*MASKED, make_node("Where", "flag zero weights", "kept"), make_node("MatMul", "kept v")]
    shapes = {"q": (2, 5, 8), "k": (2, 7, 8), "v": (2, 7, 4), "mask": (7,)}
    feeds = {name: make_random_array(rng, shape) for name, shape in shapes.items()} | {
        "flag": rng.random(flag_shape) < 0.5
    }
    check_against_onnxruntime(any_backend, nodes, feeds, {"zero": np.float32(0)})


def test_zeroed_weights_propagate_nan_values(any_backend, rng):
    nan_to_zero = [make_node("IsNaN", "weights", "undefined"), make_node("Where", "undefined zero weights", "kept")]
    feeds = {name: make_random_array(rng, (1, length, 8)) for name, length in [("q", 3), ("k", 70), ("v", 70)]}
    mask = feeds["mask"] = np.zeros((3, 70), np.float32)
    mask[0], mask[1, 5] = -np.inf, np.nan
    feeds["v"][0, 2, 1], feeds["v"][0, 66, 6] = np.nan, np.inf
    nodes = [*MASKED, *nan_to_zero, make_node("MatMul", "kept v")]
    check_against_onnxruntime(any_backend, nodes, feeds, {"zero": np.float32(0)})


def test_extreme_scores_match_numpy(any_backend, rng):
    feeds = {name: make_random_array(rng, (1, length, 16)) for name, length in [("q", 5), ("k", 130), ("v", 130)]}
    mask = feeds["mask"] = np.zeros((5, 130), np.float32)
    mask[0, :100], mask[1], mask[2, 70], mask[3, 3], mask[4, 129] = -np.inf, -np.inf, np.nan, np.inf, 1e30
    assert_matches(
        run_nodes(any_backend, [*MASKED, make_node("MatMul", "weights v")], feeds), [compute_reference(*feeds.values())]
    )


@pytest.mark.parametrize(("axis", "mask", "factor"), [(1, (5,), ()), (-1, (3, 1, 1, 5), (8,)), (-1, (4, 5), (1, 1))])
def test_shapes_that_the_kernel_does_not_support_run_unfused(any_backend, rng, axis, mask, factor):
    nodes = [
        make_node("Mul", "x factor", "q"),
        *MASKED[:-1],
        make_node("Softmax", "scores", "p", axis=axis),
        make_node("MatMul", "p v"),
    ]
    shapes = {"x": (2, 1, 8), "k": (2, 5, 8), "v": (2, 5, 4), "mask": mask}
    feeds = {name: make_random_array(rng, shape) for name, shape in shapes.items()}
    check_against_onnxruntime(any_backend, nodes, feeds, {"factor": make_random_array(rng, factor)})


@given(st.permutations([2, 3, 4, 1]), st.permutations(range(4)), st.sampled_from([(2, 3, 4), (1, 6, 4), (3, 4, 2)]))
def test_values_are_read_through_any_transpose_and_reshape(backend, shape, perm, split):
    rng = np.random.default_rng(3)
    nodes = [
        make_node("Transpose", "x", "t", perm=perm),
        make_node("Reshape", "t split", "v"),
        *MASKED,
        make_node("MatMul", "weights v"),
    ]
    shapes = {"x": shape, "q": (1, 2, 4), "k": (1, split[1], 4), "mask": (1,)}
    feeds = {name: make_random_array(rng, shape) for name, shape in shapes.items()}
    check_against_onnxruntime(backend, nodes, feeds, {"split": np.array(split)})


@pytest.mark.parametrize(("head_count", "key_count"), [(1, 40), (2, 150), (300, 70)])
def test_cast_of_weights_to_float16_rounds_them(any_backend, rng, head_count, key_count):
    """Most weights are below the smallest float16 number, and their values are large."""
    nodes = [
        *SCORES,
        make_node("Cast", "product", "wide", to=1),
        make_node("Add", "wide mask", "scores"),
        make_node("Softmax", "scores", "weights"),
        make_node("Cast", "weights", "rounded", to=10),
        make_node("MatMul", "rounded v"),
    ]
    shapes = {"q": (head_count, 33, 8), "k": (head_count, key_count, 8), "v": (head_count, key_count, 8)}
    feeds = {name: make_random_array(rng, shape, "f2") / 4 for name, shape in shapes.items()}
    feeds["mask"] = np.where(np.arange(key_count) % 32 == 5, 0, -19).astype("f4")
    feeds["v"][:, feeds["mask"] < 0] = 60000
    scores = feeds["q"].astype("f8") @ feeds["k"].swapaxes(-1, -2) + feeds["mask"]
    weights = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    session = InferenceSession(make_model(nodes, feeds), backend=any_backend)
    assert_matches(session.run(None, feeds), [(weights.astype("f2").astype("f8") @ feeds["v"]).astype("f2")], 1e-3)
    assert is_fused(any_backend, session, feeds)
