"""Runs one ONNX node on arrays."""

from glbackend import InferenceSession
from tests.support.helpers import (
    make_model,
    make_node,
)


def run_operator(backend, op, *arrays, constants=(), opset=28, **attributes):
    feeds = {f"x{i}": x for i, x in enumerate(arrays)}
    initializers = {f"c{i}": x for i, x in enumerate(constants)}
    model = make_model(
        [make_node(op, " ".join([*feeds, *initializers]), **attributes)], feeds, initializers, opset=opset
    )
    return InferenceSession(model, backend=backend).run(None, feeds)[0]
