"""Reads GLSL files, expands their includes and instantiates templates."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from glbackend.errors import InvalidArgumentError

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
# An install has glsl/ inside the package; a checkout has it beside the package.
GLSL_ROOT = (
    _PACKAGE_DIRECTORY / "glsl" if (_PACKAGE_DIRECTORY / "glsl").is_dir() else _PACKAGE_DIRECTORY.parent / "glsl"
)

_INCLUDE = re.compile(r'^[ \t]*#include[ \t]+(?:"([^"]+)"|<(\w+)>)[ \t]*$', re.MULTILINE)


@functools.lru_cache(maxsize=1024)
def is_packaged(path: str | Path) -> bool:
    """Whether `path` names one of our files under glsl/. A Path or an absolute string is the user's own file."""
    return isinstance(path, str) and not Path(path).is_absolute()


def read_source(path: str | Path) -> str:
    """Read a shader. Only packaged files are cached, since a user's file can change."""
    return _read_packaged(path) if is_packaged(path) else _read_file(Path(path))


@functools.cache
def _read_packaged(path: str) -> str:
    return _read_file(GLSL_ROOT / path)


def _read_file(file: Path) -> str:
    try:
        # A user's comments may be in another encoding. GLSL's tokens are ASCII, so replacement changes no code.
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InvalidArgumentError(f"cannot read the shader {file}: {error.strerror}") from error


def instantiate_template(path: str, **values: object) -> str:
    """Substitute `values` for the `$names` in a GLSL file that a shader needs once per tensor or type."""
    return Template(read_source(path)).substitute({name: _format_literal(value) for name, value in values.items()})


def format_define(name: str, value: object) -> str:
    return f"#define {name} {_format_literal(value)}\n"


def _format_literal(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def expand_includes(text: str, snippets: Mapping[str, str], included_paths: set[str]) -> str:
    """Replace `#include "file"` with the file's text, and `#include <name>` with `snippets[name]`.

    Each file is included once; `included_paths` collects them.
    """

    def expand_include(match: re.Match[str]) -> str:
        path, snippet = match.groups()
        if path in included_paths:
            return ""
        if path:
            included_paths.add(path)
        elif snippet not in snippets:
            raise InvalidArgumentError(f"the shader has #include <{snippet}>, but snippets has no key {snippet!r}")
        body = expand_includes(read_source(path) if path else snippets[snippet], snippets, included_paths)
        # Resume the numbering, so that the compiler's messages name the file's own lines.
        next_line = text.count("\n", 0, match.start()) + 2
        return f"#line 1\n{body}\n#line {next_line}"

    return _INCLUDE.sub(expand_include, text)
