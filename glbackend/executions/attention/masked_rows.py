"""What is done to the softmax weights before they multiply the values, mostly for queries with every key masked."""

from typing import Literal, NamedTuple

from glbackend.core.spec import DType
from glbackend.executions.elementwise.expression import Expression, make_call, make_cast, make_inputs


class MaskedRowHandling(NamedTuple):
    """The weights are cast to each dtype of `casts` in turn, and then those that `zeroed` selects become zero.

    "nan" selects the weights that are NaN, "flagged" those whose row flag is true, and "fully_masked" the rows in
    which every score is −∞.
    """

    casts: tuple[DType, ...] = ()
    zeroed: Literal["none", "nan", "flagged", "fully_masked"] = "none"

    def make_expression(self) -> Expression:
        """Return a function of the weights, and of the row flags or the row maxima where `zeroed` needs them."""
        weight, row_value = make_inputs(2)
        for dtype in self.casts:
            weight = make_cast(weight, dtype)
        if self.zeroed == "none":
            return weight
        conditions = {
            "nan": make_call("isnan", weight),
            "flagged": row_value,
            "fully_masked": make_call("equal", row_value, -float("inf")),
        }
        return make_call("where", conditions[self.zeroed], 0, weight)
