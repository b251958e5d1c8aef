"""Writes docs/operators.md from the registry and ONNX's schemas. A test checks that it is current.

python scripts/operator_table.py
"""

import sys
from pathlib import Path

import onnx

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from glbackend.ops.registry import OP_DEFS  # noqa: E402 (importing any part of the package registers every operator)

PAGE_PATH = ROOT / "docs" / "operators.md"
DOMAINS = ("", "ai.onnx.preview")
CATEGORY_DESCRIPTIONS = {
    "shader": "Has its own kernels, or is a view of its input.",
    "expression": "Elementwise. Fuses with its neighbours, and into a preceding MatMul, Gemm or convolution.",
    "decomposition": "Is rewritten as other operators of this page when the model is loaded.",
    "function body": "Runs as the function that its ONNX schema defines.",
    "host": "Is evaluated on the host, from constants and shapes only.",
    "control flow": "See [ONNX models](onnx.md#control-flow).",
}


def classify_operator(name: str, schema: onnx.defs.OpSchema | None) -> str | None:
    """Return the operator's key in `CATEGORY_DESCRIPTIONS`, or None if it is unsupported."""
    if name in ("If", "Loop", "Scan"):
        return "control flow"
    if (op_def := OP_DEFS.get(name)) is not None:
        functions = {"decomposition": op_def.decompose, "expression": op_def.expression, "shader": op_def.lower}
        return next((category for category, function in functions.items() if function), "host")
    if name == "Constant":
        return "host"
    has_body = schema.has_function or schema.has_context_dependent_function
    takes_tensors = all(any(type_name.startswith("tensor") for type_name in x.types) for x in schema.inputs)
    return "function body" if has_body and takes_tensors else None


def render_page() -> str:
    schemas = {
        f"{schema.domain}::{schema.name}".removeprefix("::"): schema
        for schema in onnx.defs.get_all_schemas()
        if schema.domain in DOMAINS
    }
    names = sorted({*schemas, *(name for name in OP_DEFS if "::" in name)}, key=lambda name: ("::" in name, name))
    categories = {name: classify_operator(name, schemas.get(name)) for name in names}
    standard_names = [name for name in names if "::" not in name]
    unsupported_names = [name for name in names if not categories[name]]
    supported_count = sum(bool(categories[name]) for name in standard_names)
    lines = [
        "# ONNX operators",
        "",
        "<!-- Written by scripts/operator_table.py. Do not edit. -->",
        "",
        f"glbackend runs {supported_count} of the {len(standard_names)} operators of the standard"
        f" domain, for opsets 7 to {onnx.defs.onnx_opset_version()}, and some of other domains.",
        "[ONNX models](onnx.md) gives the types and the limits.",
        "",
        "## Not supported",
        "",
        f"{', '.join(unsupported_names)}, and the domains `ai.onnx.ml` and `ai.onnx.preview.training`.",
        "",
        "## Supported",
        "",
        "| Runs as | Meaning |",
        "|---|---|",
        *(f"| {category} | {description} |" for category, description in CATEGORY_DESCRIPTIONS.items()),
        "",
        "| Operator | Runs as |",
        "|---|---|",
        *(f"| {name} | {category} |" for name, category in categories.items() if category),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
