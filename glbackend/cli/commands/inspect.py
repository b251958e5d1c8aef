"""`glbackend inspect`: a model's signature and operators, and its compiled plan and memory use."""

from argparse import Namespace
from collections import Counter
from typing import NamedTuple

from glbackend.cli.console import Report, format_bytes, format_type, print_line, print_table, show_progress
from glbackend.cli.feeds import Feeds
from glbackend.cli.sessions import describe_dispatch, load_and_run_model, time_dispatches
from glbackend.compiler.support import count_unsupported_nodes
from glbackend.compiler.type_inference import infer_graph_types
from glbackend.core.tensor import Tensor
from glbackend.errors import GLBackendError
from glbackend.executor.guard_report import report_guards
from glbackend.ir.graph import Graph
from glbackend.onnx.importer import import_model
from glbackend.onnx.loading import get_model_path, load_model
from glbackend.onnx.session import InferenceSession
from glbackend.onnx.signature import NodeArg, make_node_arg


class _SourceNode(NamedTuple):
    """A node of the model file, with the names of its values."""

    op: str
    inputs: list[str]
    outputs: list[str]


def run_command(arguments: Namespace) -> Report:
    report, nodes = _read_model(arguments)
    if not report["missing"]:
        try:
            report.update(_describe_plan(arguments, nodes))
        except GLBackendError as error:  # the rest of the report tells the user which inputs to give
            report["plan_error"] = str(error)
    return {**report, "passed": "plan" in report}


def _read_model(arguments: Namespace) -> tuple[Report, list[_SourceNode]]:
    """Return the report on the model file, and the nodes that depend on the feeds' values."""
    with show_progress("reading the model"):
        model, raw = load_model(arguments.model)
        graph = import_model(model, get_model_path(arguments.model), raw)
    input_names = {value.name for value in graph.inputs}
    report = {
        "inputs": [_describe_value(make_node_arg(value)) for value in model.graph.input if value.name in input_names],
        "outputs": [_describe_value(make_node_arg(value)) for value in model.graph.output],
        "opsets": {opset.domain or "ai.onnx": opset.version for opset in model.opset_import},
        "operators": dict(Counter(node.op_type for node in model.graph.node).most_common()),
        "missing": dict(count_unsupported_nodes(graph)),
    }
    infer_graph_types(graph)
    return report, [
        _SourceNode(node.op, [x.name for x in node.inputs if x], [y.name for y in node.outputs if y])
        for node in graph
        if not all(y.is_shape_derived for y in node.outputs if y)
    ]


def _describe_value(value: NodeArg) -> Report:
    dtype = None if value.dtype is None else value.dtype.name
    return {"name": value.name, "dtype": dtype, "shape": value.shape if value.has_rank else None}


def _describe_plan(arguments: Namespace, nodes: list[_SourceNode]) -> Report:
    session, feeds, _, report = load_and_run_model(arguments)
    executor = session.executor
    fused_operators = _find_fused_operators(nodes, executor.graph)
    plan = [describe_dispatch(dispatch) for dispatch, _ in time_dispatches(session, feeds, 1)]
    weights = {x.constant.allocation for x in executor.graph.constants if isinstance(x.constant, Tensor)}
    memory = {
        "weights": sum(allocation.nbytes for allocation in weights),
        "activations": executor.arena.nbytes,
        "allocated": session.backend.pool.allocated_bytes,
    }
    return {
        **report,
        "plan": [{**row, "operators": fused_operators.get(row["node"], [])} for row in plan],
        "memory": memory,
        "guards": _describe_guards(session, feeds),
    }


def _describe_guards(session: InferenceSession, feeds: Feeds) -> Report | None:
    """Return None if every input has a fixed shape, and no shape depends on data."""
    inputs = session.get_inputs()
    size_names = [
        [None if isinstance(size, int) else size or f"{x.name}.shape[{axis}]" for axis, size in enumerate(x.shape)]
        for x in inputs
    ]
    guards = report_guards(session.backend, session.executor.graph, [feeds[x.name] for x in inputs], size_names)
    if not any(guards):
        return None
    return {
        "graph": [{"node": node, "condition": condition} for node, condition in guards.graph_guards],
        "nodes": [{"node": node, "condition": condition} for node, condition in guards.node_guards],
        "plans_graph_for_each_size": guards.graph_forcing_nodes,
        "plans_node_for_each_size": guards.per_size_nodes,
    }


def _find_fused_operators(nodes: list[_SourceNode], compiled_graph: Graph) -> dict[str, list[str]]:
    """Map each uniquely named node of `compiled_graph` to the operators of the source nodes that it replaces."""
    producer_indices = {name: index for index, node in enumerate(nodes) for name in node.outputs}
    retained_names = {y.name for node in compiled_graph for y in node.outputs if y} | {
        x.name for x in compiled_graph.constants
    }
    name_counts = Counter(node.name for node in compiled_graph)
    fused_operators = {}
    for node in compiled_graph:
        source_indices, names = set(), [y.name for y in node.outputs if y]
        while names:
            if (index := producer_indices.get(names.pop())) is not None and index not in source_indices:
                source_indices.add(index)
                names += [name for name in nodes[index].inputs if name not in retained_names]
        if name_counts[node.name] == 1:
            fused_operators[node.name] = [nodes[index].op for index in sorted(source_indices)]
    return fused_operators


def print_report(report: Report) -> None:
    for kind in ("input", "output"):
        print_table([kind, "type"], [(value["name"], format_type(value)) for value in report[f"{kind}s"]])
        print_line()
    print_line("opsets: " + ", ".join(f"{domain} {version}" for domain, version in report["opsets"].items()))
    print_line(f"{sum(report['operators'].values())} nodes: {_format_counts(report['operators'])}")
    print_line(f"missing operators: {_format_counts(report['missing']) or 'none'}")
    if "plan_error" in report:
        print_line(f"no plan: {report['plan_error']}")
    if "plan" in report:
        print_line()
        rows, previous_node = [], None
        for row in report["plan"]:
            node = ("", "") if row["node"] == previous_node else (row["node"], " + ".join(row["operators"]))
            rows.append((row["shader"].removesuffix(".comp"), row["groups"], *node))
            previous_node = row["node"]
        print_table(["shader", ">workgroups", "node", "computes"], rows)
        print_line(f"{len(rows)} dispatches on {report['device']}")
        print_line("memory: " + ", ".join(f"{format_bytes(count)} {name}" for name, count in report["memory"].items()))
        if report["guards"]:
            _print_guards(report["guards"])


def _print_guards(guards: Report) -> None:
    for key, title in (("graph", "guard of the whole plan"), ("nodes", "guard of the node's variant")):
        print_line()
        print_table(["node", title], [(guard["node"], guard["condition"]) for guard in guards[key]])
    print_line()
    print_line(
        f"nodes that force a whole plan for each size: {', '.join(guards['plans_graph_for_each_size']) or 'none'}"
    )
    print_line(f"nodes that are planned for each size: {', '.join(guards['plans_node_for_each_size']) or 'none'}")


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} x{count}" if count > 1 else name for name, count in counts.items())
