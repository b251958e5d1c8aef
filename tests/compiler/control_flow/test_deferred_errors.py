"""Errors in subgraphs."""

import numpy as np
import pytest

from glbackend import InferenceSession, InvalidArgumentError, UnsupportedError
from tests.support.graphs import make_scalars, parse_nodes

FAILING_NODES = {
    "empty_table": "o = Gather(empty, index)",
    "host_index": "o = Gather(table, index)",
    "device_index": "e = Exp(table) f = Exp(table) n = ArgMax(f) i = Add(n, index) o = Gather(e, i)",
    "reshape": "o = Reshape(table, index)",
    "broadcast": "o = Add(table, empty)",
    "attribute": 'i = BitShift<direction="UP">(bits, bits) o = Cast<to=1>(i)',
    "weight_packing": "o = Conv<group=2>(x, filters)",
    "size_limit": "o = ConstantOfShape(huge)",
    "condition": """o = If(flags) <then_branch = t () => (float[k] u) { u = Neg(x) },
        else_branch = f () => (float[k] v) { v = Abs(x) }>""",
}
SUBGRAPH_CONSTANTS = make_scalars(empty=[], table=[1, 2, 3], filters=np.ones((3, 1, 1))) | {
    "index": [7],
    "bits": np.uint8([1]),
    "huge": [2**40],
    "flags": [True, False],
}


def wrap_in_if(nodes, condition="c", output="y"):
    return f"""{output} = If({condition}) <then_branch = a () => (float[k] o) {{ {nodes} }},
        else_branch = b () => (float[k] p) {{ p = Neg(x) }}>"""


def wrap_in_loop(nodes):
    return f"""count = Cast<to=7>(c) negated = Neg(x)
        y = Loop(count, , negated) <body = b (int64 trip, bool go, float[k] state) => (bool again, float[k] o) {{
            again = Identity(go) {nodes} }}>"""


@pytest.mark.parametrize("wrap", [wrap_in_if, wrap_in_loop])
@pytest.mark.parametrize("failure", FAILING_NODES)
def test_subgraph_error_is_raised_only_when_it_executes(backend, wrap, failure):
    feeds = {"c": np.array(False), "x": np.float32([1, 2])}
    session = InferenceSession(parse_nodes(wrap(FAILING_NODES[failure]), feeds, SUBGRAPH_CONSTANTS), backend=backend)
    for _ in range(2):
        assert session.run(None, feeds)[0].tolist() == [-1, -2]
        with pytest.raises((InvalidArgumentError, UnsupportedError)):
            session.run(None, feeds | {"c": np.array(True)})


def test_nested_branch_error_needs_both_conditions(backend):
    inner = wrap_in_if(FAILING_NODES["host_index"], "d", "z")
    feeds = {"c": np.array(True), "d": np.array(True), "x": np.float32([1])}
    model = parse_nodes(wrap_in_if(inner + "o = Abs(z)"), feeds, SUBGRAPH_CONSTANTS)
    session = InferenceSession(model, backend=backend)
    assert session.run(None, feeds | {"c": np.array(False)})[0] == -1
    assert session.run(None, feeds | {"d": np.array(False)})[0] == 1
    with pytest.raises(InvalidArgumentError, match=r"Gather.*index 7 is out of range"):
        session.run(None, feeds)


def test_unsupported_operator_in_a_branch_is_reported_at_load(backend):
    model = parse_nodes(wrap_in_if("o = StringNormalizer(x)"), {"c": np.array(False), "x": np.float32([1])})
    with pytest.raises(UnsupportedError, match="StringNormalizer"):
        InferenceSession(model, backend=backend)
