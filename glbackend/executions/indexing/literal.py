"""Writing a small host array through uniforms, so that an array that depends on sizes needs no upload."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import UINT32, TensorSpec
from glbackend.core.symbolic.array import SymbolicArray, to_argument
from glbackend.core.symbolic.values import apply_function
from glbackend.core.tensor import Tensor
from glbackend.runtime.recorder import Recorder


def record_literal(recorder: Recorder, array: SymbolicArray) -> Tensor:
    y = recorder.scratch(array.shape, array.dtype)
    word_count = y.allocation.nbytes // 4
    words_tensor = y.view(TensorSpec((word_count,), UINT32))
    params = {"words": split_words(array, 4 * words_tensor.spec.quads)}
    recorder.dispatch(
        "indexing/literal.comp", writes={"y": words_tensor}, params=params, threads=words_tensor.spec.quads
    )
    return y


def split_words(array: Any, word_count: int) -> list[np.uint32]:
    """Return the bytes of a host array, padded with zeros to `word_count` words."""
    words = apply_function(_view_as_words, to_argument(array), word_count)
    return [words[index] for index in range(word_count)]


def _view_as_words(array: NDArray[Any], word_count: int) -> NDArray[np.uint32]:
    return np.frombuffer(array.tobytes().ljust(4 * word_count, b"\0"), np.uint32)
