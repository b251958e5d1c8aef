"""An invalid model or input raises an error that names the cause, and does not affect other sessions."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from onnx import AttributeProto, helper

from glbackend import (
    GLBackend,
    GLBackendError,
    InferenceSession,
    InvalidArgumentError,
    OutOfMemoryError,
    UnsupportedError,
)
from tests.support.helpers import assert_same_bits, make_model, make_node

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
ONE, IMAGE = np.ones(1, np.float32), np.ones((1, 1, 2, 2), np.float32)
HUGE_SIZE, HUGE_SIDE = 2**40, 2**20
CONTROL_CHARACTERS = "\x1b[2J\x07\r"


@pytest.fixture(autouse=True)
def _assert_other_session_is_unaffected(backend):
    session = InferenceSession(make_model([make_node("Neg", "x")], {"x": X}), backend=backend)
    yield
    assert_same_bits(session.run(None, {"x": X + 0.5})[0], -(X + 0.5))


def serialize_small_model():
    nodes = [
        make_node("Gemm", "x w", "a", transB=1),
        make_node("Reshape", "a shape", "b"),
        make_node("Softmax", "b", axis=0),
    ]
    return make_model(nodes, {"x": X}, {"w": X, "shape": [-1]}).SerializeToString()


def test_truncated_file_is_rejected(backend):
    data = serialize_small_model()
    for size in range(len(data)):
        with pytest.raises(GLBackendError):
            InferenceSession(data[:size], backend=backend)


def test_file_with_a_flipped_bit_runs_or_is_rejected(backend):
    data, rejected_count = serialize_small_model(), 0
    for offset in range(len(data)):
        for bit_mask in (0x01, 0x80):
            corrupted = bytearray(data)
            corrupted[offset] ^= bit_mask
            try:
                InferenceSession(bytes(corrupted), backend=backend).run(None, {"x": X})
            except GLBackendError:
                rejected_count += 1
    assert 0 < rejected_count < 2 * len(data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no graph"),
        (b"<!DOCTYPE html><title>Not found</title>", "not an ONNX model"),
        (b"PK\x03\x04" + bytes(60), "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n", "git lfs pull"),
    ],
    ids=["empty", "web page", "zip", "pointer"],
)
def test_non_onnx_file_is_rejected(backend, tmp_path, content, message):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InvalidArgumentError, match=rf"model\.onnx.*{message}"):
        InferenceSession(path, backend=backend)


@pytest.mark.parametrize(
    ("invalid_node", "message"),
    [
        (make_node("ReduceSum", "x", keepdims=2), "'keepdims' must be 0 or 1, not 2"),
        (make_node("Reshape", "x table"), r"a list of integers, not a tensor of shape \[2, 2\]"),
        (make_node("LpPool", "image", kernel_shape=[1, 1], p=0), "p must be a positive number"),
        (make_node("RNN", "cell cell cell _ two", hidden_size=1), "sequence_lens: index 2 .* from 0 to 1"),
    ],
    ids=lambda invalid_node: getattr(invalid_node, "op_type", ""),
)
def test_invalid_node_with_a_plausible_result_is_rejected(backend, invalid_node, message):
    feeds = {"x": X, "two": np.int32([2])}
    constants = {"table": [[1, 2], [3, 1]], "image": IMAGE, "cell": ONE.reshape(1, 1, 1)}
    with pytest.raises(InvalidArgumentError, match=message):
        InferenceSession(make_model([invalid_node], feeds, constants), backend=backend).run(None, feeds)


def test_cyclic_graph_is_rejected(backend):
    with pytest.raises(InvalidArgumentError, match="cycle"):
        InferenceSession(make_model([make_node("Add", "x z"), make_node("Relu", "y", "z")], {"x": X}), backend=backend)


@pytest.mark.parametrize("are_feeds", [False, True], ids=["constant", "feed"])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("ConstantOfShape", [[HUGE_SIZE]], {}),
        ("ConstantOfShape", [[HUGE_SIZE, HUGE_SIZE, 0]], {}),
        ("Reshape", [ONE[:0], [HUGE_SIZE, HUGE_SIZE, 0]], {"allowzero": 1}),
        ("Expand", [ONE, [HUGE_SIDE, HUGE_SIDE]], {}),
        ("Tile", [ONE, [HUGE_SIZE]], {}),
        ("Range", [0, HUGE_SIZE, 1], {}),
        ("Pad", [ONE, [0, HUGE_SIZE]], {}),
        ("Split", [ONE], {"num_outputs": HUGE_SIZE}),
        ("OneHot", [[1], HUGE_SIZE, X[0, :2]], {}),
        ("Resize", [IMAGE, ONE[:0], np.array([1, 1, 1e30, 1], np.float32)], {}),
        ("Conv", [IMAGE, IMAGE], {"pads": [HUGE_SIDE] * 4}),
        ("ConvTranspose", [IMAGE, IMAGE], {"strides": [HUGE_SIDE] * 2}),
        ("MatMul", [np.ones((HUGE_SIDE, 0), np.float32), np.ones((0, HUGE_SIDE), np.float32)], {}),
        ("Add", [np.ones((HUGE_SIDE, 1), np.float32), np.ones(HUGE_SIDE, np.float32)], {}),
        ("DFT", [IMAGE[..., :1], HUGE_SIZE], {}),
        ("Einsum", [ONE] * 300, {"equation": ",".join("a" * 300)}),
        ("RandomNormal", [], {"shape": [HUGE_SIZE]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_terabyte_output_is_rejected(backend, op, inputs, attributes, are_feeds):
    values = {f"x{k}": np.asarray(x) for k, x in enumerate(inputs)}
    feeds, constants = (values, {}) if are_feeds else ({}, values)
    model = make_model([make_node(op, " ".join(values), **attributes)], feeds, constants)
    with pytest.raises((InvalidArgumentError, UnsupportedError), match=" node"):
        InferenceSession(model, backend=backend).run(None, feeds)


def test_nesting_beyond_the_recursion_limit_is_rejected(backend):
    model = make_model([], {"x": X}, {"true": True})
    graph = model.graph
    for _ in range(400):
        graph.node.append(make_node("If", "true", else_branch=helper.make_graph([], "empty", [], [])))
        graph = graph.node[0].attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
    with pytest.raises(UnsupportedError, match="nested"):
        InferenceSession(model, backend=backend)


@pytest.mark.parametrize("condition_name", ["condition", "true"])
def test_infinite_loop_is_rejected_immediately(backend, condition_name):
    inputs, outputs = (
        list(map(helper.make_empty_tensor_value_info, names)) for names in (["n", "condition", "a"], "bc")
    )
    body = helper.make_graph(
        [make_node("Identity", condition_name, "b"), make_node("Neg", "a", "c")], "body", inputs, outputs
    )
    model = make_model([make_node("Loop", "_ start x", body=body)], {"x": X, "start": np.array(True)}, {"true": True})
    session = InferenceSession(model, backend=backend)
    with pytest.raises(UnsupportedError, match="stays true"):
        session.run(None, {"x": X, "start": np.array(True)})
    assert_same_bits(session.run(None, {"x": X, "start": np.array(False)})[0], X)


_ADDRESS_SPACE_LIMIT_SCRIPT = """
import resource, numpy as np, pytest
from glbackend import InferenceSession, OutOfMemoryError
from tests.support.helpers import make_model, make_node

names = [f"y{k}" for k in range(1000)]
feeds = {"x": np.ones(1, np.float32), "size": np.array([2])}
nodes = [make_node("Expand", "x size", "e")]
nodes += [make_node("LeakyRelu", "e", y, alpha=float(k)) for k, y in enumerate(names)]
session = InferenceSession(make_model(nodes, feeds, outputs=names))
session.run(None, feeds)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
# A terabyte, 64 GiB, and a size within the device's limit that exceeds the host's.
for size in [2**28, 2**24, 100_000]:
    with pytest.raises(OutOfMemoryError):
        session.run(None, {**feeds, "size": np.array([size])})
    assert session.run(None, feeds)[-1].tolist() == [1, 1]
# A table of coordinates that exceeds the host's limit.
resize = make_model([make_node("Resize", "x _ _ size", mode="cubic", exclude_outside=1)], feeds)
with pytest.raises(OutOfMemoryError, match="Resize node"):
    InferenceSession(resize).run(None, {**feeds, "size": np.array([2**28])})
"""


@pytest.mark.parametrize("are_outputs", [True, False], ids=["outputs", "intermediates"])
def test_memory_limit_is_enforced(backend, are_outputs):
    names = [f"y{k}" for k in range(20)]
    nodes = [
        make_node("Expand", "x size", "e"),
        *(make_node("CumSum", f"{x} axis", y) for x, y in pairwise(["e", *names])),
    ]
    feeds = {"x": ONE * 0, "size": np.array([2])}
    nodes += [] if are_outputs else [make_node("Concat", " ".join(names), "all", axis=0), make_node("ReduceMax", "all")]
    model = make_model(nodes, feeds, {"axis": 0}, names if are_outputs else ["y"])
    with GLBackend(backend.device, memory_limit=2**22) as limited_backend:
        session = InferenceSession(model, backend=limited_backend)
        for size in (2**24, 2**16):
            with pytest.raises(OutOfMemoryError, match="memory limit of 4,194,304"):
                session.run(None, {**feeds, "size": np.array([size])})
            assert limited_backend.pool.allocated_bytes <= 2**22
            assert not session.run(None, {**feeds, "size": np.array([2**14])})[-1].any()


def test_session_recovers_from_out_of_memory(backend):
    if sys.platform != "linux" or "llvmpipe" not in backend.device.name:
        pytest.skip("only llvmpipe's memory can be limited with RLIMIT_AS")
    test_directory = Path(__file__).parent
    script = f"import sys; sys.path[:0] = {[str(test_directory.parents[1])]}{_ADDRESS_SPACE_LIMIT_SCRIPT}"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize(
    "invalid_node",
    [
        helper.make_node("Add", ["x", CONTROL_CHARACTERS], ["y"]),
        helper.make_node("MatMul", ["x", "x"], ["y"], CONTROL_CHARACTERS),
        helper.make_node(CONTROL_CHARACTERS, ["x"], ["y"]),
        helper.make_node("Relu", ["x"], ["y"], domain=CONTROL_CHARACTERS),
        make_node("Einsum", "x", equation=CONTROL_CHARACTERS),
        make_node("Gelu", "x", approximate=CONTROL_CHARACTERS),
        make_node("Pad", "x pads", mode=CONTROL_CHARACTERS),
        make_node("Conv", "image image", auto_pad=CONTROL_CHARACTERS),
        make_node("DepthToSpace", "image", blocksize=1, mode=CONTROL_CHARACTERS),
        make_node("Resize", "image _ _ pads", coordinate_transformation_mode=CONTROL_CHARACTERS),
        make_node("GridSample", "image image", padding_mode=CONTROL_CHARACTERS),
        make_node("ScatterND", "x pads x", reduction=CONTROL_CHARACTERS),
        make_node("BitShift", "pads pads", direction=CONTROL_CHARACTERS),
        make_node("RNN", "x x x", activations=[CONTROL_CHARACTERS]),
        make_node("RNN", "x x x", direction=CONTROL_CHARACTERS),
    ],
    ids=lambda invalid_node: repr(invalid_node.op_type),
)
def test_error_messages_escape_control_characters(backend, invalid_node):
    model = make_model([invalid_node], {"x": X}, {"image": IMAGE, "pads": [1] * 4})
    with pytest.raises(GLBackendError) as error_info:
        InferenceSession(model, backend=backend).run(None, {"x": X})
    assert str(error_info.value).isprintable()


def test_strided_unaligned_and_big_endian_feeds_are_accepted(backend):
    read_only = np.broadcast_to(X, X.shape)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    feeds = {"x": X, "shape": np.array([3, 2])}
    session = InferenceSession(
        make_model([make_node("Reshape", "x shape", "a"), make_node("Neg", "a")], feeds), backend=backend
    )
    for x in (
        np.asfortranarray(X),
        X[::-1].copy()[::-1],
        X.repeat(2, 1)[:, ::2],
        X.astype(">f4"),
        read_only,
        unaligned,
    ):
        for shape in (np.array([3, 2], ">i8"), np.array([2, 3])[::-1]):
            assert_same_bits(session.run(None, {"x": x, "shape": shape})[0], -X.reshape(3, 2))


def test_value_names_are_absent_from_shaders_and_escaped_in_feed_errors(backend):
    name = f"*/\n#error {CONTROL_CHARACTERS}"
    model = make_model([helper.make_node("Softsign", [name], [name * 2], name)], {name: X}, outputs=[name * 2])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    session = InferenceSession(model, backend=backend)
    np.testing.assert_allclose(session.run(None, {name: X})[0], X / (1 + abs(X)), 1e-6)
    assert not any(CONTROL_CHARACTERS in source for source in backend.programs.get_sources())
    for outputs, feeds in [(None, {}), (None, {name: ONE}), (None, {"x": X}), (["y"], {name: X})]:
        with pytest.raises(InvalidArgumentError) as error_info:
            session.run(outputs, feeds)
        assert str(error_info.value).isprintable()


def test_session_is_usable_after_a_failed_run(backend):
    nodes = [make_node("Gather", "x i", "a"), make_node("Reshape", "a shape")]
    valid_feeds = {"x": X, "i": np.zeros(2000, np.int64), "shape": np.array([-1])}
    session = InferenceSession(make_model(nodes, valid_feeds), backend=backend)
    for invalid_feeds in [
        {"i": valid_feeds["i"] + 2},
        {"shape": np.array([7])},
        {"x": X[:0]},
        {"x": X.astype(np.float64)},
        {"x": None},
    ]:
        with pytest.raises(InvalidArgumentError):
            session.run(None, valid_feeds | invalid_feeds)
        assert_same_bits(session.run(None, valid_feeds)[0], np.tile(X[0], 2000))


def test_shape_derived_out_of_range_index_is_rejected_in_every_run(any_backend):
    nodes = [
        make_node("Shape", "x", "s"),
        make_node("Squeeze", "s", "n"),
        make_node("Range", "zero n one", "positions"),
    ]
    nodes += [make_node("Gather", "table positions", "rows"), make_node("Add", "rows x")]
    table = np.arange(2000, dtype=np.float32)
    model = make_model(nodes, {"x": table}, {"zero": np.int64(0), "one": np.int64(1), "table": table})
    session = InferenceSession(model, backend=any_backend)
    for _ in range(2):
        with pytest.raises(InvalidArgumentError, match="out of range"):
            session.run(None, {"x": np.zeros(2001, np.float32)})
    assert_same_bits(session.run(None, {"x": table})[0], 2 * table)
