"""Writing into a copy of a tensor at indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from glbackend.core.arguments import validate_choice, validate_integer
from glbackend.core.integer_math import ceil_div, maximum
from glbackend.core.spec import BOOL, INT32, INT64, Shape, TensorSpec
from glbackend.core.symbolic.values import apply_function
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.codegen import generate_functions
from glbackend.executions.indexing.indices import (
    Indices,
    get_tuple_extents,
    make_element_indices,
    make_tuple_indices,
    validate_element_indices,
    validate_indices,
)
from glbackend.executions.indexing.lookup import record_lookup
from glbackend.executions.indexing.range import GLRange
from glbackend.executions.reduce.combine import get_accumulator_dtype, make_combine_expressions
from glbackend.executions.sort.sort import record_sort
from glbackend.runtime.execution import Execution
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor

_REDUCE_OPS = {"add": "sum", "mean": "sum", "mul": "prod", "max": "max", "min": "min"}
_BOOLEAN_REDUCE_OPS = {"sum": "max", "prod": "min"}
_MIN_CHUNK_SIZE = 256  # in updates
SCATTER_REDUCTIONS = ("none", *_REDUCE_OPS)


class GLScatter(Execution):
    """Return a copy of `x` with `updates` written at `indices`. The inputs are `[x, indices, updates]`.

    Updates with the same index are applied in a fixed order, so the result is deterministic. Indices are as in
    `GLGather`. If `updates` is empty, `outputs_for` returns `x` itself.

    Args:
        backend: The backend that owns the tensors.
        axis: The axis that the indices address, in the mode "elements".
        mode: "elements" writes single elements, like `numpy.put_along_axis` without broadcasting. "nd" reads the last
            axis of `indices` as coordinates along the leading axes of `x`, like ONNX's ScatterND.
        reduction: "none" keeps the last update. "add", "mul", "max", "min" and "mean" combine an element of `x` with
            all its updates.

    Raises:
        InvalidArgumentError: If an argument is invalid or does not apply to `mode`, or if the inputs do not fit.
    """

    input_count = 3

    def __init__(self, backend: Runtime, axis: int = 0, mode: str = "elements", reduction: str = "none") -> None:
        super().__init__(backend)
        self.axis, self.mode = validate_integer("axis", axis), validate_choice("mode", mode, ("elements", "nd"))
        self.reduction = validate_choice("reduction", reduction, SCATTER_REDUCTIONS)
        if mode == "nd" and axis:
            raise InvalidArgumentError(f"axis must be 0 in mode 'nd', not {axis}")

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, indices, updates = inputs
        if self.mode == "elements":
            validate_updates(x, updates, indices.shape)
            validate_element_indices(indices, x.shape, self.axis)
        else:
            extents = get_tuple_extents(x.shape, indices.shape)
            validate_updates(x, updates, indices.shape[:-1] + x.shape[len(extents) :])
            validate_indices(indices, extents)
        if self.reduction == "mean" and x.dtype == BOOL and updates.size:
            raise InvalidArgumentError("reduction 'mean' requires a numeric dtype, not bool")
        return [x.to_contiguous()]

    def get_output_views(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        x, _, updates = inputs
        return [x] if not updates.size and self.output_specs([tensor.spec for tensor in inputs]) == [x.spec] else None

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        # Both modes read x and the updates as rows, and each index or tuple selects the target row of an update.
        (x, index_tensor, updates), (y,) = inputs, outputs
        if self.mode == "elements":
            indices, row_length = make_element_indices("ScatterElements", index_tensor, x.shape, self.axis), 1
        else:
            extents = get_tuple_extents(x.shape, index_tensor.shape)
            indices = make_tuple_indices("ScatterND", index_tensor, extents)
            row_length = math.prod(x.shape[len(extents) :])
        if not updates.size:
            self.copy(x, y)
        elif self.reduction == "none":
            record_replacement(self, x, indices, updates, y, row_length)
        else:
            sorted_updates = self._sort_updates(indices, updates.size // row_length, x.size // row_length)
            self._record_reduction(x, {**sorted_updates, "updates": updates}, y, row_length)

    def _sort_updates(self, indices: Indices, update_count: int, row_count: int) -> dict[str, Tensor]:
        """Sort the updates by target row, and return the tensors that indexing/scatter_accumulator.glsl describes."""
        targets, keys, order = (self.scratch((1, update_count, 1), INT32) for _ in range(3))
        _record_targets(self, indices, update_count, "targets", targets)
        record_sort(self, targets.view_with_shape(1, update_count, 1, 1), order, keys)
        segments = self.apply(GLRange(self.backend, (row_count, 2), np.int32(0)))
        self.dispatch(
            "indexing/scatter_segments.comp", reads={"keys": keys}, writes={"segments": segments}, threads=update_count
        )
        return {"keys": keys, "order": order, "segments": segments}

    def _record_reduction(self, x: Tensor, reads: dict[str, Tensor], y: Tensor, row_length: int) -> None:
        op, is_mean, is_float = _REDUCE_OPS[self.reduction], self.reduction == "mean", x.dtype.kind == "f"
        dtype = INT64 if is_mean and not is_float else get_accumulator_dtype(x.dtype)
        combine = make_combine_expressions(_BOOLEAN_REDUCE_OPS.get(op, op) if x.dtype == BOOL else op, dtype)["combine"]
        code = generate_functions({"combine": combine}, [dtype, dtype], self.backend.device)
        # With chunks of √n updates, no invocation runs more than 2√n iterations, even if all have the same target.
        update_count = reads["keys"].size
        chunk_size = maximum(_MIN_CHUNK_SIZE, apply_function(math.isqrt, update_count, minimum=0))
        partials = self.scratch((ceil_div(update_count, chunk_size), row_length, 1 + is_mean), dtype)
        params = {**code.params, "row_length": Divisor(row_length), "chunk_size": Divisor(chunk_size), "size": y.size}
        arguments: dict[str, Any] = {
            "defines": {"MEAN": is_mean, "IS_FLOAT": is_float, "IS_64_BIT": x.dtype.itemsize == 8},
            "params": params,
            "snippets": {"expressions": code.text},
        }
        if update_count > chunk_size:
            self.dispatch(
                "indexing/scatter_chunks.comp", reads=reads, writes={"partials": partials},
                threads=partials.shape[0] * row_length, **arguments,
            )  # fmt: skip
        self.dispatch(
            "indexing/scatter_reduce.comp", reads={**reads, "partials": partials, "x": x}, writes={"y": y},
            groups=ceil_div(y.size, 256), **arguments,
        )  # fmt: skip


def validate_updates(x: TensorSpec, updates: TensorSpec, expected_shape: Shape) -> None:
    if (updates.shape, updates.dtype) != (expected_shape, x.dtype):
        raise InvalidArgumentError(f"updates must be {x.dtype}{list(expected_shape)}, not {updates}")


def record_replacement(
    recorder: Recorder, x: Tensor | None, indices: Indices, updates: Tensor, y: Tensor, row_length: int
) -> None:
    """Fill each row of `y` with its last update. A row without one is copied from `x`, or is zero."""
    last_updates = recorder.apply(GLRange(recorder.backend, (y.size // row_length,), np.uint32(0)))
    _record_targets(recorder, indices, updates.size // row_length, "last_updates", last_updates)
    record_lookup(
        recorder, "indexing/scatter_replace.comp", updates, y, {"row_length": Divisor(row_length)},
        run_length=row_length, indices=Indices(last_updates), fallback=x,
    )  # fmt: skip


def _record_targets(recorder: Recorder, indices: Indices, update_count: int, output_name: str, output: Tensor) -> None:
    arguments = indices.make_arguments(recorder.backend)
    arguments.writes[output_name] = output
    arguments.defines["FIND_LAST_UPDATES"] = output_name == "last_updates"
    recorder.dispatch("indexing/scatter_targets.comp", threads=update_count, **arguments._asdict())
