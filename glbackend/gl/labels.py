"""Debug labels that distinguish our buffers and textures from an application's, whichever backend created them."""

import ctypes

from glbackend.gl.api import Functions
from glbackend.gl.context import Context

BUFFER, TEXTURE = 0x82E0, 0x1702
_LABEL = b"glbackend internal"


def label_object(context: Context, namespace: int, name: int) -> None:
    """Mark a new object as internal, if `context` is an application's."""
    if context.attached:
        context.gl.ObjectLabel(namespace, name, -1, _LABEL)


def is_internal(gl: Functions, namespace: int, name: int) -> bool:
    """Whether glbackend created an object. `name` must exist in `namespace`, which is BUFFER or TEXTURE."""
    label = ctypes.create_string_buffer(len(_LABEL) + 2)  # a longer label must not be truncated to ours
    gl.GetObjectLabel(namespace, name, len(label), None, label)
    return label.value == _LABEL
