"""A dataflow graph in SSA form, with use-def edges."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import DType, Shape, TensorSpec
from glbackend.core.tensor import Tensor

type TensorData = Tensor | NDArray[Any]  # on the device, or on the host

# The attribute that divides a node's trailing inputs into named groups: a tuple of (name, input count) pairs.
INPUT_GROUPS = "input_groups"


class Value:
    """A graph input, a constant, or one output of a node. `dtype` and `rank` are None where they are unknown."""

    __slots__ = (
        "constant",
        "consumers",
        "declared_shape",
        "dtype",
        "has_dynamic_shape",
        "is_shape_derived",
        "name",
        "producer",
        "rank",
    )

    def __init__(self, name: str = "", dtype: DType | None = None, rank: int | None = None) -> None:
        self.name = name  # for messages; it need not be unique
        self.dtype, self.rank = dtype, rank
        self.declared_shape: Shape | None = None  # of a graph input with fixed sizes; a hint, not enforced
        self.has_dynamic_shape = True  # of a graph input: whether kernels should expect new sizes in every run
        self.constant: TensorData | None = None
        self.is_shape_derived = False  # whether it follows from constants and shapes alone, so a plan can compute it
        self.producer: Node | None = None
        self.consumers: dict[Node, None] = {}  # an ordered set; it includes the graph's return node

    def set_constant(self, data: TensorData) -> None:
        """Make a value without a producer hold `data`."""
        self.constant, self.dtype, self.rank, self.is_shape_derived = data, data.dtype, data.ndim, True

    @property
    def sole_consumer(self) -> Node | None:
        """The one node that uses the value; None if there are several, or if the value is a graph output."""
        if len(self.consumers) != 1:
            return None
        (consumer,) = self.consumers
        return None if consumer.op == RETURN else consumer

    def get_producer(self, op: str) -> Node | None:
        """Return the producer if its operator is `op`."""
        return self.producer if self.producer is not None and self.producer.op == op else None

    def replace_uses(self, replacement: Value) -> None:
        """Make every consumer, and the graph's outputs, use `replacement` instead."""
        for node in list(self.consumers) if replacement is not self else ():
            node.set_inputs(
                [replacement if value is self else value for value in node.inputs],
                [(replacement if value is self else value, expected) for value, expected in node.conditions],
            )

    def __repr__(self) -> str:
        return f"<Value {self.name!r} of {self.producer}>" if self.producer else f"<Value {self.name!r}>"


def make_constant(data: TensorData, name: str = "") -> Value:
    """Return a value that holds `data`. The data lives as long as a node uses the value."""
    value = Value(name)
    value.set_constant(data)
    return value


class Node:
    """One application of an operator. None stands for an optional input or output that is omitted."""

    __slots__ = (
        "_next", "_previous", "attributes", "conditions", "inputs", "name", "op", "outputs", "unsupported_reason",
    )  # fmt: skip

    def __init__(
        self,
        op: str,
        inputs: Iterable[Value | None],
        outputs: Iterable[Value | None],
        attributes: Mapping[str, Any] = {},
        name: str = "",
    ) -> None:
        self.op, self.name, self.attributes = op, name, dict(attributes)
        self.unsupported_reason = ""  # set by the importer where the model file shows that the node cannot run
        self.inputs: tuple[Value | None, ...] = ()  # change both through `set_inputs`
        self.conditions: tuple[tuple[Value, bool], ...] = ()  # it runs only if each value has the given truth value
        self.outputs = tuple(outputs)
        self._previous = self._next = _NO_NODE  # its neighbours, while it is in a graph
        for value in filter(None, self.outputs):
            value.producer = self
        self.set_inputs(inputs)

    @property
    def output(self) -> Value:
        """The first output."""
        assert self.outputs[0] is not None
        return self.outputs[0]

    @property
    def used_values(self) -> list[Value]:
        """The inputs that are not omitted, followed by the conditions."""
        values = list(filter(None, self.inputs))
        return values + [value for value, _ in self.conditions] if self.conditions else values

    @property
    def positional_inputs(self) -> Sequence[Value | None]:
        """The inputs that are in no named group."""
        return split_input_groups(self.inputs, self.attributes)[0] if INPUT_GROUPS in self.attributes else self.inputs

    @property
    def subgraphs(self) -> list[Graph]:
        return [value for value in self.attributes.values() if isinstance(value, Graph)]

    @property
    def is_removed(self) -> bool:
        return self._next is _NO_NODE

    def get_input(self, index: int) -> Value | None:
        """Return positional input `index`, or None if it is omitted."""
        inputs = self.positional_inputs
        return inputs[index] if index < len(inputs) else None

    def get_group(self, name: str) -> Sequence[Value | None]:
        """Return the inputs of the group `name`; none if the node has no such group."""
        return split_input_groups(self.inputs, self.attributes)[1].get(name, ())

    def set_inputs(
        self, inputs: Iterable[Value | None], conditions: Iterable[tuple[Value, bool]] | None = None
    ) -> None:
        """Replace the inputs and, if given, the conditions, and update the use-def edges."""
        inputs, conditions = tuple(inputs), self.conditions if conditions is None else tuple(conditions)
        for value in self.used_values:
            value.consumers.pop(self, None)
        self.inputs, self.conditions = inputs, conditions
        for value in self.used_values:
            value.consumers[self] = None

    def set_input(self, index: int, value: Value | None) -> None:
        self.set_inputs([*self.inputs[:index], value, *self.inputs[index + 1 :]])

    def set_outputs(self, outputs: Iterable[Value | None]) -> None:
        """Make a node that has no outputs yet the producer of `outputs`."""
        self.outputs = tuple(outputs)
        for value in filter(None, self.outputs):
            value.producer = self

    def make_signature(self) -> Hashable:
        """Return a key that is equal for nodes that compute the same function of their inputs."""
        attributes = tuple((name, make_hashable(value)) for name, value in sorted(self.attributes.items()))
        return self.op, tuple(value is not None for value in self.outputs), attributes

    def __str__(self) -> str:
        op = self.op.removeprefix("glbackend.")
        return f"{op} node {self.name!r}" if self.name else f"{op} node"


RETURN = "glbackend.Return"
_NO_NODE = object.__new__(Node)  # a sentinel, so that a removed node is in no reference cycle and is freed at once


class Graph:
    """Nodes in topological order, as a doubly linked list that ends in a return node whose inputs are the outputs.

    A subgraph is closed: the outer values that it uses are its last inputs.
    """

    def __init__(self, inputs: Iterable[Value] = ()) -> None:
        self.inputs = list(inputs)
        self.return_node = Node(RETURN, (), ())
        self.return_node._previous = self.return_node._next = self.return_node
        self.declared_outputs: list[TensorSpec | None] = []  # of a loop body, for a loop with no iteration
        self.has_stale_types = False  # whether `replace_node` gave a consumer an input with other annotations

    @property
    def outputs(self) -> list[Value]:
        return self.return_node.used_values

    @outputs.setter
    def outputs(self, values: Iterable[Value]) -> None:
        self.return_node.set_inputs(values)

    @property
    def has_dynamic_shapes(self) -> bool:
        return any(x.has_dynamic_shape for x in self.inputs)

    @property
    def first_node(self) -> Node:
        """The first node, which in an empty graph is the return node."""
        return self.return_node._next

    @property
    def nodes(self) -> list[Node]:
        """A snapshot of the nodes, in order."""
        nodes, node = [], self.return_node._next
        while node is not self.return_node:
            nodes.append(node)
            node = node._next
        return nodes

    @property
    def constants(self) -> list[Value]:
        """The constants that are in use."""
        used = itertools.chain.from_iterable(node.used_values for node in (*self.nodes, self.return_node))
        return [value for value in dict.fromkeys(used) if value.constant is not None]

    def __iter__(self) -> Iterator[Node]:
        """Iterate over a snapshot of the nodes, and skip those that are removed meanwhile."""
        return (node for node in self.nodes if node._next is not _NO_NODE)

    def insert_node(self, node: Node, before: Node | None = None) -> None:
        """Insert `node` ahead of `before`, or else at the end. A node that is in a graph already is moved."""
        successor = before or self.return_node
        if successor is node:
            return
        _unlink_node(node)
        node._previous, node._next = successor._previous, successor
        node._previous._next = successor._previous = node

    def remove_node(self, node: Node) -> None:
        """Remove `node` and its use-def edges. Its outputs are left without a producer."""
        _unlink_node(node)
        node.set_inputs((), ())
        for value in filter(None, node.outputs):
            if value.producer is node:
                value.producer = None

    def remove_if_dead(self, node: Node) -> None:
        """Remove `node` if none of its outputs is used, and then its producers likewise."""
        stack = [node]
        while stack:
            node = stack.pop()
            for value in node.outputs:
                if value is not None and value.consumers:
                    break
            else:
                if not node.is_removed:
                    stack += [value.producer for value in node.used_values if value.producer]
                    self.remove_node(node)

    def replace_node(self, node: Node, replacements: Sequence[Value | None]) -> None:
        """Make the consumers of `node`'s outputs use `replacements`, and remove the nodes that are then dead."""
        for value, replacement in zip(node.outputs, replacements, strict=False):
            if value is not None and replacement is not None:
                replacement.name = replacement.name or value.name
                self.has_stale_types |= not _has_same_annotations(value, replacement)
                value.replace_uses(replacement)
        self.remove_if_dead(node)

    def __del__(self) -> None:
        """Break the reference cycles, so that device constants are freed without waiting for the cycle collector."""
        if not hasattr(self, "return_node"):  # RecursionError or KeyboardInterrupt ended __init__
            return
        for node in (*self.nodes, self.return_node):
            self.remove_node(node)


def _has_same_annotations(value: Value, other: Value) -> bool:
    """Whether a type rule gives the same for both. NumPy's `==` would take an unknown dtype for float64."""
    return (
        value.dtype is other.dtype
        and value.rank == other.rank
        and value.is_shape_derived == other.is_shape_derived
        and value.constant is other.constant
    )


def _unlink_node(node: Node) -> None:
    if not node.is_removed:
        node._previous._next, node._next._previous = node._next, node._previous
        node._previous = node._next = _NO_NODE


def split_input_groups[Item](
    inputs: Sequence[Item], attributes: Mapping[str, Any]
) -> tuple[Sequence[Item], dict[str, Sequence[Item]]]:
    """Divide a node's inputs, or a sequence parallel to them, into the positional ones and the named groups."""
    groups, end = {}, len(inputs)
    for name, count in reversed(attributes.get(INPUT_GROUPS, ())):
        groups[name] = inputs[end - count : end]
        end -= count
    return inputs[:end], groups


def make_hashable(value: Any) -> Hashable:
    """Return a cache key for an attribute or a host array."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple):
        return tuple(map(make_hashable, value))
    key: Hashable = value.hex() if isinstance(value, float) else value
    return key
