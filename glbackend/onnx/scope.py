"""Resolves the value names of an ONNX graph, and closes subgraphs over the outer values that they use."""

from collections.abc import Mapping

from glbackend.errors import InvalidArgumentError
from glbackend.ir.graph import Graph, Value


class Scope:
    """The values of one graph, by name. A name may be used before it is defined."""

    def __init__(self) -> None:
        self._defined: dict[str, Value] = {}
        self.free_values: dict[str, Value] = {}  # used, but not defined so far

    def add_input(self, value: Value) -> None:
        self._defined[value.name] = value

    def resolve_name(self, name: str) -> Value:
        value = self._defined.get(name) or self.free_values.get(name)
        if value is None:
            value = self.free_values[name] = Value(name)
        return value

    def define_name(self, name: str, producer: object) -> Value:
        if name in self._defined:
            raise InvalidArgumentError(f"{producer} produces {name!r}, which the model already has")
        value = self._defined[name] = self.free_values.pop(name) if name in self.free_values else Value(name)
        return value


def close_subgraphs(scopes: Mapping[Graph, Scope]) -> list[str]:
    """Give each subgraph of one node an input for every name that is free in any of them, and return those names."""
    names = list(dict.fromkeys(name for scope in scopes.values() for name in scope.free_values))
    for subgraph, scope in scopes.items():
        # One branch may define a name that another captures.
        subgraph.inputs += [scope.free_values.get(name) or Value(name) for name in names]
    return names
