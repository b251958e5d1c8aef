"""One elementwise function of one tensor."""

from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.elementwise import GLElementwise
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.elementwise.functions import UNARY_FUNCTIONS
from glbackend.runtime.runtime import Runtime


class GLUnary(GLElementwise):
    """Applies a function to each element of one tensor, between any storages and packings.

    Args:
        backend: The backend that owns the tensors.
        op: The function's name, such as `"gelu"`.

    Raises:
        InvalidArgumentError: If `op` is not a unary function or, once the input is known, does not accept its dtype.
    """

    input_count = 1

    def __init__(self, backend: Runtime, op: str) -> None:
        if not isinstance(op, str) or op not in UNARY_FUNCTIONS:
            raise InvalidArgumentError(
                f"op must be a unary function ({', '.join(sorted(UNARY_FUNCTIONS))}), got {op!r}"
            )
        super().__init__(backend, make_call(op, *make_inputs(1)))
        self.op = op
