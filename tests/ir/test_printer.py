"""The text form of a graph."""

import numpy as np

from glbackend.ir.printer import format_graph
from tests.ir.graphs import make_builder

EXPECTED = """\
graph(%0: float32[?,?], %1: unknown[...]):
  %2: unknown[...] = Conv(%0, _, constant float32[3, 3], operands=[int32([1, 2])], group=2) if not %1  # 'layer'
  %3: unknown[...] = Loop(%2)
    body = graph(%0: unknown[...]):
      return %0
  return %3"""


def test_text_shows_types_constants_groups_conditions_and_subgraphs():
    body, state = make_builder()
    body.graph.outputs = [state]
    builder, x, condition = make_builder(2)
    x.dtype, x.rank = np.dtype(np.float32), 2
    large, small = builder.add_constant(np.ones((3, 3), np.float32)), builder.add_constant(np.int32([1, 2]))
    conv = builder.add_node("Conv", [x, None, large], {"group": 2, "opset": 21}, groups={"operands": [small]})
    conv.name = "layer"
    conv.set_inputs(conv.inputs, [(condition, False)])
    builder.graph.outputs = [builder.emit("Loop", conv.output, body=body.graph)]
    assert format_graph(builder.graph) == EXPECTED
