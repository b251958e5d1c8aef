"""The limit on the total size of a backend's tensors."""

import contextlib
import math
import os
from pathlib import Path

from glbackend.errors import InvalidArgumentError
from glbackend.gl.context import Context

_DEDICATED_VIDEO_MEMORY_KIB = 0x9047
_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def get_memory_limit(context: Context, requested_limit: int | None) -> float:
    """Return `requested_limit`, validated, or else the default limit in bytes.

    The default is the GPU's memory plus three quarters of the host's, into which drivers spill. It is infinite if
    either size is unknown.
    """
    if requested_limit is not None:
        if not isinstance(requested_limit, int | float) or not requested_limit > 0:
            raise InvalidArgumentError(f"memory_limit must be a positive number of bytes, not {requested_limit!r}")
        return requested_limit
    device = context.device
    if not hasattr(os, "sysconf") or not (device.software or "GL_NVX_gpu_memory_info" in device.extensions):
        return math.inf
    # A software renderer has no dedicated memory. Mesa 26's llvmpipe lists the extension but returns undefined values.
    dedicated_bytes = 0 if device.software else 1024 * context.gl.get_integer(_DEDICATED_VIDEO_MEMORY_KIB)
    return dedicated_bytes + _get_host_memory_bytes() * 3 // 4 if dedicated_bytes >= 0 else math.inf


def _get_host_memory_bytes() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):  # the file holds "max" if there is no limit
            sizes.append(int(Path(path).read_text()))
    return min(sizes)
