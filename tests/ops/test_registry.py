"""What every operator definition must provide."""

import pytest

from glbackend.ops.registry import OP_DEFS

# Their output types are those of a user's execution, or do not exist.
UNTYPED_OPERATORS = {"glbackend.Execute", "glbackend.Subgraph"}


@pytest.mark.parametrize("field", ["dtype", "rank"])
def test_lowered_and_evaluated_operators_have_type_rules(field):
    untyped = {name for name, op in OP_DEFS.items() if (op.lower or op.evaluate) and getattr(op, field) is None}
    assert untyped <= UNTYPED_OPERATORS


def test_operators_have_at_most_one_implementation():
    for name, op in OP_DEFS.items():
        assert sum(function is not None for function in (op.lower, op.decompose, op.expression)) <= 1, name
