"""The default memory limit, for each value that a driver may report as its dedicated memory."""

import math
from types import SimpleNamespace

import pytest

from glbackend.gl import memory_limit

GIB = 2**30


@pytest.mark.parametrize(
    ("software", "has_extension", "reported_bytes", "expected_limit"),
    [
        (True, True, -704 * GIB, 12 * GIB),  # Mesa 26's llvmpipe reports undefined values
        (True, True, 704 * GIB, 12 * GIB),
        (True, False, 0, 12 * GIB),
        (False, True, 8 * GIB, 20 * GIB),
        (False, True, -704 * GIB, math.inf),
        (False, False, 0, math.inf),
    ],
)
def test_default_memory_limit_ignores_undefined_sizes(
    monkeypatch, software, has_extension, reported_bytes, expected_limit
):
    monkeypatch.setattr(memory_limit, "_get_host_memory_bytes", lambda: 16 * GIB)
    device = SimpleNamespace(software=software, extensions={"GL_NVX_gpu_memory_info"} if has_extension else set())
    context = SimpleNamespace(device=device, gl=SimpleNamespace(get_integer=lambda name: reported_bytes // 1024))
    assert memory_limit.get_memory_limit(context, None) == expected_limit
