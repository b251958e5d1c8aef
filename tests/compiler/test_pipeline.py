"""Running the passes: rule registration, dumps, verification and type inference between passes."""

import re
from unittest import mock

import numpy as np
import pytest

from glbackend import InvalidArgumentError
from glbackend.compiler import pass_manager
from glbackend.compiler.pass_manager import DUMP_VARIABLE, Pass, run_passes
from glbackend.compiler.pipeline import make_pipeline
from glbackend.compiler.rule_registry import RULES, Stage, register_rule
from glbackend.errors import CheckError
from glbackend.ir.pattern import Op
from glbackend.ir.rewriter import RewriteRule
from tests.ir.graphs import make_builder
from tests.support.graphs import compile_nodes, get_operators

FEEDS = {"x": np.ones((2, 3), np.float32)}


def test_pass_names_are_unique_and_include_every_stage(backend):
    names = [each.name for each in make_pipeline(backend, True, "fp16")]
    assert len(set(names)) == len(names)
    assert set(Stage) <= set(names)


@pytest.mark.parametrize(("optimize", "expected"), [(True, ["Softmax"]), (False, ["Softmax", "Softmax"])])
def test_registered_rule_is_applied_only_when_optimizing(backend, monkeypatch, optimize, expected):
    monkeypatch.setitem(RULES, Stage.CANONICALIZATION, [])

    @register_rule(Stage.CANONICALIZATION)
    class DropOuterSoftmax(RewriteRule):
        pattern = Op("Softmax", Op("Softmax", "x", name="inner"))

        def rewrite(self, builder, match):
            return match["inner"]

    assert get_operators(compile_nodes(backend, "a = Softmax(x) y = Softmax(a)", FEEDS, optimize=optimize)) == expected


def test_graph_is_dumped_after_each_named_pass(backend, monkeypatch, capsys):
    monkeypatch.setenv(DUMP_VARIABLE, "decompose_operators,check_supported")
    compile_nodes(backend, "y = Relu(x)", FEEDS)
    _, first, second = capsys.readouterr().err.split("# after ")
    assert re.match(r"check_supported\n.* = Relu\(%0\)", first, re.DOTALL)
    assert re.match(r"decompose_operators\n.*%1: float32\[\?,\?\] = glbackend.Elementwise\(%0", second, re.DOTALL)


def test_all_dumps_each_enabled_pass(backend, monkeypatch, capsys):
    monkeypatch.setenv(DUMP_VARIABLE, "all")
    compile_nodes(backend, "y = Relu(x)", FEEDS)
    expected = [each.name for each in make_pipeline(backend, True, "fp32") if each.is_enabled]
    assert re.findall(r"^# after (\w+)", capsys.readouterr().err, re.MULTILINE) == expected


def test_unknown_pass_name_is_rejected_with_the_valid_names(backend, monkeypatch):
    with pytest.raises(InvalidArgumentError, match=r"last_pass .* 'fold'.* fold_constants"):
        compile_nodes(backend, "y = Relu(x)", FEEDS, last_pass="fold")
    monkeypatch.setenv(DUMP_VARIABLE, "fold_constants,fold")
    with pytest.raises(InvalidArgumentError, match=rf"{DUMP_VARIABLE} .* 'fold'.* fold_constants"):
        compile_nodes(backend, "y = Relu(x)", FEEDS)


def test_verifier_names_the_pass_that_broke_the_graph():
    builder, x = make_builder()
    builder.graph.outputs = [builder.emit("Softmax", x)]
    passes = [Pass("harmless", lambda graph: None), Pass("faulty", lambda graph: graph.remove_node(graph.first_node))]
    with pytest.raises(CheckError, match="after the pass faulty"):
        run_passes(builder.graph, passes, verify=True)


@pytest.mark.parametrize(("replacement_rank", "inference_count"), [(None, 1), (2, 2)])
def test_types_are_inferred_again_only_if_a_replacement_changed_them(replacement_rank, inference_count):
    builder, x, replacement = make_builder(2)
    replacement.rank = replacement_rank
    builder.graph.outputs = [builder.emit("Transpose", builder.emit("Transpose", x))]
    passes = [Pass("replace", lambda graph: graph.replace_node(graph.first_node, [replacement]))]
    with mock.patch.object(pass_manager, "infer_graph_types", wraps=pass_manager.infer_graph_types) as infer:
        run_passes(builder.graph, [*passes, Pass("harmless", lambda graph: None)], verify=True)
    assert (builder.graph.outputs[0].rank, infer.call_count) == (replacement_rank, inference_count)
