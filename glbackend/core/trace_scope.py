"""What the layers below the tracer need to know about a function that is being traced."""

from contextvars import ContextVar

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError

#: While a function is traced, the tensors that it uses outside the graph, as in `float(tensor)`. Otherwise None.
UNTRACED_READS: ContextVar[list[Tensor] | None] = ContextVar("untraced_reads", default=None)


def check_not_tracing() -> None:
    """Raise for a write during tracing: it would run once, and not in the later calls of the compiled function."""
    if UNTRACED_READS.get() is not None:
        raise InvalidArgumentError(
            "a compiled function cannot write into a tensor; return the value and write it outside the function"
        )
