"""Finds the operands that need an optimisation barrier, so that a driver evaluates an expression in the order written.

GLSL compilers reassociate, cancel and factor floating-point arithmetic. `precise` forbids that, but it propagates to
all that feeds the expression, including a GEMM's inner loop, and makes NVIDIA round float64 sums to float32. A barrier
costs one integer instruction and affects only its operand.
"""

from collections.abc import Sequence

from glbackend.executions.elementwise.expression import Expression, Term

_ADDITIONS = ("add", "subtract")
_MULTIPLICATIONS = ("multiply", "square")
_TRANSPARENT_OPS = ("neg", "cast", "cast_like")  # a compiler reassociates through these


def find_barrier_operands(expression: Expression) -> list[list[int]]:
    """Return, for each term, the indices of the arguments that need a barrier if the term is floating-point."""
    terms = expression.terms
    dependencies: list[set[int]] = []  # the input indices that each term depends on
    barrier_operands: list[list[int]] = []
    for term in terms:
        argument_inputs = [dependencies[index] for index in term.arguments]
        dependencies.append({term.value} if term.op == "input" else set[int]().union(*argument_inputs))
        if term.op in _ADDITIONS and argument_inputs[0] & argument_inputs[1]:  # as in a − a and a·b + a·c
            barrier_operands.append([0, 1])
        else:
            barrier_operands.append(
                [i for i, index in enumerate(term.arguments) if _can_reassociate(terms, term, index)]
            )
    return barrier_operands


def _can_reassociate(terms: Sequence[Term], consumer: Term, argument: int) -> bool:
    """Whether `consumer` continues a chain of additions, or one of multiplications that spans several nodes."""
    producer = terms[argument]
    spans_nodes = producer.is_node_output
    while producer.op in _TRANSPARENT_OPS:
        producer = terms[producer.arguments[0]]
    if consumer.op in _ADDITIONS:
        return producer.op in _ADDITIONS
    return spans_nodes and consumer.op in _MULTIPLICATIONS and producer.op in _MULTIPLICATIONS
