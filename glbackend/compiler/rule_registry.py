"""The rewrite rules of each stage of the pipeline. A rule registers itself, so it needs no entry in any list."""

import enum
from collections.abc import Callable

from glbackend.compiler.type_inference import infer_node_types
from glbackend.ir.graph import Graph
from glbackend.ir.rewriter import RewriteRule, apply_rules


class Stage(enum.StrEnum):
    """A pass that applies rules. The rules of one stage must not depend on the order of their registration."""

    #: The operators are those of the model, with ONNX's names. Constants are not folded yet.
    BEFORE_DECOMPOSITION = enum.auto()
    #: Constants are folded, and each elementwise operator is one Elementwise node. Duplicates are merged afterwards.
    CANONICALIZATION = enum.auto()
    #: As in CANONICALIZATION, but equal subexpressions are one value.
    BEFORE_ELEMENTWISE_FUSION = enum.auto()
    #: Each chain of elementwise operators is one node. Layouts and epilogues are not chosen yet.
    AFTER_ELEMENTWISE_FUSION = enum.auto()
    #: GEMMs have their epilogues, and constant convolution weights are the outputs of packing nodes.
    AFTER_WEIGHT_PACKING = enum.auto()


RULES: dict[Stage, list[RewriteRule]] = {stage: [] for stage in Stage}


def register_rule[Rule: type[RewriteRule]](stage: Stage) -> Callable[[Rule], Rule]:
    """Return a class decorator that makes the pipeline apply a rule in `stage`."""

    def register(rule_class: Rule) -> Rule:
        RULES[stage].append(rule_class())
        return rule_class

    return register


def apply_stage(graph: Graph, stage: Stage) -> None:
    apply_rules(graph, RULES[stage], infer_node_types)
