"""Integer polynomials over numbered atoms. Equal polynomials have equal dictionaries."""

import functools
import math
from collections.abc import Sequence

type Monomial = tuple[int, ...]  # the indices of its factors, in ascending order; () is the constant term
type Polynomial = dict[Monomial, int]  # has no zero coefficient, and is never modified
type PolynomialKey = frozenset[tuple[Monomial, int]]
type AffineForm = tuple[int, PolynomialKey, int]  # scale, base and offset
type Bounds = tuple[float, float]  # inclusive; each is an integer or infinite

UNBOUNDED: Bounds = (-math.inf, math.inf)


def add_polynomials(a: Polynomial, b: Polynomial) -> Polynomial:
    result = a.copy()
    for monomial, coefficient in b.items():
        if total := result.get(monomial, 0) + coefficient:
            result[monomial] = total
        else:
            del result[monomial]
    return result


def multiply_polynomials(a: Polynomial, b: Polynomial) -> Polynomial:
    rows = [{tuple(sorted(m + n)): c * d for n, d in b.items()} for m, c in a.items()]
    return functools.reduce(add_polynomials, rows)


def divide_exactly(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """Return the quotient if `divisor` has one term, which divides every term of `dividend`."""
    if len(divisor) != 1:
        return None
    ((factors, scale),) = divisor.items()
    quotient = {}
    for monomial, coefficient in dividend.items():
        remaining = list(monomial)
        for atom in factors:
            if atom not in remaining:
                return None
            remaining.remove(atom)
        if coefficient % scale:
            return None
        quotient[tuple(remaining)] = coefficient // scale
    return quotient


def split_affine(polynomial: Polynomial) -> AffineForm:
    """Return (scale, base, offset) with polynomial = scale · base + offset. Affine relatives have the same base."""
    terms = [term for term in polynomial.items() if term[0]]
    if len(terms) == 1:
        return terms[0][1], frozenset([(terms[0][0], 1)]), polynomial.get((), 0)
    scale = math.gcd(*[coefficient for _, coefficient in terms]) * (1 if min(terms)[1] > 0 else -1)
    return scale, frozenset([(monomial, c // scale) for monomial, c in terms]), polynomial.get((), 0)


def compute_bounds(base: PolynomialKey, atom_bounds: Sequence[Bounds]) -> Bounds:
    low: float = 0
    high: float = 0
    for monomial, coefficient in base:
        term_low, term_high = atom_bounds[monomial[0]]
        for atom in monomial[1:]:
            atom_low, atom_high = atom_bounds[atom]
            if min(term_low, atom_low) < 0:
                return UNBOUNDED
            term_low, term_high = term_low * atom_low, term_high and atom_high and term_high * atom_high
        term_low, term_high = scale_bounds((term_low, term_high), coefficient)
        low, high = low + term_low, high + term_high
    return low, high


def scale_bounds(bounds: Bounds, scale: int, offset: int = 0) -> Bounds:
    low, high = bounds if scale > 0 else bounds[::-1]
    return low * scale + offset, high * scale + offset
