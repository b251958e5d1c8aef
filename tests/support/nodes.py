"""Running nodes and executions in tests whose reference is NumPy."""

from glbackend import InferenceSession
from tests.support.helpers import make_model


def run_nodes(backend, nodes, feeds, constants=None, outputs=("y",), opset=21):
    return InferenceSession(make_model(nodes, feeds, constants, outputs, opset), backend=backend).run(None, feeds)


def run_stages(execution, inputs, outputs=None):
    """Run both stages of `execution`, and return its outputs as arrays."""
    outputs = outputs or execution.outputs_for(inputs)
    execution.onResize(inputs, outputs)
    execution.onExecute(inputs, outputs)
    return [y.numpy() for y in outputs]
