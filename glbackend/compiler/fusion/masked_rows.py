"""Recognises what exporters do to attention's softmax weights: casts, and zeros for rows with every key masked."""

from collections.abc import Sequence

from glbackend.core.spec import DType
from glbackend.executions.attention.masked_rows import MaskedRowHandling
from glbackend.executions.elementwise.expression import Expression, Term, make_inputs


def match_masked_row_handling(expression: Expression) -> tuple[MaskedRowHandling, Expression | None] | None:
    """Return the handling that `expression` applies to its first input, or None if it does anything more.

    The second result is the subexpression that computes the row flags, where the handling has any.
    """
    terms = expression.terms
    is_select = terms[-1].op == "where"
    weight = terms[-1].arguments[2] if is_select else len(terms) - 1
    source, casts = _skip_casts(terms, weight)
    if terms[source] != Term("input", value=0) or any(dtype.kind != "f" for dtype in casts):
        return None
    if not is_select:
        return MaskedRowHandling(casts), None
    condition, zero, _ = terms[-1].arguments
    if terms[zero].op == "cast_like" and terms[zero].arguments[1] == weight:
        zero = terms[zero].arguments[0]
    if terms[zero].op != "literal" or terms[zero].value.rank > 1 or terms[zero].value.array.any():
        return None
    if (terms[condition].op, terms[condition].arguments) == ("isnan", (weight,)):
        return MaskedRowHandling(casts, "nan"), None
    flag = Expression(terms[: condition + 1]).substitute(make_inputs(len(terms)))  # removes the unused terms
    return None if terms[source] in flag.terms else (MaskedRowHandling(casts, "flagged"), flag)


def _skip_casts(terms: Sequence[Term], index: int) -> tuple[int, tuple[DType, ...]]:
    """Return the index of the term that is cast to give the one at `index`, and the dtypes of the casts in order."""
    casts: tuple[DType, ...] = ()
    while terms[index].op == "cast":
        index, casts = terms[index].arguments[0], (terms[index].value, *casts)
    return index, casts
