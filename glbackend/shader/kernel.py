"""Assembles a complete shader around a GLSL file and compiles it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.gl.device import Device
from glbackend.gl.dispatch import Kernel
from glbackend.gl.programs import ProgramCache
from glbackend.shader import accessors, params, source

_EXTENSION = re.compile(r"^#extension .*$", re.MULTILINE)
_VERSION = re.compile(r"^[ \t]*#version .*$", re.MULTILINE)
_IDENTIFIER = re.compile(r"[A-Za-z]\w*", re.ASCII)


class ShaderVariant(NamedTuple):
    """Everything that a shader's text depends on."""

    shader: str | Path
    defines: tuple[tuple[str, object], ...]
    snippets: tuple[tuple[str, str], ...]
    accesses: tuple[accessors.AccessorSpec, ...]  # those of read-only accessor_source come first
    params: params.UniformSignature
    local_size: int
    per_thread: bool  # whether the grid counts invocations, so that the last workgroup's excess ones must not run
    folded: bool  # whether the grid is 2-D: see `fold_grid`
    user_body: str | None = None  # the current text of a user's file; None for a packaged shader


def read_body(shader: str | Path, snippets: Mapping[str, str]) -> str:
    """Return the text of `shader` with its includes expanded."""
    return source.expand_includes(_VERSION.sub("", source.read_source(shader)), snippets, set())


def build_kernel(variant: ShaderVariant, device: Device, programs: ProgramCache) -> Kernel:
    """Assemble the source of `variant`, and start to compile it."""
    if variant.local_size > device.max_local_size:
        raise UnsupportedError(
            f"local_size is {variant.local_size}, but {device.name} allows workgroups of {device.max_local_size}"
        )
    for name, *_ in (*variant.defines, *variant.accesses, *variant.params):
        if not _IDENTIFIER.fullmatch(str(name)):
            raise InvalidArgumentError(f"{name!r} is not a GLSL name; expected a letter, then letters, digits or _")
    accessor_source, bindings = accessors.declare_accessors(variant.accesses, device)
    body = read_body(variant.shader, dict(variant.snippets)) if variant.user_body is None else variant.user_body
    defines = {
        **dict(variant.defines),
        "LOCAL_SIZE": variant.local_size,
        "GRID_PER_THREAD": variant.per_thread,
        "GRID_FOLDED": variant.folded,
    }
    text = [
        "#version 430\n",
        "#extension GL_ARB_gpu_shader_int64 : enable\n" if device.has_int64 else "",
        *(line + "\n" for line in _EXTENSION.findall(body)),  # they must precede all declarations
        *(source.format_define(name, value) for name, value in defines.items()),
        params.declare_uniform_block(variant.params),
        source.read_source("lib/prelude.glsl"),
        accessor_source,
        "#define main kernel_main\n#line 1\n",
        _EXTENSION.sub("", body),
        "\n#undef main\n",
        source.read_source("lib/entry.glsl"),
    ]
    read_count = sum(not access.writes for access in variant.accesses)
    program = programs.get_or_compile("".join(text), str(variant.shader))
    if variant.user_body is not None:
        program.wait()  # raises a compile error now, before any cache stores a recording with this program
    return Kernel(program, bindings, read_count)
