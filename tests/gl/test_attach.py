"""A backend that is attached to an application's context."""

import gc
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import moderngl
import numpy as np
import pytest

from glbackend import DriverError, FrameTransform, GLBackend, GLBackendError, InferenceSession
from tests.support.application import attach_as_gpu, open_application, run_with_display
from tests.support.helpers import assert_same_bits, make_model, make_node, make_random_array


@pytest.fixture
def app(backend):
    with open_application(backend.device.index) as app:
        yield app


def set_non_default_state(app):
    context = app.context
    data = context.buffer(reserve=2**16)
    for unit in range(12):
        data.bind_to_storage_buffer(unit, 256 * unit, 64 + 16 * unit)
    app.call("BindBufferBase", 0x90D2, 1, data.glo)
    data.bind_to_uniform_block(0, 512, 128)
    texture = context.texture((8, 8), 4, dtype="f4")
    texture.build_mipmaps()
    for unit in range(6):
        texture.bind_to_image(unit, write=False, level=unit % 3)
    texture.use(0)
    context.sampler(filter=(moderngl.LINEAR_MIPMAP_LINEAR, moderngl.LINEAR)).use(0)
    texture.use(3)
    app.call("UseProgram", context.compute_shader("#version 430\nlayout(local_size_x = 1) in; void main() {}").glo)
    for target in (0x8892, 0x8A11, 0x90D2, 0x88EB, 0x88EC, 0x8F36, 0x8F37, 0x9192):
        app.call("BindBuffer", target, context.buffer(reserve=16).glo)
    for name, value in ((0x0CF0, 1), (0x0CF2, 77), (0x0CF3, 2), (0x0CF4, 3), (0x0CF5, 8), (0x0D05, 2)):
        app.call("PixelStorei", name, value)
    framebuffers = [context.framebuffer(context.renderbuffer((4, 4))) for _ in range(2)]
    for target, framebuffer in zip((0x8CA8, 0x8CA9), framebuffers, strict=True):
        app.call("BindFramebuffer", target, framebuffer.glo)
    app.call("BlendFuncSeparatei", 1, 0x0300, 1, 0, 0x0304)
    app.call("Disable", 0x884F)
    app.call("Disable", 0x8D69)


@pytest.mark.parametrize("attach", [GLBackend.attach, attach_as_gpu])
def test_application_state_is_preserved_and_does_not_affect_results(app, attach, rng):
    image = make_random_array(rng, (5, 7, 3), np.uint8)
    source, target = app.create_texture(image), app.create_texture(np.zeros_like(image))
    rgba, buffer = app.create_texture(np.zeros((5, 7, 4), np.uint8)), app.context.buffer(reserve=200)
    set_non_default_state(app)
    before, moderngl_context = app.get_state(), moderngl.get_context()
    x = make_random_array(rng, (3, 5))
    model = make_model([make_node("Sum", "a b c d")], dict.fromkeys("abcd", x))
    with attach() as backend:
        session = InferenceSession(model, backend=backend)
        feeds = {"a": x, "b": backend.tensor(x, "image"), "c": x, "d": backend.wrap(buffer, x.shape, offset=8)}
        feeds["d"].write(x)
        with backend.profile() as timings:
            np.testing.assert_allclose(session.run(None, feeds)[0], 4 * x, rtol=1e-6)
        assert timings
        transform = FrameTransform()
        batch = transform.preprocess(backend.wrap(source))
        transform.postprocess(batch, backend.wrap(target))
        transform.postprocess(batch, backend.wrap(rgba))
        assert_same_bits(backend.wrap(target).numpy(), image)
        with pytest.raises(GLBackendError):
            backend.wrap(buffer.glo + 1000)
        assert app.get_state() == before
    assert app.get_state() == before
    assert moderngl.get_context() is moderngl_context


def test_close_deletes_only_the_backends_objects(app, rng):
    texture = app.create_texture(make_random_array(rng, (4, 4, 4)))
    buffer = app.context.buffer(reserve=256)
    before = app.get_live_objects()
    for attach in (GLBackend.attach, attach_as_gpu):
        with attach() as backend:
            tensors = [backend.tensor(backend.wrap(texture).numpy(), "image"), backend.clone(backend.wrap(buffer))]
            backend.read_async(tensors)
            assert app.get_live_objects() > before
        assert app.get_live_objects() == before


def test_headless_backends_leave_the_applications_context_current(app, backend, other_backend, rng):
    x = make_random_array(rng, (6,))
    buffer = app.context.buffer(x)
    with GLBackend.attach() as attached, GLBackend(backend.device) as new_backend:
        for tested_backend in (backend, attached, other_backend, new_backend, attached):
            assert_same_bits(tested_backend.tensor(x).numpy(), x)
            assert buffer.read() == x.tobytes()
        with attached.context:
            assert_same_bits(backend.tensor(x).numpy(), x)
            assert_same_bits(attached.wrap(buffer).numpy(), x)


def test_attached_backend_raises_on_another_thread(app):
    with GLBackend.attach() as backend, ThreadPoolExecutor(1) as pool:
        with pytest.raises(GLBackendError, match="not current on this thread"):
            pool.submit(backend.tensor, [1.0]).result()
        with pytest.raises(DriverError, match="no OpenGL context is current"):
            pool.submit(GLBackend.attach).result()
        assert backend.tensor([2.0]).numpy() == 2


def test_backend_of_a_destroyed_context_does_not_affect_a_new_context(backend):
    with open_application(backend.device.index):
        stale = GLBackend.attach()
        x = stale.tensor([1.0])
    with open_application(backend.device.index) as app, GLBackend.attach() as new_backend:
        y = new_backend.tensor([2.0])
        before = app.get_live_objects()
        with pytest.raises(GLBackendError, match="destroyed"):
            x.numpy()
        del stale, x
        gc.collect()
        assert app.get_live_objects() == before
        assert y.numpy() == 2


def test_pending_application_error_is_logged_and_not_raised(app, caplog):
    with GLBackend.attach() as backend:
        app.call("Enable", 0)
        assert backend.tensor([3.0]).numpy() == 3
    assert "0x0500" in caplog.text


def test_attached_and_headless_backends_work_in_a_glx_window():
    script = """
        import glfw, moderngl, numpy as np
        from glbackend import GLBackend

        assert glfw.init()
        window = glfw.create_window(64, 64, "test", None, None)
        glfw.make_context_current(window)
        assert glfw.get_glx_context(window)
        context = moderngl.create_context()
        x = np.arange(32, dtype=np.uint8).reshape(2, 4, 4)
        texture = context.texture((4, 2), 4, x)
        with GLBackend() as headless, GLBackend.attach() as attached:
            y = headless.tensor(attached.wrap(texture).numpy()[::-1]).numpy()
            attached.wrap(texture).write(y)
        assert texture.read() == x[::-1].tobytes()
        context.clear(1.0, 0.0, 0.0)
        assert context.screen.read()[:3] == bytes([255, 0, 0])
        print("passed")
    """
    result = run_with_display(sys.executable, "-c", textwrap.dedent(script), cwd=Path(__file__).parents[2])
    assert "passed" in result.stdout, result.stdout + result.stderr


def test_wrap_rejects_objects_of_another_context(backend):
    with open_application(backend.device.index) as other:
        other_objects = other.context.texture((3, 3), 4), other.context.buffer(reserve=32)
    with open_application(backend.device.index) as app, GLBackend.attach() as attached:
        app.context.texture((4, 4), 4), app.context.buffer(reserve=64)
        for other_object in other_objects:
            with pytest.raises(GLBackendError, match="context"):
                attached.wrap(other_object)
