"""Reads a model from a path, bytes or a ModelProto."""

import io
import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from glbackend.errors import InvalidArgumentError
from glbackend.onnx.wire import RawWeights, parse_model

ModelSource = str | os.PathLike[str] | bytes | onnx.ModelProto
_LFS_POINTER_PREFIX = b"version https://git-lfs"


def get_model_path(source: ModelSource) -> Path | None:
    return Path(source).absolute() if isinstance(source, str | os.PathLike) else None


def load_model(source: ModelSource) -> tuple[onnx.ModelProto, RawWeights]:
    """Return the model and the weights that `parse_model` extracted. External data is not read until the import."""
    if isinstance(source, onnx.ModelProto):
        return source, {}
    if not isinstance(source, str | os.PathLike | bytes):
        raise InvalidArgumentError(f"the model must be a path, bytes or a ModelProto, not {type(source).__name__}")
    origin = "the model's data" if isinstance(source, bytes) else repr(os.fspath(source))
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as stream:
            file = stream if stream.seekable() else io.BytesIO(stream.read())
            is_lfs_pointer = file.read(len(_LFS_POINTER_PREFIX)) == _LFS_POINTER_PREFIX
            model, weights = (onnx.ModelProto(), {}) if is_lfs_pointer else parse_model(file)
    except DecodeError as error:
        raise InvalidArgumentError(f"{origin} is not an ONNX model, or is truncated") from error
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"cannot read {origin}: {error}") from error
    if is_lfs_pointer:
        raise InvalidArgumentError(f"{origin} is a Git LFS pointer; `git lfs pull` fetches the model")
    if not model.HasField("graph"):
        raise InvalidArgumentError(f"{origin} is not an ONNX model: it has no graph")
    return model, weights
