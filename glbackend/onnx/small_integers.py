"""Weights of 2 and 4 bits. They are widened to one byte each, which preserves the result only of dequantization."""

from collections.abc import Mapping

import numpy as np

from glbackend.core.spec import DTYPES
from glbackend.errors import UnsupportedError
from glbackend.ir.graph import Graph, Value
from glbackend.ops.control_flow import get_captures

_SUPPORTED_CONSUMERS = {"Cast", "DequantizeLinear", "com.microsoft::DequantizeLinear"}


def widen_small_integers(graph: Graph, captured_reasons: Mapping[Value, str] = {}) -> None:
    """Widen the constants, and mark each other consumer of one as unsupported."""
    reasons = dict(captured_reasons)
    for value in graph.constants:
        if isinstance(data := value.constant, np.ndarray) and data.dtype not in DTYPES:
            reasons[value] = f"the data type {data.dtype.name} is supported only for weights that are dequantised"
            value.set_constant(data.astype(np.uint8 if data.dtype.name.startswith("u") else np.int8))
    for node in graph:
        explicit_count = len(node.inputs) - (node.attributes["captured"] if node.subgraphs else 0)
        for subgraph in node.subgraphs:
            captures = get_captures(node, subgraph)
            widen_small_integers(subgraph, {inner: reasons[outer] for outer, inner in captures if outer in reasons})
        if reasons and node.op not in _SUPPORTED_CONSUMERS:
            found = (reasons[x] for x in node.inputs[:explicit_count] if x and x in reasons)
            node.unsupported_reason = next(found, node.unsupported_reason)
    for value in graph.outputs:
        if value in reasons:
            raise UnsupportedError(f"output {value.name!r}: {reasons[value]}")
