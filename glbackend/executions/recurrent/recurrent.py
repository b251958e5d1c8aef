"""The recurrence of RNN, GRU and LSTM layers, over inputs that are already projected."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from glbackend.core.integer_math import ceil_div, minimum, round_up
from glbackend.core.spec import BOOL, FLOAT32, TensorSpec, compute_strides
from glbackend.core.symbolic.values import find_table, specialize
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.codegen import generate_function
from glbackend.executions.gemm.matmul import GLMatMul
from glbackend.executions.recurrent.cell import RecurrentCell
from glbackend.executions.recurrent.strategies import (
    FUSED_STEPS,
    FUSED_TILE_BATCH,
    PERSISTENT,
    UNFUSED_STEPS,
    rank_strategies,
)
from glbackend.runtime.execution import Execution
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.accessors import get_glsl_type, get_glsl_vec4_type
from glbackend.shader.params import Divisor, Param

# Tensors, by their names in recurrent/cell.glsl.
OPTIONAL_INPUTS = ("bias", "lengths", "initial_hidden", "initial_cell", "peepholes")
_FINAL_STATES = ("final_hidden", "final_cell")
_CELL_TENSORS = ("projected", *OPTIONAL_INPUTS, *_FINAL_STATES)

_MAX_DISPATCHED_STEPS = 1_000_000  # each has its own dispatches, and the plan holds them all
# For recurrent/persistent.comp.
_MAX_SHARED_BYTES = 2**13  # gives 512 invocations; more leave too few registers for each
_MIN_SLICE_K = 16
_MAX_REGISTER_BYTES, _MAX_REGISTER_VEC4S = 2**17, 24  # of weights in registers: in a workgroup, and in an invocation
# For recurrent/fused_step.comp.
_FUSED_TILE_UNITS, _MAX_UNROLL = 8, 12


class GLRecurrent(Execution):
    """Maps [projected, *weights, *optional inputs] to y and the final states, in ONNX's layouts.

    `projected` is X·Wᵀ for all steps. Each stage has `weights` of shape [directions, hidden, gates × hidden], with
    rows padded to a multiple of four. `optional_names` lists which of `OPTIONAL_INPUTS` follow.
    """

    def __init__(self, backend: Runtime, cell: RecurrentCell, optional_names: Sequence[str]) -> None:
        super().__init__(backend)
        self._cell, self._optional_names = cell, optional_names

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        cell, projected, hidden_size = self._cell, inputs[0], inputs[1].shape[1]
        step_count, batch_size = cell.get_sequence_sizes(projected.shape)
        state = TensorSpec(cell.get_state_shape(batch_size, hidden_size), projected.dtype)
        y_shape = list(state.shape)
        y_shape.insert(cell.batch_first, step_count)
        return [TensorSpec(tuple(y_shape), projected.dtype), *[state] * (1 + (cell.gate_count == 4))]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if outputs[1].size:
            end = 1 + len(self._cell.stage_gates)
            reads = {"projected": inputs[0], **dict(zip(self._optional_names, inputs[end:], strict=True))}
            _LayerRecorder(self, self._cell, reads, inputs[1:end], outputs).record_layer()


class _LayerRecorder:
    """Records one layer's dispatches, by any of the strategies."""

    def __init__(
        self,
        recorder: Recorder,
        cell: RecurrentCell,
        reads: Mapping[str, Tensor],
        weights: Sequence[Tensor],
        outputs: Sequence[Tensor],
    ) -> None:
        self._recorder, self._cell, self._reads, self._weights = recorder, cell, reads, weights
        self._y, self._final_states = outputs[0], dict(zip(_FINAL_STATES, outputs[1:], strict=False))
        projected = reads["projected"]
        self._dtype = np.promote_types(projected.dtype, FLOAT32)
        self._step_count, self._batch_size = cell.get_sequence_sizes(projected.shape)
        self._hidden_size = weights[0].shape[1]
        self._sequence_count = cell.direction_count * self._batch_size

        code = generate_function(cell.activations, [self._dtype, BOOL, BOOL, BOOL], recorder.backend.device)
        self._snippets = {"activations": code.text}
        # The shaders take strides in the order time, direction, batch, whatever the layout.
        leading_axes = slice(1, None, -1) if cell.batch_first else slice(2)
        y_axes = (1, 2, 0) if cell.batch_first else (0, 1, 2)
        self._params: dict[str, Param] = {
            **code.params,
            "step_count": self._step_count,
            "batch": Divisor(self._batch_size),
            "hidden_size": Divisor(self._hidden_size),
            "forward_directions": cell.forward_direction_count,
            "unit_count": self._sequence_count * self._hidden_size,
            "projected_strides": compute_strides((*projected.shape[:2], cell.direction_count))[leading_axes],
            "state_strides": compute_strides(outputs[1].shape)[leading_axes],
            "y_strides": [compute_strides(self._y.shape)[axis] for axis in y_axes],
        }

    def record_layer(self) -> None:
        cell, device = self._cell, self._recorder.backend.device
        weight_bytes = sum(x.size * x.dtype.itemsize for x in self._weights) // cell.direction_count
        candidates = rank_strategies(self._get_supported_strategies(), device, cell, self._batch_size, weight_bytes)
        key = (cell.stage_gates, cell.direction_count, self._batch_size, self._hidden_size, self._dtype.name)
        strategy = self._recorder.choose("recurrent", key, candidates)
        if strategy == PERSISTENT:
            self._record_persistent()
        else:
            self._record_stepwise(self._record_fused_steps if strategy == FUSED_STEPS else self._record_unfused_steps)

    def _get_supported_strategies(self) -> list[str]:
        device, strategies = self._recorder.backend.device, [UNFUSED_STEPS]
        if device.software:
            return strategies
        loop_limit, slice_count = device.loop_limit or math.inf, self._get_slice_count()
        buffer_count = len(self._reads) + len(self._weights) + 1 + len(self._final_states)
        iteration_count = (self._step_count + 1) * (2 * self._hidden_size + 8 * slice_count + 64)
        if slice_count and buffer_count <= device.max_buffers and iteration_count <= loop_limit:
            strategies.append(PERSISTENT)
        if self._dtype == FLOAT32 and 2 * self._hidden_size <= loop_limit:
            strategies.append(FUSED_STEPS)
        return strategies

    def _get_slice_count(self) -> int:
        """Return the sliced-K count of recurrent/persistent.comp, or 0 if the layer does not fit a workgroup."""
        max_threads = min(self._recorder.backend.device.max_local_size, _MAX_SHARED_BYTES // (4 * self._dtype.itemsize))
        slice_count = min(max_threads // (self._weights[0].shape[2] // 4), ceil_div(self._hidden_size, _MIN_SLICE_K))
        return slice_count if self._hidden_size <= max_threads else 0

    def _record_persistent(self) -> None:
        hidden_size, row_vec4s, slice_count = self._hidden_size, self._weights[0].shape[2] // 4, self._get_slice_count()
        reads = {**self._reads, **{f"weights{stage}": x for stage, x in enumerate(self._weights)}}
        writes = {"y": self._y, **self._final_states}
        local_size = round_up(max(hidden_size, slice_count * row_vec4s), 32)
        register_vec4s = min(_MAX_REGISTER_VEC4S, _MAX_REGISTER_BYTES // (4 * self._dtype.itemsize * local_size))
        self._recorder.dispatch(
            "recurrent/persistent.comp",
            reads=reads,
            writes=writes,
            defines={
                **self._make_defines(reads, writes),
                "T4": get_glsl_vec4_type(self._dtype),
                "HIDDEN": hidden_size,
                "SLICES": slice_count,
                "REGISTER_VEC4S": min(ceil_div(hidden_size, slice_count), register_vec4s),
            },
            params=self._params,
            snippets=self._snippets,
            groups=self._sequence_count,
            local_size=local_size,
        )

    def _record_stepwise(self, record_steps: Callable[[Mapping[str, Tensor], Tensor], None]) -> None:
        """Initialise the state tensor of recurrent/state.glsl, call `record_steps`, and store the final states."""
        if self._step_count > _MAX_DISPATCHED_STEPS:
            raise UnsupportedError(f"{self._step_count:,} steps are over the limit of {_MAX_DISPATCHED_STEPS:,}")
        initial_states = {name: x for name, x in self._reads.items() if name.startswith("initial")}
        step_reads = {name: x for name, x in self._reads.items() if name not in initial_states}
        state = self._recorder.scratch((4, self._sequence_count, self._hidden_size), self._dtype)
        self._dispatch_stage(-1, initial_states, {"state": state})
        record_steps(step_reads, state)
        lengths = {name: x for name, x in step_reads.items() if name == "lengths"}
        self._dispatch_stage(len(self._weights), {**lengths, "state": state}, self._final_states)

    def _record_unfused_steps(self, reads: Mapping[str, Tensor], state: Tensor) -> None:
        recorder, leading_shape = self._recorder, (self._cell.direction_count, self._batch_size)
        results = [recorder.scratch((*leading_shape, weights.shape[2]), self._dtype) for weights in self._weights]
        operands = state.view(TensorSpec((*leading_shape, self._hidden_size), self._dtype))
        # Every step repeats the same GEMMs.
        gemm_dispatches = [
            GLMatMul(recorder.backend).record([operands, weights], [result], recorder.has_dynamic_shapes)
            for weights, result in zip(self._weights, results, strict=True)
        ]
        writes = {"state": state, "y": self._y}
        for step in self._iterate_steps():
            for stage, result in enumerate(results):
                recorder.dispatches += gemm_dispatches[stage]
                stage_reads = {**reads, "gemm_result": result}
                self._dispatch_stage(stage, stage_reads, writes, step_index=step, gemm_result_stride=result.shape[-1])

    def _record_fused_steps(self, reads: Mapping[str, Tensor], state: Tensor) -> None:
        tile_batch, writes = specialize(min(self._batch_size, FUSED_TILE_BATCH)), {"state": state, "y": self._y}
        unit_tiles, batch_tiles = ceil_div(self._hidden_size, _FUSED_TILE_UNITS), ceil_div(self._batch_size, tile_batch)
        shared_bytes = 4 * self._cell.gate_count * tile_batch * _FUSED_TILE_UNITS * (64 + 1)  # with 64 slices
        slice_count = 64 if shared_bytes <= self._recorder.backend.device.max_shared_bytes else 32
        slice_k = ceil_div(self._hidden_size, slice_count)
        defines = {
            **self._make_defines(reads, writes),
            "TILE_UNITS": _FUSED_TILE_UNITS,
            "TILE_BATCH": tile_batch,
            "UNROLL": ceil_div(slice_k, ceil_div(slice_k, _MAX_UNROLL)),
        }
        params = {**self._params, "unit_tile_count": Divisor(unit_tiles), "batch_tile_count": Divisor(batch_tiles)}
        read_offset, write_offset = 0, 3 * self._sequence_count * self._hidden_size
        for step in self._iterate_steps():
            for stage, weights in enumerate(self._weights):
                self._recorder.dispatch(
                    "recurrent/fused_step.comp",
                    reads={**reads, "weights": weights},
                    writes=writes,
                    defines={**defines, "STAGE": stage},
                    params={
                        **params, "step_index": step, "weight_stride": weights.shape[2],
                        "read_offset": read_offset, "write_offset": write_offset,
                    },
                    snippets=self._snippets,
                    groups=self._cell.direction_count * batch_tiles * unit_tiles,
                    local_size=_FUSED_TILE_UNITS * slice_count,
                )  # fmt: skip
                read_offset, write_offset = write_offset, read_offset

    def _iterate_steps(self) -> Iterator[int]:
        """Yield the index of each step to record.

        A symbolic step count is rounded up to its bucket, and the dispatches of the surplus steps get no workgroups.
        """
        recorder, step_count = self._recorder, self._step_count
        if not (recorder.has_dynamic_shapes and find_table(step_count)):
            yield from range(step_count)
            return
        for step in range(specialize(recorder.round_to_bucket(step_count))):
            start = len(recorder.dispatches)
            yield step
            is_active = minimum(step + 1, step_count) - minimum(step, step_count)
            recorder.dispatches[start:] = [
                dispatch._replace(group_count=dispatch.group_count * is_active, flops=dispatch.flops * is_active)
                for dispatch in recorder.dispatches[start:]
            ]

    def _dispatch_stage(
        self, stage: int, reads: Mapping[str, Tensor], writes: Mapping[str, Tensor], **params: Param
    ) -> None:
        self._recorder.dispatch(
            "recurrent/step.comp",
            reads=reads,
            writes=writes,
            defines={**self._make_defines(reads, writes), "STAGE": stage},
            params={**self._params, **params, "read_offset": 0, "write_offset": 0},
            snippets=self._snippets,
            threads=self._sequence_count * self._hidden_size,
            local_size=64,
        )

    def _make_defines(self, reads: Mapping[str, Tensor], writes: Mapping[str, Tensor]) -> dict[str, object]:
        return {
            **{f"HAS_{name}": name in reads or name in writes for name in _CELL_TENSORS},
            "T": get_glsl_type(self._dtype),
            "GATES": self._cell.gate_count,
            "STAGES": len(self._cell.stage_gates),
            "COUPLED": self._cell.couples_input_and_forget,
        }
