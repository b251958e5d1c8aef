"""What the operators that accept an epilogue share: access to its operands, and type rules."""

from collections.abc import Sequence

from glbackend.core.spec import DType, TensorSpec
from glbackend.executions.elementwise.elementwise import find_used_inputs, get_literal_shape, infer_result_spec
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import IDENTITY, prepend_bias
from glbackend.ir.graph import Node, Value


def get_epilogue_operands(node: Node) -> Sequence[Value | None]:
    return node.get_group("epilogue_operands")


def infer_epilogue_dtype(
    gemm_dtype: DType | None, bias: Value | None, epilogue: Expression | None, operands: Sequence[Value | None] = ()
) -> DType | None:
    """Return the dtype of a GEMM's result after adding `bias` and applying `epilogue`, or None if it is unknown."""
    if bias is not None:
        epilogue, operands = prepend_bias(epilogue, len(operands)), [bias, *operands]
    dtypes = [gemm_dtype, *(x.dtype if x else None for x in operands)]
    specs = [TensorSpec((), dtype) for dtype in dtypes if dtype is not None]
    return infer_result_spec(epilogue or IDENTITY, specs).dtype if len(specs) == len(dtypes) else None


def infer_epilogue_rank(
    gemm_rank: int | None, epilogue: Expression | None, operands: Sequence[Value | None] = ()
) -> int | None:
    """Return the rank of a GEMM's result after applying `epilogue`, or None if it is unknown."""
    if epilogue is None:
        return gemm_rank
    ranks = [gemm_rank, *(x.rank if x else None for x in operands)]
    used_ranks = [ranks[index] for index in find_used_inputs(epilogue)]
    return None if None in used_ranks else max([len(get_literal_shape(epilogue)), *filter(None, used_ranks)])


def infer_gemm_dtype(node: Node, bias: Value | None = None) -> DType | None:
    """The dtype rule of an operator that accepts an epilogue, and accumulates in the dtype of its first input."""
    x = node.get_input(0)
    return infer_epilogue_dtype(
        x.dtype if x else None, bias, node.attributes.get("epilogue"), get_epilogue_operands(node)
    )


def infer_conv_rank(node: Node) -> int | None:
    """The rank rule of a convolution that accepts an epilogue."""
    x = node.get_input(0)
    return infer_epilogue_rank(x.rank if x else None, node.attributes.get("epilogue"), get_epilogue_operands(node))
