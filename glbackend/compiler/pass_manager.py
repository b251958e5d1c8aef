"""Runs a list of passes, and between them infers types, verifies the graph and dumps it."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glbackend.compiler.type_inference import infer_graph_types
from glbackend.errors import CheckError, InvalidArgumentError
from glbackend.ir.graph import Graph
from glbackend.ir.printer import format_graph
from glbackend.ir.verifier import verify_graph

DUMP_VARIABLE = "GLBACKEND_DUMP_AFTER"


class Pass(NamedTuple):
    """A named transformation of a graph, in place.

    The `Builder` annotates new values, so the graph's types are inferred again only after a pass that left
    `Graph.has_stale_types` set. A pass that changes a type other than through `Graph.replace_node` must set it.
    """

    name: str
    run: Callable[[Graph], object]
    is_enabled: bool = True


def run_passes(graph: Graph, passes: Sequence[Pass], *, verify: bool, last_pass: str | None = None) -> None:
    """Run the enabled `passes` in order, up to and including the one named `last_pass`.

    The graph is printed to stderr after each pass that the environment variable `GLBACKEND_DUMP_AFTER` names.
    """
    names = [each.name for each in passes]
    dumped_names = _parse_dumped_names(names)
    if last_pass is not None:
        _check_pass_name("last_pass", last_pass, names)
        passes = passes[: names.index(last_pass) + 1]
    infer_graph_types(graph)
    for name, run, is_enabled in passes:
        if not is_enabled:
            continue
        run(graph)
        if graph.has_stale_types:
            infer_graph_types(graph)
        if name in dumped_names:
            print(f"# after {name}\n{format_graph(graph)}", file=sys.stderr)
        if verify:
            try:
                verify_graph(graph)
            except CheckError as error:
                raise CheckError(f"the graph is invalid after the pass {name}: {error}") from error


def _parse_dumped_names(pass_names: list[str]) -> list[str]:
    requested = os.environ.get(DUMP_VARIABLE, "").replace(",", " ").split()
    for name in requested:
        _check_pass_name(DUMP_VARIABLE, name, ["all", *pass_names])
    return pass_names if "all" in requested else requested


def _check_pass_name(parameter: str, name: str, expected: list[str]) -> None:
    if name not in expected:
        raise InvalidArgumentError(f"{parameter} names the unknown pass {name!r}; expected: {', '.join(expected)}")
