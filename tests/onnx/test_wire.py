"""Reading large weights without protobuf's copies."""

import io
import os
import threading

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from glbackend import InferenceSession, InvalidArgumentError
from glbackend.onnx.wire import parse_model
from tests.support.helpers import make_model, make_node, make_random_array

_RNG = np.random.default_rng(0)
CONSTANTS = {
    "a": make_random_array(_RNG, 20000),
    "small": make_random_array(_RNG, 3),
    "b": make_random_array(_RNG, 9000, np.int64),
}
MODEL = make_model(
    [make_node("Identity", name, f"{name}.out") for name in CONSTANTS], {}, CONSTANTS, ["a.out", "b.out"]
)
MODEL.doc_string = "x" * 70000
DATA = MODEL.SerializeToString()
# The bytes that are neither text nor weights, where damage changes the structure.
_ENDS = [DATA.index(x) + k for x in (b"x" * 70000, *(x.tobytes() for x in CONSTANTS.values())) for k in (0, len(x))]
STRUCTURAL_OFFSETS = [
    k for start, end in zip([0, *_ENDS[1::2]], [*_ENDS[::2], len(DATA)], strict=True) for k in range(start, end)
]


def parse_and_reassemble(data):
    model, weights = parse_model(io.BytesIO(data))
    for index, raw in weights.items():
        model.graph.initializer[index].raw_data = raw.tobytes()
    return model


def test_only_large_weights_are_extracted():
    model, weights = parse_model(io.BytesIO(DATA))
    assert list(weights) == [0, 2]
    assert model.ByteSize() < len(DATA) - 150000
    assert parse_and_reassemble(DATA) == MODEL
    assert parse_and_reassemble(DATA + DATA) == onnx.load_from_string(
        DATA + DATA
    )  # protobuf merges concatenated messages


@settings(max_examples=300)
@given(st.sampled_from(STRUCTURAL_OFFSETS), st.integers(0, 255), st.booleans())
def test_damaged_file_parses_as_in_protobuf(index, value, is_truncated):
    data = DATA[:index] + bytes([value]) + (b"" if is_truncated else DATA[index + 1 :])
    try:
        actual = parse_and_reassemble(data)
    except DecodeError:
        return  # protobuf also skips groups, which no ONNX file has
    assert actual == onnx.load_from_string(data)


def test_weights_of_the_wrong_size_are_refused(backend):
    model = onnx.load_from_string(DATA)
    model.graph.initializer[0].dims[0] += 1
    with pytest.raises(InvalidArgumentError, match="cannot read tensor 'a'"):
        InferenceSession(model.SerializeToString(), backend=backend)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_model_loads_from_a_pipe(backend, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[DATA], daemon=True).start()
    a, b = InferenceSession(path, backend=backend).run(None, {})
    np.testing.assert_array_equal(a, CONSTANTS["a"])
    np.testing.assert_array_equal(b, CONSTANTS["b"])
