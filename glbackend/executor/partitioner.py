"""Partitions a graph where a shape or a branch depends on data, so that each partition is planned before it runs."""

import bisect
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from glbackend.compiler.node_lowering import Placement
from glbackend.core.spec import MAX_RANK
from glbackend.ir.graph import Graph, Node, Value
from glbackend.ops.control_flow import LOOP
from glbackend.ops.registry import OP_DEFS, OpProperty

_MAX_LOOKAHEAD_DOWNLOADS = 8
_MAX_HOISTED_NODES = 8  # for each download

type _ValueSet = set[Value | None]  # None stands for an omitted input


@dataclass(eq=False)
class Partition:
    """An unplanned partition is interpreted in every run: it holds Loops, or host arithmetic on small feeds."""

    is_planned: bool = True
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Value] = field(default_factory=list)  # a plan depends on their specs
    static_inputs: list[Value] = field(default_factory=list)  # a plan depends on their data if it is on the host
    downloads: list[Value] = field(default_factory=list)  # the static inputs that may still be on the device
    outputs: list[Value] = field(default_factory=list)
    released: list[Value] = field(default_factory=list)  # the inputs that no later partition uses
    placements: dict[Node, Placement] = field(default_factory=dict)


def partition_graph(
    graph: Graph, static_inputs: Collection[Value] = (), host_outputs: Collection[Value] = ()
) -> list[Partition]:
    """`static_inputs` follow from an outer graph's shapes, and the caller will download `host_outputs`."""
    static: _ValueSet = {None, *graph.constants, *static_inputs}  # the values whose data exists during planning
    host_inputs = {node: _get_host_inputs(node) for node in graph}
    partitions = [Partition(is_planned=False, nodes=_find_feed_arithmetic(graph, host_inputs, host_outputs))]
    produced: _ValueSet = set()  # by the last partition
    static_nodes: set[Node] = set()
    assigned, lookahead = set(partitions[0].nodes), _Lookahead(host_inputs, static)

    def assign_node(node: Node) -> None:
        assigned.add(node)
        partitions[-1].nodes.append(node)
        produced.update(node.outputs)
        if _has_static_outputs(node, static):
            static.update(node.outputs)
            static_nodes.add(node)

    for node in graph:
        if node in assigned:
            continue
        is_planned = node.op != LOOP
        downloads = [x for x in host_inputs[node] if x not in static] if is_planned else []
        if not produced.isdisjoint(downloads) or is_planned != partitions[-1].is_planned:
            if is_planned and partitions[-1].is_planned:
                for hoisted in lookahead.iterate_hoistable_nodes(node, assigned):
                    assign_node(hoisted)
            _collect_inputs(partitions[-1], static)
            partitions.append(Partition(is_planned))
            produced.clear()
        static.update(downloads)
        assign_node(node)
    _collect_inputs(partitions[-1], static)
    live, required = set(graph.outputs), set(host_outputs)
    for partition in reversed(partitions):
        _place_static_nodes(partition, static_nodes, host_inputs, required)
        partition.outputs = [y for node in partition.nodes for y in node.outputs if y and y in live]
        partition.released = [x for x in partition.inputs + partition.static_inputs if x not in live]
        live.update(partition.released)
    return [partition for partition in partitions if partition.nodes]


class _Lookahead:
    """Finds values that later nodes need on the host and that a few nodes can compute now, to download all at once."""

    def __init__(self, host_inputs: dict[Node, list[Value]], static: _ValueSet) -> None:
        self._host_inputs, self._static = host_inputs, static
        self._indices = {node: index for index, node in enumerate(host_inputs)}
        self._downloads = [
            (index, x) for index, values in enumerate(host_inputs.values()) for x in values if not x.is_shape_derived
        ]

    def iterate_hoistable_nodes(self, node: Node, assigned: set[Node]) -> Iterator[Node]:
        """Yield the nodes that can run ahead of `node`. The caller assigns each one before it takes the next."""
        first = bisect.bisect(self._downloads, self._indices[node], key=lambda download: download[0])
        for _, value in self._downloads[first : first + _MAX_LOOKAHEAD_DOWNLOADS]:
            yield from self._find_unassigned_ancestors(value, assigned)

    def _find_unassigned_ancestors(self, value: Value, assigned: set[Node]) -> list[Node]:
        """Return them in order; none if there are too many, or if one of them needs a download itself."""
        ancestors: set[Node] = set()
        stack = [value]
        while stack:
            node = stack.pop().producer
            if node is not None and node not in assigned and node not in ancestors:
                if len(ancestors) == _MAX_HOISTED_NODES or node.op == LOOP or node.conditions:
                    return []
                ancestors.add(node)
                stack += node.used_values
        ordered = sorted(ancestors, key=self._indices.__getitem__)
        static = {x for node in ordered for x in node.inputs if x in self._static}
        for node in ordered:
            if not static.issuperset(self._host_inputs[node]):
                return []
            if _has_static_outputs(node, static):
                static.update(node.outputs)
        return ordered


def _place_static_nodes(
    partition: Partition, static_nodes: set[Node], host_inputs: dict[Node, list[Value]], required: set[Value]
) -> None:
    """`required` holds the values that the host needs for later partitions, and gains those for this one."""
    read_values: set[Value] = set()
    for node in reversed(partition.nodes):
        op_def, inputs = OP_DEFS[node.op], host_inputs[node]
        if node in static_nodes and partition.is_planned and OpProperty.READS_SHAPE_ONLY not in op_def.properties:
            if not required.isdisjoint(node.outputs):
                partition.placements[node], inputs = Placement.HOST, list(node.used_values)
            elif any(x.constant is None for x in _get_static_inputs(node)):
                partition.placements[node] = Placement.DEVICE
        required.update(inputs)
        read_values.update(inputs)
    if partition.is_planned:
        partition.downloads = [x for x in partition.static_inputs if x in read_values]


def _has_static_outputs(node: Node, static: _ValueSet) -> bool:
    properties = OP_DEFS[node.op].properties
    return OpProperty.READS_SHAPE_ONLY in properties or (
        static.issuperset(node.inputs) and OpProperty.NONDETERMINISTIC not in properties
    )


def _get_host_inputs(node: Node) -> list[Value]:
    """Return the values whose data the host reads in order to lower or run `node`."""
    inputs = node.inputs[:2] if node.op == LOOP else _get_static_inputs(node)
    return list(dict.fromkeys([*filter(None, inputs), *(value for value, _ in node.conditions)]))


def _get_static_inputs(node: Node) -> list[Value]:
    indices = OP_DEFS[node.op].get_static_indices(len(node.inputs), node.attributes)
    return [x for index in indices if (x := node.inputs[index])]


def _find_feed_arithmetic(
    graph: Graph, host_inputs: dict[Node, list[Value]], host_outputs: Collection[Value]
) -> list[Node]:
    """Return the nodes that compute shapes and conditions from small feeds, such as `rate == 16000`. On the host they
    need no download, and a plan then depends on their results and not on the feeds."""
    small_feeds = [x for x in graph.inputs if x.declared_shape is not None and math.prod(x.declared_shape) <= MAX_RANK]
    if not small_feeds:
        return []
    available: _ValueSet = {None, *graph.constants, *small_feeds}
    candidates = []
    for node in graph:
        op_def = OP_DEFS[node.op]
        is_excluded = node.conditions or op_def.properties & (OpProperty.READS_SHAPE_ONLY | OpProperty.NONDETERMINISTIC)
        if op_def.evaluate and not is_excluded and available.issuperset(node.inputs):
            available.update(node.outputs)
            candidates.append(node)
    required = set(host_outputs).union(*host_inputs.values())
    selected = []
    for node in reversed(candidates):
        if not required.isdisjoint(node.outputs):
            required.update(node.used_values)
            selected.append(node)
    return selected[::-1]


def _collect_inputs(partition: Partition, static: _ValueSet) -> None:
    nodes = set(partition.nodes)
    for value in dict.fromkeys(x for node in partition.nodes for x in node.used_values):
        if value.constant is None and value.producer not in nodes:
            (partition.static_inputs if value in static else partition.inputs).append(value)
