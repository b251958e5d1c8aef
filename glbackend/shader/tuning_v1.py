"""Migrates the entries of version 1 tuning files, which store the `repr` of each key and candidate.

The names and paths in this module are those that version 1 wrote. They must not follow renames in the package.
"""

import re
from collections.abc import Collection

from glbackend.gl.device import Device

ENTRIES_FIELD = "winners"

# Each built-in family's current name, and the form of its keys, since a user's `choose` may have the same family name.
# The entries of "winograd" need no change.
_FAMILIES = {
    "product": ("gemm", r"\(Problem\(batches=.*\.glsl'\)"),
    "depthwise": ("depthwise_conv", r"\(TensorSpec\(.*\), Window\(input=.*, pads_after=.*\)"),
    "expansion": ("pointwise_depthwise_conv", r"\(\(.*\), TensorSpec\(.*\), Window\(input=.*, pads_after=.*\)"),
    "joined": ("concat_conv", r"\(\[TensorSpec\(.*\)\], \(\d+, \d+(, 1)+\)\)"),
    "recurrence": ("recurrent", r"\(\([\d, ]+\), \d+, \d+, \d+, 'float\d+'\)"),
}
_LOADER_IDS = {
    "product/matrix_a.glsl": "matrix",
    "product/matrix_b.glsl": "matrix",
    "conv/patches.glsl": "im2col",
    "conv_transpose/patches.glsl": "transposed_im2col",
    "blocks/joined.glsl": "concat",
    "quantized/weights.glsl": "quantized",
}
_PUBLIC_RECORDS = {"TensorSpec"}
_ALL_RECORDS = _PUBLIC_RECORDS | {"Problem", "Window", "Tile", "Strip", "Run", "Team", "Layout", "Schedule"}

_TOKEN = re.compile(
    r"""(?<!\w)b?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""  # a string literal, whose brackets do not count
    r"|(?P<opening>(?:\b[\w.]+)?[(\[{<])|(?P<closing>[)\]}>])|(?P<field>\b\w+=)"
)


def make_header(device: Device) -> dict[str, object]:
    """Return the header of a version 1 file. The order of its fields determines the file's name."""
    return {
        "version": 1,
        "device": device.name,
        "driver": device.driver,
        "cores": device.compute_unit_count,
        "kernels": "software" if device.software else "gpu",
    }


def migrate_entry(name: str, config: str) -> tuple[str, str]:
    """Return the version 2 form of a choice's name and of its best candidate."""
    family, _, key = name.partition(" ")
    records = _PUBLIC_RECORDS
    if family in _FAMILIES and re.fullmatch(_FAMILIES[family][1], key):
        for path, loader_id in _LOADER_IDS.items():
            key = key.replace(repr(path), repr(loader_id))
        name, records = f"{_FAMILIES[family][0]} {key}", _ALL_RECORDS
    return _strip_record_names(name, records), _strip_record_names(config, records)


def _strip_record_names(text: str, records: Collection[str]) -> str:
    """Rewrite `Record(a=1, b=2)` as `<1, 2>` where `serialize_value` does: not inside the `repr` of any other type."""
    enclosing: list[str] = []  # for each open bracket: "sequence", "record" or "opaque"

    def rewrite_token(token: re.Match[str]) -> str:
        if token.lastgroup == "opening":
            if enclosing[-1:] == ["opaque"] or not (token[0] in ("(", "[") or token[0].removesuffix("(") in records):
                enclosing.append("opaque")
            elif token[0] in ("(", "["):
                enclosing.append("sequence")
            else:
                enclosing.append("record")
                return "<"
        elif token.lastgroup == "closing" and enclosing and enclosing.pop() == "record":
            return ">"
        elif token.lastgroup == "field" and enclosing[-1:] == ["record"]:
            return ""
        return token[0]

    return _TOKEN.sub(rewrite_token, text)
