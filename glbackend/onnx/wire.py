"""Reads a model's large weights straight into arrays, and leaves the rest of its file to protobuf.

Protobuf alone copies them three times, from the file, into its message and out again, which is half of a model's
load time and triples its peak memory.
"""

import io
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

RawWeights = dict[int, NDArray[np.uint8]]  # by initializer index

_MIN_EXTRACTED_BYTES = 2**16
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
# The fields that lead from a model to its weights.
_FIELD_PATH = (
    onnx.ModelProto.GRAPH_FIELD_NUMBER,
    onnx.GraphProto.INITIALIZER_FIELD_NUMBER,
    onnx.TensorProto.RAW_DATA_FIELD_NUMBER,
)


def parse_model(file: io.BufferedIOBase) -> tuple[onnx.ModelProto, RawWeights]:
    """Return a model whose large initializers lack their `raw_data`, and those data."""
    model, weights = onnx.ModelProto(), RawWeights()

    def merge_fields(message: Any, end: int, depth: int) -> None:
        """Merge the fields from the current offset to `end`, in their order."""
        unmerged = file.tell()
        while (start := file.tell()) < end:
            field_number, wire_type = divmod(_read_varint(file), 8)
            size = _read_payload_size(file, wire_type)
            payload = file.tell()
            if payload + size > end:
                raise DecodeError("a field is truncated")
            if field_number == _FIELD_PATH[depth] and size >= _MIN_EXTRACTED_BYTES:
                file.seek(unmerged)
                message.MergeFromString(file.read(start - unmerged))
                file.seek(payload)
                if depth < len(_FIELD_PATH) - 1:
                    merge_fields(message.initializer.add() if depth else message.graph, payload + size, depth + 1)
                else:
                    data = weights[len(model.graph.initializer) - 1] = np.empty(size, np.uint8)
                    if file.readinto(data.data) < size:
                        raise DecodeError("the file was truncated while it was read")
                unmerged = payload + size
            file.seek(payload + size)
        file.seek(unmerged)
        message.MergeFromString(file.read(end - unmerged))

    length = file.seek(0, io.SEEK_END)
    file.seek(0)
    merge_fields(model, length, 0)
    return model, weights


def _read_payload_size(file: io.BufferedIOBase, wire_type: int) -> int:
    """Read any varint that follows a field's tag, and return the field's remaining byte count."""
    if wire_type in _FIXED_BYTES:
        return _FIXED_BYTES[wire_type]
    if wire_type not in (_VARINT, _DELIMITED):
        raise DecodeError(f"ONNX has no fields of wire type {wire_type}")
    value = _read_varint(file)
    return value if wire_type == _DELIMITED else 0


def _read_varint(file: io.BufferedIOBase) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError("a varint is truncated")
