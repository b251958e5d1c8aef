"""The record of one symbolic run: its atoms, and the guards under which its formulas hold."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from glbackend.core.symbolic.polynomial import (
    UNBOUNDED,
    Bounds,
    PolynomialKey,
    compute_bounds,
    scale_bounds,
)


class Atom(NamedTuple):
    """A value that is no polynomial of others: an argument, a quotient, a remainder or a function's result."""

    template: str  # a Python expression with a replacement field for each operand; an argument's name
    operands: tuple[Any, ...] = ()


@dataclass
class RangeGuard:
    """Requires that low ≤ base ≤ high, and that base is not in `excluded`."""

    base: PolynomialKey
    origin: str
    low: float = -math.inf
    high: float = math.inf
    excluded: set[int] = field(default_factory=set)


class ValueGuard(NamedTuple):
    """Requires that an atom, which is not an integer, equals `expected`."""

    atom: int
    origin: str
    expected: Any


class SymbolTable:
    """Every decision that depends on a symbolic value adds a guard here, unless earlier guards imply it.

    Attributes:
        guards: In the order of their first use, so the atoms of each can be computed if the earlier ones hold.
        origin: The name that new guards get, such as that of the node that is being lowered.
        forced_origins: Where an unbounded value was converted to a number, so that the guards hold for it alone.
    """

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.argument_count = 0
        self.guards: dict[PolynomialKey | int, RangeGuard | ValueGuard] = {}
        self.origin = ""
        self.forced_origins: list[str] = []
        self.quotients: dict[Hashable, Any] = {}  # by their operands' formulas, since planning repeats most divisions
        self._atom_bounds: list[Bounds] = []
        self._base_bounds: dict[PolynomialKey, Bounds] = {}
        self._atom_indices: dict[Hashable, int] = {}

    def add_atom(self, atom: Atom, key: Hashable, bounds: Bounds = UNBOUNDED) -> int:
        """Return the index of the atom that `key` identifies."""
        index = self._atom_indices.setdefault(key, len(self.atoms))
        if index == len(self.atoms):
            self.atoms.append(atom)
            self._atom_bounds.append(bounds)
        return index

    def get_bounds(self, scale: int, base: PolynomialKey, offset: int) -> Bounds:
        """Return the bounds that the guards so far imply for scale · base + offset."""
        return scale_bounds(self._get_base_bounds(base), scale, offset)

    def guard_sign(self, scale: int, base: PolynomialKey, offset: int, is_nonnegative: bool) -> None:
        if not is_nonnegative:
            scale, offset = -scale, -offset - 1
        if scale > 0:
            self._restrict_range(base, -(offset // scale), math.inf)
        else:
            self._restrict_range(base, -math.inf, offset // -scale)

    def guard_zero(self, scale: int, base: PolynomialKey, offset: int, is_zero: bool) -> None:
        root, remainder = divmod(-offset, scale)
        if is_zero:
            self._restrict_range(base, root, root)
        elif not remainder:
            low, high = self._get_base_bounds(base)
            if root == low:
                self._restrict_range(base, root + 1, math.inf)
            elif root == high:
                self._restrict_range(base, -math.inf, root - 1)
            elif low < root < high:
                self._get_range_guard(base).excluded.add(root)

    def guard_value(self, atom: int, expected: Any) -> None:
        self.guards.setdefault(atom, ValueGuard(atom, self.origin, expected))

    def _get_base_bounds(self, base: PolynomialKey) -> Bounds:
        if (bounds := self._base_bounds.get(base)) is None:
            low, high = bounds = compute_bounds(base, self._atom_bounds)
            if isinstance(guard := self.guards.get(base), RangeGuard):
                bounds = max(low, guard.low), min(high, guard.high)
            self._base_bounds[base] = bounds
        return bounds

    def _restrict_range(self, base: PolynomialKey, low: float, high: float) -> None:
        known_low, known_high = self._get_base_bounds(base)
        if low <= known_low and known_high <= high:
            return
        self._base_bounds.clear()
        guard = self._get_range_guard(base)
        if low > known_low or low == high:
            guard.low = low
        if high < known_high or low == high:
            guard.high = high
        (monomial, _), *other_terms = base
        if len(monomial) == 1 and not other_terms:
            self._atom_bounds[monomial[0]] = max(low, known_low), min(high, known_high)

    def _get_range_guard(self, base: PolynomialKey) -> RangeGuard:
        guard = self.guards.get(base) or self.guards.setdefault(base, RangeGuard(base, self.origin))
        assert isinstance(guard, RangeGuard)
        return guard
