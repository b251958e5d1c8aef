"""Tests on values and nodes that several passes share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.ir.graph import Node, Value


def get_host_array(value: Value | None) -> NDArray[Any] | None:
    """Return the data of `value` if it is a constant on the host."""
    return value.constant if value is not None and isinstance(value.constant, np.ndarray) else None


def is_matrix_transpose(node: Node) -> bool:
    """Whether `node` transposes its input, given that the input has rank 2."""
    if node.op == "Transpose":
        return tuple(node.attributes.get("perm") or (1, 0)) == (1, 0)
    return node.op == "glbackend.SwapLastAxes"
