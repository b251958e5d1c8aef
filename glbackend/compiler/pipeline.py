"""The passes that run once for each model, in order. They see constants, dtypes and ranks but no sizes, so their
result is valid for every input shape.

Only passes whose order matters are listed here. A `RewriteRule` registers for a stage: see `rule_registry.py`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial

from glbackend.compiler import canonicalize, fusion, layout
from glbackend.compiler.canonicalize.common_subexpressions import eliminate_common_subexpressions
from glbackend.compiler.canonicalize.constant_folding import fold_constants
from glbackend.compiler.canonicalize.dead_code import eliminate_dead_code
from glbackend.compiler.canonicalize.decompose import decompose_operators
from glbackend.compiler.canonicalize.tied_weights import share_tied_weights
from glbackend.compiler.fusion.elementwise import fuse_elementwise
from glbackend.compiler.fusion.epilogue import fuse_epilogues
from glbackend.compiler.fusion.qkv_projections import merge_qkv_projections
from glbackend.compiler.fusion.sliced_elementwise import fuse_slices
from glbackend.compiler.layout.conv import choose_conv_layouts, pack_conv_weights
from glbackend.compiler.layout.transpose import convert_transposes_to_views, hoist_elementwise_over_transposes
from glbackend.compiler.pass_manager import Pass, run_passes
from glbackend.compiler.precision.float16 import Precision, convert_to_float16
from glbackend.compiler.precision.quantized_weights import keep_weights_quantized
from glbackend.compiler.rule_registry import Stage, apply_stage
from glbackend.compiler.support import check_supported
from glbackend.ir.graph import Graph
from glbackend.runtime.runtime import Runtime

for _package in (canonicalize, fusion, layout):  # importing a module registers its rules
    for _module in pkgutil.iter_modules(_package.__path__, _package.__name__ + "."):
        importlib.import_module(_module.name)


def make_pipeline(backend: Runtime, optimize: bool, precision: Precision) -> list[Pass]:
    """Return every pass. Those that `optimize` and `precision` exclude are disabled."""

    def optimization(name: str, run: Callable[[Graph], object]) -> Pass:
        return Pass(name, run, optimize)

    def rules(stage: Stage) -> Pass:
        return optimization(stage, partial(apply_stage, stage=stage))

    is_float16 = precision == "fp16"
    fold = partial(fold_constants, backend=backend)
    return [
        Pass("check_supported", check_supported),
        rules(Stage.BEFORE_DECOMPOSITION),
        Pass("decompose_operators", decompose_operators),
        Pass("eliminate_dead_code", eliminate_dead_code),
        optimization("keep_weights_quantized", partial(keep_weights_quantized, backend=backend)),
        optimization("share_tied_weights", share_tied_weights),
        optimization("fold_constants", fold),
        rules(Stage.CANONICALIZATION),
        optimization("eliminate_common_subexpressions", eliminate_common_subexpressions),
        rules(Stage.BEFORE_ELEMENTWISE_FUSION),
        optimization("fuse_elementwise", fuse_elementwise),
        rules(Stage.AFTER_ELEMENTWISE_FUSION),
        optimization("merge_qkv_projections", merge_qkv_projections),
        optimization("hoist_elementwise_over_transposes", hoist_elementwise_over_transposes),
        optimization("convert_transposes_to_views", convert_transposes_to_views),
        optimization("choose_conv_layouts", choose_conv_layouts),
        optimization("fuse_epilogues", fuse_epilogues),
        Pass("fold_merged_weights", fold, optimize and is_float16),  # so that they can be converted
        Pass("convert_to_float16", convert_to_float16, is_float16),
        optimization("pack_conv_weights", pack_conv_weights),
        rules(Stage.AFTER_WEIGHT_PACKING),
        optimization("eliminate_dead_code_after_fusion", eliminate_dead_code),
        optimization("fold_packed_weights", fold),
        optimization("fuse_slices", fuse_slices),
    ]


def compile_graph(
    graph: Graph,
    backend: Runtime,
    optimize: bool = True,
    precision: Precision = "fp32",
    *,
    last_pass: str | None = None,
) -> None:
    """Make `graph` ready for the executor, in place, or else stop after the pass named `last_pass`."""
    passes = make_pipeline(backend, optimize, precision)
    is_validating = backend.queue.validator is not None
    backend.context.call(partial(run_passes, graph, passes, verify=is_validating, last_pass=last_pass))
