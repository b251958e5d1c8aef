"""Writes docs/api.md from the docstrings of the public API. A test checks that the page is current.

python scripts/generate_api_reference.py
"""

import enum
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import glbackend  # noqa: E402
from glbackend.frames.transform import Placement  # noqa: E402
from glbackend.onnx import backend as onnx_backend  # noqa: E402
from glbackend.onnx.metadata import ModelMetadata  # noqa: E402
from glbackend.onnx.signature import NodeArg  # noqa: E402

PAGE_PATH = ROOT / "docs" / "api.md"

# Members that have no leading underscore because other packages of glbackend call them.
INTERNAL_MEMBERS = {
    "GLBackend": {
        "allocate",
        "call",
        "check_ownership",
        "get_kernel",
        "record_copy",
        "record_scatter",
        "start_read",
        "symbolic_plans",
    },
    "Execution": {
        "apply_all",
        "choose_lazily",
        "convert",
        "copy",
        "get_output_views",
        "record",
        "record_step",
        "reshape",
        "round_to_bucket",
    },
    "Scalar": {"default_dtype", "evaluate", "number_type"},
    "Tensor": {"view", "view_as_stored", "view_with_shape"},
}
# Classes whose instances only glbackend creates, so their constructors are not public.
RESULT_CLASSES = (
    glbackend.Device,
    glbackend.Pending,
    glbackend.Tensor,
    ModelMetadata,
    NodeArg,
    Placement,
    onnx_backend.PreparedModel,
)
# The section of each exported name, by the first of these packages that defines it.
SECTION_TITLES = {
    ("backend", "default", "core", "gl", "runtime.pending", "eager"): "Backends and tensors",
    ("onnx",): "Sessions",
    ("frames",): "Frames",
    ("runtime", "shader"): "Custom operators",
    ("executions",): "Executions",
    ("errors",): "Errors",
}
_DOCSTRING_SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n((?:    .*\n?)+)", re.MULTILINE)


class Entry(NamedTuple):
    """A class, function, method or property of the reference."""

    name: str
    value: Any
    is_member: bool = False

    @property
    def docstring(self) -> str:
        return inspect.cleandoc(self.value.__doc__ or "")

    @property
    def signature(self) -> inspect.Signature | None:
        """The parameters that a caller passes, or None if the entry is not called."""
        value = self.value
        is_exception_or_enum = inspect.isclass(value) and issubclass(value, BaseException | enum.Enum)
        if not callable(value) or is_exception_or_enum or value in RESULT_CLASSES:
            return None
        # Annotations are dropped, because their text differs between Python versions.
        parameters = [
            parameter.replace(
                annotation=parameter.empty,
                default=parameter.default.name if isinstance(parameter.default, np.dtype) else parameter.default,
            )
            for parameter in inspect.signature(value).parameters.values()
            if parameter.name != "self"
        ]
        return inspect.Signature(parameters)


def collect_entries(name: str, value: Any) -> Iterator[Entry]:
    """Yield the entry of `value` and, for a class, those of its own and its inherited public members."""
    yield Entry(name, value)
    if not inspect.isclass(value) or glbackend.Execution in value.__mro__[1:]:
        return
    bases = [base for base in value.__mro__ if base.__module__.startswith("glbackend.")]
    member_names = {member_name for base in bases for member_name in vars(base) if not member_name.startswith("_")}
    for member_name in sorted(member_names - INTERNAL_MEMBERS.get(value.__name__, set())):
        member = getattr(value, member_name)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        if is_method or isinstance(member, property | functools.cached_property):
            yield Entry(f"{name}.{member_name}", member, is_member=True)


def collect_module_entries(module: ModuleType, prefix: str) -> list[Entry]:
    """Return the entries of the public functions and classes that `module` defines."""
    return [
        entry
        for name, value in sorted(vars(module).items())
        if not name.startswith("_")
        and (inspect.isfunction(value) or inspect.isclass(value))
        and value.__module__ == module.__name__
        for entry in collect_entries(f"{prefix}.{name}", value)
    ]


def get_section_title(value: Any) -> str:
    for packages, title in SECTION_TITLES.items():
        if value.__module__.removeprefix("glbackend.").startswith(packages):
            return title
    raise LookupError(f"SECTION_TITLES has no package for {value.__module__}.{value.__name__}")


def collect_sections() -> dict[str, list[Entry]]:
    """Return the entries of the reference, by section title."""
    exports = [getattr(glbackend, name) for name in [*glbackend.__all__, "InferenceSession"]]
    values = [value for value in [*exports, ModelMetadata, NodeArg, Placement] if not inspect.ismodule(value)]
    sections: dict[str, list[Entry]] = {title: [] for title in SECTION_TITLES.values()}
    for value in sorted(values, key=lambda value: value.__name__):
        sections[get_section_title(value)] += collect_entries(value.__name__, value)
    functional = glbackend.functional
    sections["glbackend.functional"] = [Entry(f"F.{name}", getattr(functional, name)) for name in functional.__all__]
    sections["glbackend.onnx.backend"] = collect_module_entries(onnx_backend, "onnx.backend")
    return sections


def format_link(heading: str) -> str:
    anchor = heading.lower().replace(".", "").replace(" ", "-")
    return f"[{heading}](#{anchor})"


def format_docstring_section(match: re.Match[str]) -> str:
    """Return one section of a Google-style docstring as Markdown."""
    title, body = match.groups()
    if title in ("Returns", "Yields"):
        return f"**{title}:** {' '.join(body.split())}\n"
    items = [" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?=    \S)", body)]
    return f"**{title}:**\n\n" + "".join(f"- `{name}`: {description}\n" for name, description in items)


def format_entry(entry: Entry) -> Iterator[str]:
    """Yield the Markdown blocks of `entry`."""
    yield f"{'####' if entry.is_member else '###'} {entry.name}"
    name = entry.name.rpartition(".")[2]
    if not entry.is_member and entry.value.__name__ != name:
        yield f"An alias of {format_link(entry.name.removesuffix(name) + entry.value.__name__)}."
        return
    if (signature := entry.signature) is not None:
        yield f"```py\n{entry.name}{signature}\n```"
    yield _DOCSTRING_SECTION.sub(format_docstring_section, entry.docstring).strip()
    if inspect.isclass(entry.value) and issubclass(entry.value, enum.Enum):
        yield f"**Members:** {', '.join(f'`{member}`' for member in entry.value.__members__)}"
    if inspect.isclass(entry.value) and issubclass(entry.value, BaseException):
        yield f"**Bases:** {', '.join(f'`{base.__name__}`' for base in entry.value.__bases__)}"


def generate_page() -> str:
    sections = collect_sections()
    introductions = {
        "Executions": f"Each has the methods of {format_link('Execution')}. [Executions](executions.md) has examples.",
        "glbackend.functional": inspect.cleandoc(glbackend.functional.__doc__ or ""),
        "glbackend.onnx.backend": inspect.cleandoc(onnx_backend.__doc__ or ""),
    }
    blocks = [
        "# API reference",
        "<!-- Written by scripts/generate_api_reference.py from the docstrings. Do not edit. -->",
        "Import these names from `glbackend`. `F` is `glbackend.functional`, and `onnx.backend` is\n"
        "`glbackend.onnx.backend`. `ModelMetadata`, `NodeArg` and `Placement` are result types and are not exported.\n"
        "A member without a signature is a property. The package ships type annotations.",
        "\n".join(f"- {format_link(title)}" for title in sections),
    ]
    for title, entries in sections.items():
        blocks.append(f"## {title}")
        if title in introductions:
            blocks.append(introductions[title])
        blocks.append(", ".join(format_link(entry.name) for entry in entries if not entry.is_member))
        for entry in entries:
            blocks += format_entry(entry)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(generate_page(), encoding="utf-8")
