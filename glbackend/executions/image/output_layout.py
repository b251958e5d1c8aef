"""Writing an output whose layout differs from the one that a kernel produces."""

import contextlib
from collections.abc import Iterator

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.runtime.recorder import Recorder


@contextlib.contextmanager
def write_in_layout(recorder: Recorder, y: Tensor, spec: TensorSpec) -> Iterator[Tensor]:
    """Yield `y` if it has `spec`, or else a scratch tensor with `spec` that is copied to `y` afterwards."""
    target = y if y.spec == spec else recorder.scratch(spec)
    yield target
    if target is not y:
        recorder.copy(target, y)
