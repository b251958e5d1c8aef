"""Bare GL names. Each test has a new context, in which texture names and buffer names overlap."""

import numpy as np
import pytest

from glbackend import GLBackend, InvalidArgumentError
from glbackend import functional as F
from tests.support.application import attach_as_gpu, open_application
from tests.support.helpers import assert_same_bits

PIXELS = np.arange(16, dtype=np.uint8).reshape(2, 2, 4)
VALUES = np.float32([1, 2, 3, 4])


@pytest.fixture
def app(backend):
    with open_application(backend.device.index) as app:
        yield app


def create_internal_objects(backend):
    return [F.neg(backend.tensor(VALUES, storage)) for storage in ("buffer", "image") for _ in range(4)]


def test_ambiguous_name_needs_a_kind(app):
    textures, buffers = (
        {create().glo for _ in range(4)}
        for create in (lambda: app.create_texture(PIXELS), lambda: app.context.buffer(VALUES))
    )
    name = min(textures & buffers)
    with GLBackend.attach() as backend:
        with pytest.raises(InvalidArgumentError, match="both a texture and a buffer"):
            backend.wrap(name)
        assert_same_bits(backend.wrap(name, kind="texture").numpy(), PIXELS)
        for options in ({"kind": "buffer"}, {"shape": 4}, {"dtype": np.float32}):
            assert_same_bits(backend.wrap(name, **options).numpy(), VALUES)
        with pytest.raises(InvalidArgumentError, match="its own shape"):
            backend.wrap(name, 4, kind="texture")


@pytest.mark.parametrize("kind", ["texture", "buffer"])
def test_internal_objects_are_not_candidates(app, kind):
    with attach_as_gpu() as backend, GLBackend.attach() as other_backend:
        created = [app.create_texture(PIXELS) if kind == "texture" else app.context.buffer(VALUES) for _ in range(4)]
        names = {each.glo for each in created}
        tensors = create_internal_objects(backend) + create_internal_objects(other_backend)
        internal_names = {name for each, name in app.get_live_objects() if each in ("Texture", "Buffer")} - names
        assert tensors
        assert internal_names
        for name in names:
            assert_same_bits(backend.wrap(name).numpy(), PIXELS if kind == "texture" else VALUES)
        for name in internal_names:
            for options in ({}, {"kind": "texture"}, {"shape": 1}):
                with pytest.raises(InvalidArgumentError, match="of the application"):
                    backend.wrap(name, **options)


@pytest.mark.parametrize("kind", ["texture", "image"])
def test_invalid_kind(app, kind):
    with GLBackend.attach() as backend, pytest.raises(InvalidArgumentError, match=r"kind (is|must be)"):
        backend.wrap(app.context.buffer(VALUES), kind=kind)
