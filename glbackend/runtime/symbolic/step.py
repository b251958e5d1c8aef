"""A step function: the variants that one operator has recorded for operands of one structure."""

import contextlib
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

from glbackend.core.symbolic.codegen import generate_function
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.symbolic.values import SymbolicInt, add_argument
from glbackend.core.tensor import Tensor, make_virtual_tensor
from glbackend.errors import GLBackendError
from glbackend.runtime.recorder import Recorder, StepBody
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.symbolic.backoff import Backoff
from glbackend.runtime.symbolic.operands import Structure, join_operands
from glbackend.runtime.symbolic.variant import Interface, UnsupportedSymbolicError, Variant

#: What recording or a generated function raises for sizes that are invalid, and recording for code that needs real
#: integers. Planning the concrete shape tells the two apart.
SYMBOLIC_ERRORS = (
    GLBackendError, UnsupportedSymbolicError, struct.error,
    ArithmeticError, AttributeError, LookupError, TypeError, ValueError,
)  # fmt: skip
_MAX_VARIANTS = 48

# An integer that is constant, that equals the argument with the index in the tuple, or that is None and so computed.
type IntegerSource = int | tuple[int] | None


class StepFunction:
    """Maps the values of the symbols to the result of a `Variant`, and records one where no guards hold.

    `sources` gives each integer of the operands of `body`, which have `structure`.
    """

    def __init__(
        self,
        backend: Runtime,
        body: StepBody,
        structure: Structure,
        sources: Sequence[IntegerSource],
        has_dynamic_shapes: bool,
    ) -> None:
        self._backend, self._body, self._structure, self._sources = backend, body, structure, sources
        self._has_dynamic_shapes = has_dynamic_shapes
        self._functions: list[Callable[..., Any]] = []
        self._interfaces: dict[Interface, Interface] = {}  # so that equal ones compare by identity
        self._output_sources: dict[tuple[Any, ...], list[IntegerSource]] = {}
        self._backoff = Backoff()
        self.is_per_size = False  # whether the last recording served one size alone

    def evaluate(self, *arguments: int) -> Any:
        functions = self._functions
        for function in functions:
            try:
                result = function(*arguments)
            except SYMBOLIC_ERRORS:
                continue
            if result:
                if function is not functions[0]:
                    functions.insert(0, functions.pop(functions.index(function)))
                self._backoff.miss_count = 0
                return result
        return self._record_variant(arguments)

    def infer_output_sources(
        self, arguments: Sequence[int], header: Sequence[Any], variant: Variant
    ) -> list[IntegerSource]:
        """Return the source of each output integer in `header`, as far as it has held in every call of this method."""
        interface, *values = header
        sources = self._output_sources.get(interface.outputs) or list(map(_get_source, variant.output_integers))
        sources = self._output_sources[interface.outputs] = [
            source if value == (arguments[source[0]] if isinstance(source, tuple) else source) else None
            for source, value in zip(sources, values, strict=True)
        ]
        return sources

    def _record_variant(self, arguments: Sequence[int]) -> Any:
        if self._backoff.add_miss():
            table, variant = SymbolTable(), None
            with contextlib.suppress(*SYMBOLIC_ERRORS):
                variant = self._record_body(table, [add_argument(table, value) for value in arguments])
            self.is_per_size = variant is None or bool(table.forced_origins)
            if self.is_per_size:
                self._backoff.add_forced_recording()
            if variant:
                result = variant.make_result()
                function = generate_function(table, result) if arguments else lambda: result
                self._functions[:] = [function, *self._functions[: _MAX_VARIANTS - 1]]
                return function(*arguments)
        return self._record_body(None, arguments).make_result()

    def _record_body(self, table: SymbolTable | None, arguments: Sequence[int]) -> Variant:
        integers = [arguments[source[0]] if isinstance(source, tuple) else source or 0 for source in self._sources]
        operands = join_operands(self._structure, integers, functools.partial(make_virtual_tensor, self._backend))
        recorder = Recorder(self._backend, self._has_dynamic_shapes)
        inputs = [x for x in operands if isinstance(x, Tensor)]
        variant = Variant(recorder, table, inputs, self._body(recorder, operands))
        if table:
            variant.interface = self._interfaces.setdefault(variant.interface, variant.interface)
        return variant


def _get_source(integer: Any) -> IntegerSource:
    if not isinstance(integer, SymbolicInt):
        return int(integer)
    return (atom,) if (atom := integer.atom) is not None and atom < integer.table.argument_count else None
