"""Generates the Python function that checks a table's guards and evaluates its formulas, and describes guards."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from glbackend.core.symbolic.polynomial import PolynomialKey
from glbackend.core.symbolic.table import RangeGuard, SymbolTable, ValueGuard
from glbackend.core.symbolic.values import SymbolicInt, SymbolicObject, find_table


def generate_function(table: SymbolTable, result: Any) -> Callable[..., Any]:
    """Return a function of the table's arguments: None if a guard fails, and otherwise the value of `result`.

    `result` may nest symbolic values in tuples. The source holds only integers, operators and generated names.
    """
    return _compile_function(table, [(len(table.guards), result)], "return")


def generate_iterator(table: SymbolTable, stages: Sequence[tuple[int, Any]]) -> Callable[..., Iterator[Any]]:
    """Like `generate_function`, for a generator that ends where a guard fails.

    Each stage is a count of guards, and the result that is yielded once so many have passed.
    """
    return _compile_function(table, stages, "yield")


def _compile_function(table: SymbolTable, stages: Sequence[tuple[int, Any]], keyword: str) -> Callable[..., Any]:
    writer, guards, checked_count = _FunctionWriter(table), list(table.guards.values()), 0
    for guard_count, result in stages:
        for guard in guards[checked_count:guard_count]:
            writer.lines.append(f"if not ({writer.format_guard(guard)}): return")
        writer.lines.append(f"{keyword} {writer.format_value(result)}")
        checked_count = guard_count
    parameters = ", ".join(atom.template for atom in table.atoms[: table.argument_count])
    source = "\n ".join([f"def evaluate({parameters}):", *writer.lines])
    exec(compile(source, "<symbolic plan>", "exec"), writer.namespace)
    function: Callable[..., Any] = writer.namespace.pop("evaluate")
    return function


def describe_guards(
    table: SymbolTable, guards: Iterable[RangeGuard | ValueGuard], atom_names: Mapping[int, str]
) -> list[str]:
    """Return the condition of each guard. `atom_names` must include the table's arguments."""
    return list(map(_Formatter(table, atom_names).format_guard, guards))


def describe_value(x: Any, atom_names: Mapping[int, str]) -> str:
    table = find_table(x)
    return _Formatter(table, atom_names).format_value(x) if table else str(x)


class _Formatter:
    """Formats symbolic values as single expressions."""

    def __init__(self, table: SymbolTable, atom_names: Mapping[int, str]) -> None:
        self._table = table
        self._atom_texts = dict(atom_names)
        self._base_texts: dict[PolynomialKey, str] = {}

    def format_guard(self, guard: RangeGuard | ValueGuard) -> str:
        if isinstance(guard, ValueGuard):
            return f"{self._format_atom(guard.atom)} == {self.format_value(guard.expected)}"
        base = self._format_base(guard.base)
        if guard.low == guard.high:
            return f"{base} == {guard.low}"
        bounded = f"{guard.low} <= " * (guard.low > -math.inf) + base + f" <= {guard.high}" * (guard.high < math.inf)
        exclusions = [f"{base} != {value}" for value in sorted(guard.excluded) if guard.low <= value <= guard.high]
        return " and ".join([bounded] * (bounded != base) + exclusions)

    def format_value(self, x: Any) -> str:
        if type(x) is int:
            return str(x) if x >= 0 else f"({x})"
        if isinstance(x, SymbolicObject):
            return self._format_atom(x.atom)
        if isinstance(x, SymbolicInt):
            scale, base, offset = x.affine_form
            text = self._format_base(base) + f" * {scale}" * (scale != 1)
            text += f" {'-' if offset < 0 else '+'} {abs(offset)}" * bool(offset)
            return text if (scale, offset) == (1, 0) else f"({text})"
        if isinstance(x, tuple) and find_table(x):
            items = "".join(f"{self.format_value(item)}, " for item in x)
            return f"({items})" if type(x) is tuple else f"{self._format_constant(type(x))}({items})"
        return self._format_constant(x)

    def _format_constant(self, x: Any) -> str:
        if isinstance(x, tuple):
            return f"({', '.join(map(self._format_constant, x))})"
        return repr(x) if isinstance(x, int | float | None) else getattr(x, "__name__", "…").lstrip("_")

    def _define_term(self, expression: str) -> str:
        return (
            expression
            if expression.endswith(")") and expression.partition("(")[0].isidentifier()
            else f"({expression})"
        )

    def _format_atom(self, index: int) -> str:
        if index not in self._atom_texts:
            template, operands = self._table.atoms[index]
            self._atom_texts[index] = self._define_term(template.format(*map(self.format_value, operands)))
        return self._atom_texts[index]

    def _format_base(self, base: PolynomialKey) -> str:
        if base not in self._base_texts:
            (monomial, _), *other_terms = terms = sorted(base)
            if other_terms:
                products = [self._format_base(frozenset([(m, 1)])) + f" * {c}" * (c != 1) for m, c in terms]
                text = self._define_term(" + ".join(products))
            elif len(monomial) > 1:
                prefix = self._format_base(frozenset([(monomial[:-1], 1)]))
                text = self._define_term(f"{prefix} * {self._format_atom(monomial[-1])}")
            else:
                text = self._format_atom(monomial[0])
            self._base_texts[base] = text
        return self._base_texts[base]


class _FunctionWriter(_Formatter):
    """Assigns each atom, product and sum to a variable at its first use. Other constants become globals."""

    def __init__(self, table: SymbolTable) -> None:
        super().__init__(table, {index: table.atoms[index].template for index in range(table.argument_count)})
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {}

    def _format_constant(self, x: Any) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = x
        return name

    def _define_term(self, expression: str) -> str:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name
