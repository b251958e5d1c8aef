"""Node generators for If and Loop, whose subgraphs come from the other generators."""

import numpy as np
from onnx import TensorProto, helper, parser

from tests.fuzz.graph_builder import MAX_ELEMENTS, RUN_COUNT, require
from tests.fuzz.graph_operands import GENERATORS, draw_axis, register_generator
from tests.fuzz.graph_sizes import add_axis_size, add_scalar, draw_size_value


def _build_subgraph(g, x, inputs=(), forwarded_outputs=()):
    """Return a subgraph of random nodes on `x`, which may capture any outer value, and its result."""
    first_node, first_value = len(g.nodes), len(g.node_outputs)
    try:
        for _ in range(g.draw_int(0, 2)):
            generators = [
                function
                for function, dtype_kinds, ranks in GENERATORS
                if x.dtype.kind in dtype_kinds and x.rank in ranks
            ]
            x = g.choose(*generators)(g, x)
        y = g("Identity", x, exact=True)
        outputs = [
            *forwarded_outputs,
            helper.make_tensor_value_info(y.name, helper.np_dtype_to_tensor_dtype(y.dtype), None),
        ]
        return helper.make_graph(g.nodes[first_node:], "body", inputs, outputs), y
    finally:
        del g.nodes[first_node:], g.node_outputs[first_value:]


@register_generator(4)
def add_if(g, x):
    conditions = (g.rng.random(RUN_COUNT) < 0.5).tolist()
    match g.draw_int(0, 5):
        case 0:
            condition = g.add_constant(conditions[0])
        case 1:
            condition = g("Greater", g("Size", x), g.add_constant(x.arrays[0].size))
        case 2 | 3:
            condition = g(g.choose("Less", "Greater", "Equal"), draw_size_value(g, x), draw_size_value(g, x))
        case 4:
            total = g("ReduceSum", g.add_feed([(3,)] * RUN_COUNT, "i4"), keepdims=0)
            condition = g("Greater", total, g.add_constant(0, "i4"))
        case _:
            condition = g.add_feed_arrays(list(map(np.array, conditions)))
    (then_branch, a), (else_branch, b) = _build_subgraph(g, x), _build_subgraph(g, x)
    require((a.dtype, a.rank) == (b.dtype, b.rank))
    taken = [a if is_true else b for is_true in condition.arrays]
    results = [(y.arrays[run], y.errors[run]) for run, y in enumerate(taken)]
    return g.add_precomputed_node("If", [condition.name], results, then_branch=then_branch, else_branch=else_branch)


@register_generator(1)
def add_loop(g, x):
    """Every iteration produces the same scan output."""
    trip_count = g.choose(g.add_constant(2), g.add_feed_arrays([np.array(g.draw_int(1, 3)) for _ in range(RUN_COUNT)]))
    iteration = helper.make_tensor_value_info(g.make_unique_name("iteration"), TensorProto.INT64, ())
    condition = helper.make_tensor_value_info(g.make_unique_name("condition"), TensorProto.BOOL, ())
    body, y = _build_subgraph(g, x, [iteration, condition], [condition])
    require(y.rank < 8 and max(array.size for array in y.arrays) < MAX_ELEMENTS // 3)
    results = [(np.stack([y.arrays[run]] * int(trip_count.arrays[run])), y.errors[run]) for run in range(RUN_COUNT)]
    return g.add_precomputed_node("Loop", [trip_count.name, ""], results, body=body)


def _parse_subgraph(g, text):
    """Parse `text`, in which a name that starts with `$` is local and gets a unique prefix."""
    return parser.parse_graph(text.replace("$", g.make_unique_name("local") + "_"))


def _format_type(x):
    return TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(x.dtype)).lower() + "[]"


def _add_loop_node(g, trip_count, initial, nodes, captures):
    """Add a Loop whose `nodes` compute `$next` from `$carried` and `$index`, the iteration number as a vector."""
    tensor_type = _format_type(initial)
    zero = g.add_constant([0], np.int64)
    unsqueeze = f"Unsqueeze($iteration, {zero.name})" if g.opset >= 13 else "Unsqueeze<axes = [0]>($iteration)"
    body = _parse_subgraph(
        g,
        f"""body (int64 $iteration, bool $condition, {tensor_type} $carried) => (bool $proceed, {tensor_type} $next) {{
            $proceed = Identity($condition) $index = {unsqueeze} {nodes} }}""",
    )
    return g("Loop", trip_count, g.add_constant(True), initial, body=body, captures=[zero, *captures], exact=True)


@register_generator(2, ranks=range(1, 6))
def add_branch_valid_for_some_shapes(g, x):
    """The branch that is not taken would fail on the run's shape."""
    divisor = g.choose(2, 3, 4)
    condition = g("Equal", g("Mod", g("Size", x), g.add_constant(divisor)), g.add_constant(0))
    shapes = [g.add_constant([-1, column_count], np.int64) for column_count in (divisor, 1)]
    then_branch, else_branch = (
        _parse_subgraph(g, f"branch () => ({_format_type(x)} $y) {{ $y = Reshape({x.name}, {shape.name}) }}")
        for shape in shapes
    )
    return g("If", condition, then_branch=then_branch, else_branch=else_branch, captures=[x, *shapes], exact=True)


@register_generator(2, ranks=range(1, 6))
def add_growing_loop(g, x):
    """Each iteration appends `x`, or a prefix of it that grows, to the carried tensor."""
    axes = g.add_constant([axis := draw_axis(g, x)], np.int64)
    zero = g.add_constant([0], np.int64)
    trip_count = g.choose(
        lambda: g.add_constant(3),
        lambda: g.add_feed_arrays([np.array(count) for count in g.rng.integers(0, 5, RUN_COUNT)]),
        lambda: add_scalar(g, g("Mod", draw_size_value(g, x), [4])),
    )()
    part = g.choose(f"Identity({x.name})", f"Slice({x.name}, {zero.name}, $index, {axes.name})")
    nodes = f"$part = {part} $next = Concat<axis = {axis}>($carried, $part)"
    return _add_loop_node(g, trip_count, x, nodes, [x, zero, axes])


@register_generator(2, ranks=range(1, 6))
def add_slicing_loop(g, x):
    """Reverse the leading blocks of an axis, with one iteration for each block."""
    axes = g.add_constant([axis := draw_axis(g, x)], np.int64)
    step = g.add_constant([max(1, max(shape[axis] for shape in x.shapes) // g.draw_int(2, 4))], np.int64)
    trip_count = add_scalar(g, g("Div", g("Add", add_axis_size(g, x, axis), [g.draw_int(0, 1)]), step))
    nodes = f"""$start = Mul($index, {step.name}) $end = Add($start, {step.name})
        $part = Slice({x.name}, $start, $end, {axes.name}) $next = Concat<axis = {axis}>($part, $carried)"""
    initial = g("Slice", x, [0], [g.draw_int(0, 1)], axes, exact=True)
    return _add_loop_node(g, trip_count, initial, nodes, [x, step, axes])
