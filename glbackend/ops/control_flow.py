"""If, Loop and Scan. The passes treat them as opaque nodes; the compiler inlines If, and the executor runs Loop.

The attribute `captured` counts a node's last inputs, which are also the last inputs of each of its subgraphs.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from glbackend.core.spec import DType
from glbackend.core.tensor import read_array
from glbackend.errors import GLBackendError, InvalidArgumentError, UnsupportedError
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, TensorData, Value
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

IF, LOOP = "If", "Loop"
MERGE = "glbackend.Merge"  # the output of an inlined If
RAISE = "glbackend.Subgraph"  # replaces a subgraph that could not be compiled; its messages start with this name


def read_condition(condition: TensorData | None) -> bool:
    if condition is None or condition.size != 1:
        raise InvalidArgumentError(f"a condition has one element, not {0 if condition is None else condition.size}")
    return bool(read_array(condition).item())


def get_captures(node: Node, subgraph: Graph) -> list[tuple[Value, Value]]:
    """Return each outer value that `node` captures, with the input of `subgraph` that receives it."""
    count = node.attributes["captured"]
    outer_values = filter(None, node.inputs[len(node.inputs) - count :])
    return list(zip(outer_values, subgraph.inputs[len(subgraph.inputs) - count :], strict=True))


def check_if(node: Node) -> None:
    for branch in node.subgraphs:
        input_count = len(branch.inputs) - node.attributes["captured"]
        if input_count or len(branch.outputs) != len(node.outputs):
            raise InvalidArgumentError(
                f"each branch must take no inputs and return {len(node.outputs)} output(s), "
                f"but one takes {input_count} and returns {len(branch.outputs)}"
            )


def check_loop(node: Node) -> None:
    body: Graph = node.attributes["body"]
    if not any(node.inputs[:2]):
        raise InvalidArgumentError("it has neither a trip count nor a condition, so it would never end")
    input_count = max(2, len(node.inputs))
    carried_count = input_count - node.attributes["captured"] - 2
    if input_count != len(body.inputs) or not 0 <= max(carried_count, len(node.outputs)) < len(body.outputs):
        raise InvalidArgumentError(_describe_body_mismatch(input_count, len(node.outputs), body))
    if not all(node.inputs[2:]):
        raise InvalidArgumentError(f"its loop-carried input {node.inputs.index(None, 2)} is missing")


def _describe_body_mismatch(input_count: int, output_count: int, body: Graph) -> str:
    return (
        f"its {input_count} input(s) and {output_count} output(s) do not match its body's "
        f"{len(body.inputs)} and {len(body.outputs)}"
    )


def select_branch[Data](recorder: Recorder | None, condition: TensorData, if_true: Data, if_false: Data) -> Data:
    """Only the selected value need exist. Nothing is recorded, so it may be a host array."""
    return if_true if read_condition(condition) else if_false


def _infer_merge_dtype(node: Node) -> DType | None:
    dtypes = {x.dtype for x in node.inputs[1:] if x}
    return dtypes.pop() if len(dtypes) == 1 else None


def _infer_merge_rank(node: Node) -> int | None:
    ranks = {x.rank for x in node.inputs[1:] if x}
    return ranks.pop() if len(ranks) == 1 else None


def raise_deferred_error(recorder: Recorder, *, error_type: type[GLBackendError], message: str) -> NoReturn:
    raise error_type(message)


def decompose_scan(
    builder: Builder,
    *inputs: Value,
    body: Graph,
    captured: int,
    num_scan_inputs: int,
    opset: int,
    output_count: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Value]:
    """Emit a Loop whose body gathers its elements from the sequences."""
    if opset < 9:
        return _decompose_batched_scan(builder, inputs, body, captured, num_scan_inputs, directions)
    end = len(inputs) - captured
    start = end - num_scan_inputs
    if not 0 <= start < end or len(body.inputs) != len(inputs) or len(body.outputs) < max(start, output_count):
        raise InvalidArgumentError(_describe_body_mismatch(len(inputs), output_count, body))
    input_axes = scan_input_axes or [0] * num_scan_inputs
    output_axes = scan_output_axes or [0] * (len(body.outputs) - start)
    sequences = _apply_directions(builder, inputs[start:end], input_axes, scan_input_directions)
    lengths = [
        builder.emit("Gather", builder.emit("Shape", x), builder.add_constant([axis]))
        for x, axis in zip(sequences, input_axes, strict=True)
    ]

    index, condition = Value(), Value()
    index.declared_shape = condition.declared_shape = ()
    captured_sequences = [Value() for _ in sequences]
    first_node = next(iter(body), None)
    for sequence, element, axis in zip(captured_sequences, body.inputs[start:end], input_axes, strict=True):
        element.declared_shape = None
        body.insert_node(Node("Gather", [sequence, index], [element], {"axis": axis}), first_node)
    body.inputs = [index, condition, *body.inputs[:start], *captured_sequences, *body.inputs[end:]]
    body.outputs = [condition, *body.outputs]
    body.declared_outputs.insert(0, None)

    loop_inputs = [builder.emit("Concat", *lengths, axis=0), None, *inputs[:start], *sequences, *inputs[end:]]
    attributes = {"body": body, "captured": captured + num_scan_inputs, "stack_axes": tuple(output_axes)}
    outputs = builder.emit_outputs(LOOP, len(body.outputs) - 1, *loop_inputs, **attributes)
    return outputs[:start] + _apply_directions(builder, outputs[start:], output_axes, scan_output_directions)


def _apply_directions(
    builder: Builder, values: Sequence[Value], axes: Sequence[int], directions: Sequence[int]
) -> list[Value]:
    def reverse_axis(value: Value, axis: int) -> Value:
        arguments = (-1, np.iinfo(np.int64).min, axis, -1)
        return builder.emit("Slice", value, *(builder.add_constant([argument]) for argument in arguments))

    triples = zip(values, axes, directions or [0] * len(values), strict=True)
    return [reverse_axis(value, axis) if is_reversed else value for value, axis, is_reversed in triples]


def _decompose_batched_scan(
    builder: Builder, inputs: Sequence[Value], body: Graph, captured: int, scan_count: int, directions: Sequence[int]
) -> list[Value]:
    """In opset 8 every value has a batch axis: emit a Scan over that axis, whose body is a Scan of opset 9."""
    if inputs[0] is not None:
        raise UnsupportedError("the input sequence_lens of opset 8 is not supported")
    elements, results = [Value() for _ in inputs[1:]], [Value() for _ in body.outputs]
    attributes = {"captured": captured, "num_scan_inputs": scan_count, "scan_input_directions": directions}
    batch_body = Graph(elements)
    batch_body.insert_node(Node("Scan", elements, results, {"body": body, **attributes}))
    batch_body.outputs = results
    batch_body.declared_outputs = [None] * len(results)
    return builder.emit_outputs(
        "Scan", len(results), *inputs[1:], body=batch_body, captured=captured, num_scan_inputs=len(elements) - captured
    )


# NONDETERMINISTIC keeps these from being folded or merged. Their output types depend on the run, and stay unknown.
register_op(OpDef(IF, properties=OpProperty.NONDETERMINISTIC))
register_op(OpDef(LOOP, properties=OpProperty.NONDETERMINISTIC))
register_op(OpDef(RAISE, lower=raise_deferred_error, properties=OpProperty.NONDETERMINISTIC))
register_op(OpDef("Scan", decompose=decompose_scan))
register_op(
    OpDef(
        MERGE,
        lower=select_branch,
        static_inputs=("condition",),
        dtype=_infer_merge_dtype,
        rank=_infer_merge_rank,
        properties=OpProperty.ANY_LAYOUT,
    )
)
