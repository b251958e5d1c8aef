"""Lowers a single node for given inputs: evaluates it on the host, or else records its dispatches as a plan."""

from __future__ import annotations

import enum
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.compiler.type_inference import check_inferred_type
from glbackend.core.lru_cache import LRUCache
from glbackend.core.tensor import Tensor, read_array
from glbackend.core.tuple_getter import TupleGetter, make_tuple_getter
from glbackend.errors import GLBackendError, UnsupportedError
from glbackend.gl.memory import Allocation
from glbackend.ir.graph import Node, TensorData, make_hashable
from glbackend.ops.errors import UNEXPECTED_ERRORS, add_node_context
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OP_DEFS, OpDef, OpProperty, as_list, call_op_function
from glbackend.runtime.plan import Plan
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime

_CACHE_CAPACITY = 4096
_MAX_EXTENT = 2**59  # NumPy refuses an array whose nonzero sizes have a larger product

type ValueKey = Hashable  # all that lowering depends on: a tensor's spec, or an array's dtype, shape and bytes
type NodeKey = tuple[Hashable, ...]  # a node's signature id, followed by the keys of its inputs


def make_value_key(data: TensorData | None) -> ValueKey:
    """Return the part of a cache key that stands for `data`. The key of a large array equals no other."""
    if isinstance(data, Tensor):
        return data.spec
    if data is None:
        return None
    return (data.dtype, data.shape, data.tobytes()) if data.size <= MAX_HOST_ELEMENTS else object()


class Placement(enum.Enum):
    """Where a shape-derived node runs, if that is not simply on the host where it can.

    It depends on the graph alone, since the host and the device may round differently.
    """

    HOST = enum.auto()  # a shape or a condition depends on its outputs, which are therefore downloaded
    DEVICE = enum.auto()  # its outputs' sizes depend on shapes, so they are data


class LoweredNode(NamedTuple):
    """A node, specialised for the keys of its inputs. Its outputs are those of `plan`, if any, and then `arrays`."""

    output_keys: tuple[ValueKey, ...]
    arrays: tuple[Any, ...]  # None for an omitted output
    plan: Plan | None = None
    get_operands: TupleGetter = make_tuple_getter()  # selects the plan's inputs from the node's, followed by `uploads`
    uploads: tuple[Allocation, ...] = ()


class NodeLowering:
    """Caches each lowered node, so that `onResize` runs only where a shape changed, and once for all structurally
    identical layers. Use it inside the context scope.

    A node is evaluated on the host only if no input has more than `max_host_elements` elements. `Recorder`
    describes `has_dynamic_shapes`.
    """

    def __init__(
        self, backend: Runtime, max_host_elements: float = MAX_HOST_ELEMENTS, *, has_dynamic_shapes: bool = False
    ) -> None:
        self.backend, self.has_dynamic_shapes = backend, has_dynamic_shapes
        self.placements: dict[Node, Placement] = {}
        self.cache: LRUCache[LoweredNode] = LRUCache(_CACHE_CAPACITY)
        self._max_host_elements = max_host_elements
        self._uploaded_arrays: LRUCache[Tensor] = LRUCache(_CACHE_CAPACITY // 2)
        self._signature_ids: dict[Hashable, int] = {}

    def run_node(self, node: Node, inputs: Sequence[TensorData | None]) -> list[TensorData]:
        """Compute the outputs of `node` now. The omitted outputs that the operator cannot compute are left out."""
        lowered = self.lower_node(node, inputs)
        outputs: list[Any] = (
            self._run_plan(node, lowered, inputs) if lowered.plan else [y for y in lowered.arrays if y is not None]
        )
        if self.backend.device.checked:
            for value, data in zip(node.outputs, outputs, strict=False):
                if value is not None:
                    check_inferred_type(value, data)
        return outputs

    def lower_node(self, node: Node, inputs: Sequence[TensorData | None], key: NodeKey | None = None) -> LoweredNode:
        """Evaluate or record `node`. If `key` is given and determines the result, `cache` keeps it under that key."""
        op_def = OP_DEFS[node.op]
        try:
            static_indices = op_def.get_static_indices(len(inputs), node.attributes)
            arguments = list(inputs)
            for index, x in enumerate(inputs):
                if isinstance(x, Tensor):
                    if index in static_indices:
                        arguments[index], key = read_array(x), None
                elif x is not None and x.size > MAX_HOST_ELEMENTS:
                    key = None
            placement = self.placements.get(node)
            lowered = None if placement is Placement.DEVICE else self._evaluate_on_host(node, op_def, arguments)
            if lowered is None:
                signature_id = key[0] if key else self.get_signature_id(node)
                lowered = self._lower_to_device(node, op_def, arguments, static_indices, signature_id)
                specs = lowered.plan.output_specs if lowered.plan else ()
                if placement is Placement.HOST and all(y.size <= MAX_HOST_ELEMENTS for y in specs):
                    key = None if any(isinstance(x, Tensor) for x in inputs) else key
                    lowered = _wrap_arrays(node, self.backend.read(self._run_plan(node, lowered, inputs)))
        except (GLBackendError, *UNEXPECTED_ERRORS) as error:
            raise add_node_context(node, error) from error
        return lowered if key is None else self.cache.get_or_create(key, lambda: lowered)

    def upload(self, data: TensorData) -> Tensor:
        """Return `data` on the device. Equal small arrays share one tensor."""
        if isinstance(data, Tensor):
            return data
        if data.size > MAX_HOST_ELEMENTS:
            return self.backend.tensor(data)
        return self._uploaded_arrays.get_or_create(make_value_key(data), lambda: self.backend.tensor(data))

    def get_signature_id(self, node: Node) -> int:
        """Return an id that is equal for nodes that compute the same function of their inputs."""
        return self._signature_ids.setdefault(
            (node.make_signature(), self.placements.get(node)), len(self._signature_ids)
        )

    def _evaluate_on_host(self, node: Node, op_def: OpDef, inputs: Sequence[TensorData | None]) -> LoweredNode | None:
        if op_def.evaluate is None:
            return None
        if OpProperty.READS_SHAPE_ONLY not in op_def.properties:
            for x in inputs:
                if x is not None and (isinstance(x, Tensor) or x.size > self._max_host_elements):
                    return None
        outputs = call_op_function(op_def.evaluate, inputs, node.attributes)
        if outputs is None:
            return None
        arrays = list(map(np.asarray, as_list(outputs)[: len(node.outputs)]))
        return _wrap_arrays(node, [y.copy() if _needs_copy(y, inputs) else y for y in arrays])

    def _run_plan(self, node: Node, lowered: LoweredNode, inputs: Sequence[TensorData | None]) -> list[Tensor]:
        _, _, plan, get_operands, uploads = lowered
        assert plan is not None
        operands = get_operands([*(x.allocation if isinstance(x, Tensor) else None for x in inputs), *uploads])
        allocations = run_node_plan(node, plan, operands)
        return [Tensor(self.backend, *pair) for pair in zip(plan.output_specs, allocations, strict=True)]

    def _lower_to_device(
        self, node: Node, op_def: OpDef, arguments: list[Any], static_indices: Sequence[int], signature_id: Hashable
    ) -> LoweredNode:
        """Upload the arrays that are not static inputs, so that one plan is valid for any values of theirs."""
        if op_def.lower is None:
            raise UnsupportedError(
                f"the operator runs only on the host, on constants and shapes of up to {MAX_HOST_ELEMENTS} elements"
            )
        if op_def.validate is not None:
            call_op_function(op_def.validate, arguments, node.attributes)
        key = [signature_id]
        operand_indices: list[int] = []
        uploads: list[Allocation] = []
        for index, x in enumerate(arguments):
            if x is None or index in static_indices:
                key.append(make_hashable(x))
                continue
            if isinstance(x, Tensor):
                operand_indices.append(index)
            else:
                operand_indices.append(len(arguments) + len(uploads))
                x = arguments[index] = self.upload(x)
                uploads.append(x.allocation)
            key.append(x.spec)
        lowered = self.cache.get_or_create(tuple(key), lambda: self._record_plan(node, list(arguments)))
        if not uploads:
            return lowered
        return LoweredNode(*lowered[:3], make_tuple_getter(*operand_indices), tuple(uploads))

    def _record_plan(self, node: Node, arguments: list[Any]) -> LoweredNode:
        specs = {index: x.spec for index, x in enumerate(arguments) if isinstance(x, Tensor)}

        def record_virtual(recorder: Recorder, virtual_tensors: list[Tensor]) -> list[Tensor]:
            for index, tensor in zip(specs, virtual_tensors, strict=True):
                arguments[index] = tensor
            return record_node(node, recorder, arguments)

        plan = Plan(self.backend, list(specs.values()), record_virtual, has_dynamic_shapes=self.has_dynamic_shapes)
        padding = make_output_padding(node, len(plan.output_specs))
        return LoweredNode((*plan.output_specs, *padding), padding, plan, make_tuple_getter(*specs))


def record_node(node: Node, recorder: Recorder, arguments: Sequence[Any]) -> list[Tensor]:
    """Record `node` for tensors, and for host arrays as its static inputs."""
    outputs = OP_DEFS[node.op].record(recorder, arguments, node.attributes)
    for y in outputs:
        if not y.size and math.prod(filter(None, y.shape)) > _MAX_EXTENT:
            raise UnsupportedError(f"the shape {list(y.shape)} is too large, even for an empty tensor")
    return outputs[: len(node.outputs)]


def _wrap_arrays(node: Node, arrays: Sequence[NDArray[Any]]) -> LoweredNode:
    padding = make_output_padding(node, len(arrays))
    return LoweredNode((*map(make_value_key, arrays), *padding), (*arrays, *padding))


def run_node_plan(node: Node, plan: Plan, operands: Sequence[Allocation]) -> tuple[Allocation, ...]:
    """Run the plan of a lowered `node`, and attribute any error to that node."""
    try:
        return plan.run(operands)
    except GLBackendError as error:
        raise add_node_context(node, error) from error


def make_output_padding(node: Node, computed_count: int) -> tuple[None, ...]:
    """Return None for each output of `node` beyond the computed ones, which must all be omitted."""
    if any(node.outputs[computed_count:]):
        raise UnsupportedError(f"only its first {computed_count} output(s) can be computed")
    return (None,) * (len(node.outputs) - computed_count)


def _needs_copy(output: NDArray[Any], inputs: Sequence[TensorData | None]) -> bool:
    """Results of small inputs are cached, so `output` must not be a view of one, which may be the caller's array."""
    return output.size <= MAX_HOST_ELEMENTS or any(
        isinstance(x, np.ndarray) and x.size <= MAX_HOST_ELEMENTS and np.may_share_memory(output, x) for x in inputs
    )
