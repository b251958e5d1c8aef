"""RNN, GRU and LSTM: one GEMM projects the inputs of all steps, and the recurrence runs over its result."""

from collections.abc import Sequence

from glbackend.core.integer_math import round_up
from glbackend.core.spec import INT32, TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.indices import record_range_check
from glbackend.executions.recurrent.cell import RecurrentCell
from glbackend.executions.recurrent.recurrent import OPTIONAL_INPUTS, GLRecurrent
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.recurrent.activations import make_activations_expression
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

_PACK_RECURRENCE = "glbackend.PackRecurrence"
_RECURRENT_LAYER = "glbackend.RecurrentLayer"
_DIRECTION_COUNTS = {"forward": (1, 1), "reverse": (0, 1), "bidirectional": (1, 2)}  # forward, and total


def _make_recurrent_op_def(op: str, gate_count: int, default_activations: Sequence[str]) -> OpDef:
    def decompose(
        builder: Builder,
        x: Value,
        w: Value,
        r: Value,
        *optional_inputs: Value | None,
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        activations: Sequence[str] = (),
        clip: float | None = None,
        direction: str = "forward",
        hidden_size: int | None = None,
        input_forget: int = 0,
        layout: int = 0,
        linear_before_reset: int = 0,
    ) -> list[Value]:
        if direction not in _DIRECTION_COUNTS:
            raise InvalidArgumentError(f"direction must be forward, reverse or bidirectional, got {direction!r}")
        forward_count, direction_count = _DIRECTION_COUNTS[direction]
        count_per_direction = len(default_activations)
        count = direction_count * count_per_direction
        names = activations or [*default_activations] * direction_count
        if len(names) not in (count, 2 * count_per_direction):  # RNN's schema has two by default
            raise InvalidArgumentError(f"activations must list {count} names, got {list(names)}")
        expression = make_activations_expression(
            names[:count], count_per_direction, activation_alpha, activation_beta, clip
        )
        # A GRU that resets before its GEMM needs the reset gates of all units first.
        stage_gates = (2, 1) if op == "GRU" and not linear_before_reset else (gate_count,)
        cell = RecurrentCell(stage_gates, forward_count, direction_count, bool(layout), bool(input_forget), expression)
        projected = builder.emit("MatMul", x, builder.emit("Transpose", builder.emit("Flatten", w, axis=2)))
        packed = builder.emit_outputs(
            _PACK_RECURRENCE, len(stage_gates), r, stage_gates=stage_gates, hidden_size=hidden_size
        )
        weights = [*packed, None][:2]
        output_count = 3 if op == "LSTM" else 2
        return builder.emit_outputs(_RECURRENT_LAYER, output_count, projected, *weights, *optional_inputs, cell=cell)

    return OpDef(op, decompose=decompose)


def lower_pack_recurrence(
    recorder: Recorder, r: Tensor, *, stage_gates: Sequence[int], hidden_size: int | None
) -> list[Tensor]:
    """Return each stage's part of R, transposed, with its rows padded to a multiple of four."""
    hidden_size = hidden_size or (r.shape[-1] if r.ndim else 0)
    if r.shape[1:] != (sum(stage_gates) * hidden_size, hidden_size):
        raise InvalidArgumentError(
            f"R of shape {list(r.shape)} does not fit {sum(stage_gates)} gate(s) of hidden_size {hidden_size}"
        )
    packed, start = [], 0
    for gate_count in stage_gates:
        row_length = gate_count * hidden_size
        rows = StridedView.from_tensor(r).slice_axis(1, start, row_length).permute_axes((0, 2, 1))
        spec = TensorSpec(rows.shape, r.dtype).with_packing(max(4, round_up(row_length, 4)), 2)
        packed.append(recorder.convert(rows, spec))
        start += row_length
    return packed


def lower_recurrent_layer(
    recorder: Recorder,
    projected: Tensor,
    weights: Tensor,
    second_weights: Tensor | None = None,
    *optional_inputs: Tensor | None,
    cell: RecurrentCell,
) -> list[Tensor]:
    inputs = {
        name: recorder.convert(x) for name, x in zip(OPTIONAL_INPUTS, optional_inputs, strict=False) if x is not None
    }
    _check_layer_inputs(cell, projected, weights, inputs)
    if "lengths" in inputs:
        record_range_check(recorder, inputs["lengths"], cell.get_sequence_sizes(projected.shape)[0], "sequence_lens")
    padded_weights = [
        x.view_as_stored().view_with_shape(*x.shape[:2], x.packing) for x in (weights, second_weights) if x is not None
    ]
    execution = GLRecurrent(recorder.backend, cell, list(inputs))
    return recorder.apply_all(execution, [projected, *padded_weights, *inputs.values()])


def _check_layer_inputs(cell: RecurrentCell, projected: Tensor, weights: Tensor, inputs: dict[str, Tensor]) -> None:
    direction_count, hidden_size, dtype = cell.direction_count, weights.shape[1], weights.dtype
    if weights.shape[0] != direction_count or projected.shape[2:] != (direction_count * cell.gate_count * hidden_size,):
        raise InvalidArgumentError(f"X, W and R do not fit {direction_count} direction(s) of hidden_size {hidden_size}")
    if projected.dtype.kind != "f" or dtype != projected.dtype:
        raise InvalidArgumentError(f"X and R must have one floating-point dtype, got {projected.dtype} and {dtype}")
    _, batch_size = cell.get_sequence_sizes(projected.shape)
    state = TensorSpec(cell.get_state_shape(batch_size, hidden_size), dtype)
    expected = {
        "bias": ("B", TensorSpec((direction_count, 2 * cell.gate_count * hidden_size), dtype)),
        "lengths": ("sequence_lens", TensorSpec((batch_size,), INT32)),
        "initial_hidden": ("initial_h", state),
        "initial_cell": ("initial_c", state),
        "peepholes": ("P", TensorSpec((direction_count, 3 * hidden_size), dtype)),
    }
    for name, x in inputs.items():
        onnx_name, spec = expected[name]
        if x.spec != spec:
            raise InvalidArgumentError(f"{onnx_name} must be {spec}, got {x.spec}")


register_op(_make_recurrent_op_def("RNN", 1, ["Tanh"]))
register_op(_make_recurrent_op_def("GRU", 3, ["Sigmoid", "Tanh"]))
register_op(_make_recurrent_op_def("LSTM", 4, ["Sigmoid", "Tanh", "Tanh"]))
register_op(OpDef(_PACK_RECURRENCE, lower=lower_pack_recurrence, dtype=input_dtype(), rank=3))
register_op(
    OpDef(
        _RECURRENT_LAYER,
        lower=lower_recurrent_layer,
        dtype=input_dtype(),
        rank=[4, 3, 3],
        properties=OpProperty.ANY_LAYOUT,
    )
)
