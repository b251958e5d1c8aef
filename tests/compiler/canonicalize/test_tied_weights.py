"""Sharing an embedding table with the output layer."""

import numpy as np
import pytest

from tests.support.graphs import check_nodes, compile_nodes, make_random_arrays, make_scalars

TIED = "e = Gather(table, ids) t = Transpose(table) y = MatMul(e, t)"


@pytest.mark.parametrize(
    ("nodes", "outputs", "table_count"),
    [
        (TIED, "y", 1),
        (TIED + "z = Add(table, extra)", "y z", 2),
        ("e = Gather<axis=1>(table, ids) t = Transpose(table)", "e t", 2),
    ],
)
def test_embedding_table_and_its_transpose_share_one_constant(backend, rng, nodes, outputs, table_count):
    feeds = {"ids": np.array([[3, 0, -1]])} | make_scalars(extra=1)
    constants = make_random_arrays(rng, table=(6, 4))
    graph = compile_nodes(backend, nodes, feeds, constants, outputs, last_pass="fold_constants")
    assert [x.constant.size for x in graph.constants].count(24) == table_count
    check_nodes(backend, nodes, feeds, constants, outputs)
