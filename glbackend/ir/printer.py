"""A graph as text, one node to a line."""

import textwrap
from collections.abc import Iterable

import numpy as np

from glbackend.ir.graph import INPUT_GROUPS, Graph, Node, Value, split_input_groups

_MAX_PRINTED_ELEMENTS = 8
_HIDDEN_ATTRIBUTES = (INPUT_GROUPS, "opset", "output_count")


def format_graph(graph: Graph) -> str:
    """Return lines such as `%2: float32[?,?] = Softmax(%1, axis=-1)`. Values are numbered in order of definition."""
    printer = _Printer()
    lines = [f"graph({printer.define_values(graph.inputs)}):"]
    lines += [textwrap.indent(printer.format_node(node), "  ") for node in graph.nodes]
    return "\n".join([*lines, f"  return {printer.format_uses(graph.outputs)}"])


class _Printer:
    def __init__(self) -> None:
        self._ids: dict[Value, int] = {}

    def define_values(self, values: Iterable[Value | None]) -> str:
        return ", ".join("_" if x is None else f"{self._format_use(x)}: {_format_type(x)}" for x in values)

    def format_uses(self, values: Iterable[Value | None]) -> str:
        return ", ".join(map(self._format_use, values))

    def format_node(self, node: Node) -> str:
        inputs, groups = split_input_groups(node.inputs, node.attributes)
        subgraphs = {name: value for name, value in node.attributes.items() if isinstance(value, Graph)}
        arguments = [self._format_use(value) for value in inputs]
        arguments += [f"{name}=[{self.format_uses(values)}]" for name, values in groups.items()]
        for name, value in node.attributes.items():
            if name not in (*_HIDDEN_ATTRIBUTES, *subgraphs):
                arguments.append(f"{name}={value!r}")
        line = f"{self.define_values(node.outputs)} = {node.op}({', '.join(arguments)})"
        line += "".join(f" if {'' if expected else 'not '}{self._format_use(x)}" for x, expected in node.conditions)
        line += f"  # {node.name!r}" if node.name else ""
        bodies = [textwrap.indent(f"{name} = {format_graph(subgraph)}", "  ") for name, subgraph in subgraphs.items()]
        return "\n".join([line, *bodies])

    def _format_use(self, value: Value | None) -> str:
        if value is None:
            return "_"
        if (data := value.constant) is None:
            return f"%{self._ids.setdefault(value, len(self._ids))}"
        if isinstance(data, np.ndarray) and data.size <= _MAX_PRINTED_ELEMENTS:
            return f"{data.dtype}({data.tolist()})"
        return f"constant {data.dtype}{list(data.shape)}"


def _format_type(value: Value) -> str:
    sizes = "[...]" if value.rank is None else f"[{','.join('?' * value.rank)}]"
    return f"{'unknown' if value.dtype is None else value.dtype}{sizes}"
