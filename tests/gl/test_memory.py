"""The finalizers of GL objects."""

import sys

import pytest

from glbackend.gl.memory import Allocation, BufferTexture
from glbackend.gl.uniforms import UniformBuffer


@pytest.mark.parametrize("object_type", [Allocation, BufferTexture, UniformBuffer])
def test_finalizer_is_silent_after_an_interrupted_constructor(object_type, monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "unraisablehook", errors.append)
    uninitialized = object_type.__new__(object_type)
    del uninitialized
    assert not errors
