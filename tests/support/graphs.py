"""Testing a pass: parse nodes in ONNX's text syntax, run the pipeline up to the pass, and assert on the graph.

graph = compile_nodes(backend, "p = Pad(x, pads) y = Conv(p, w)", feeds, constants, last_pass="fuse_epilogues")
assert get_operators(graph) == ["Conv"]

Keep a reference to the graph while asserting on its nodes: a graph that is freed disconnects them.
"""

import numpy as np
import onnx

from glbackend import InferenceSession
from glbackend.compiler.pipeline import compile_graph
from glbackend.onnx.importer import import_model
from tests.support.helpers import assert_matches, make_random_array, run_onnxruntime


def parse_nodes(nodes, feeds, constants=None, outputs="y", opset=21):
    """Build a model from nodes in ONNX's text syntax. Inputs have the dtypes and ranks of `feeds`, and any sizes."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g () => () {{ {nodes} }}')
    for name, array in feeds.items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, [None] * array.ndim))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs.split()))
    for name, value in (constants or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def run_nodes(backend, nodes, feeds, constants=None, outputs="y"):
    return InferenceSession(parse_nodes(nodes, feeds, constants, outputs), backend=backend).run(None, feeds)


def compile_nodes(backend, nodes, feeds, constants=None, outputs="y", *, last_pass=None, opset=21, **options):
    """Return the graph after the pass or `Stage` named `last_pass`, or else after all passes."""
    graph = import_model(parse_nodes(nodes, feeds, constants, outputs, opset))
    compile_graph(graph, backend, last_pass=last_pass, **options)
    return graph


def get_operators(graph):
    """Return the operator of each node, in order, without the prefix "glbackend."."""
    return [node.op.removeprefix("glbackend.") for node in graph]


def find_node(graph, op):
    """Return the only node whose operator, without the prefix "glbackend.", is `op`."""
    (node,) = (node for node in graph if op in (node.op, node.op.removeprefix("glbackend.")))
    return node


def check_nodes(backend, nodes, feeds, constants=None, outputs="y", tolerance=1e-5, opset=21):
    """Compare with ONNX Runtime, with its optimizations disabled, and return the session."""
    model = parse_nodes(nodes, feeds, constants, outputs, opset)
    session = InferenceSession(model, backend=backend)
    assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), tolerance)
    return session


def make_scalars(dtype=np.float32, **values):
    return {name: np.array(value, dtype) for name, value in values.items()}


def make_random_arrays(rng, **shapes):
    return {name: make_random_array(rng, shape) for name, shape in shapes.items()}
