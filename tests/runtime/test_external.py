import numpy as np
import pytest

from glbackend import (
    FrameTransform,
    GLBackend,
    GLPermute,
    InferenceSession,
    InvalidArgumentError,
    UnsupportedError,
)
from tests.support.application import attach_as_gpu, open_application
from tests.support.helpers import assert_same_bits, make_model, make_node, make_random_array

RGB, RGBA, UNSIGNED_BYTE, FLOAT = 0x1907, 0x1908, 0x1401, 0x1406


@pytest.fixture(scope="module")
def app(backend):
    with open_application(backend.device.index) as app:
        yield app


@pytest.fixture(scope="module")
def attached(app):
    with attach_as_gpu() as backend:
        yield backend


def assert_reads_and_writes(tensor, read, first, second):
    assert_same_bits(tensor.numpy(), first)
    tensor.write(second)
    assert_same_bits(read(), second)
    assert_same_bits(tensor.numpy(), second)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4"])
def test_color_formats_round_trip(app, attached, rng, dtype, channels):
    first, second = (make_random_array(rng, (9, 13, channels), dtype) for _ in range(2))
    texture = app.create_texture(first)
    assert_reads_and_writes(
        attached.wrap(texture), lambda: np.frombuffer(texture.read(), dtype).reshape(9, 13, -1), first, second
    )


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 4), ("u1", 3), ("i2", 2), ("i4", 1), ("u4", 4)])
def test_integer_formats_round_trip(app, attached, rng, dtype, channels):
    first, second = (make_random_array(rng, (3, 5, channels), dtype) for _ in range(2))
    texture = app.create_texture(first, dtype=dtype)
    assert_reads_and_writes(
        attached.wrap(texture), lambda: np.frombuffer(texture.read(), dtype).reshape(3, 5, -1), first, second
    )


@pytest.mark.parametrize(
    ("internal_format", "layout"),
    [(0x8C43, RGBA), (0x8C41, RGB), (0x8058, RGBA), (RGBA, RGBA), (RGB, RGB)],
    ids=["srgb8_alpha8", "srgb8", "rgba8", "unsized_rgba", "unsized_rgb"],
)
def test_raw_names_keep_every_stored_byte(app, attached, internal_format, layout):
    first = np.repeat(np.arange(256, dtype=np.uint8), 4 if layout == RGBA else 3).reshape(16, 16, -1)
    name = app.create_raw_texture(internal_format, layout, UNSIGNED_BYTE, first)
    tensor = attached.wrap(name, kind="texture")
    assert_reads_and_writes(
        tensor, lambda: app.read_raw_texture(name, layout, UNSIGNED_BYTE, first), first, first[::-1].copy()
    )
    transform = FrameTransform(flip=True, channels="rgba")
    batch = transform.preprocess(tensor)
    np.testing.assert_allclose(batch.numpy()[0, 0], first[..., 0] / 255, atol=1e-6)
    FrameTransform(channels="rgba").postprocess(batch, tensor)
    assert_same_bits(app.read_raw_texture(name, layout, UNSIGNED_BYTE, first), first)


def test_packed_floats_appear_as_float32(app, attached):
    first = np.arange(1, 25, dtype=np.float32).reshape(2, 4, 3) / 4
    name = app.create_raw_texture(0x8C3A, RGB, FLOAT, first)  # R11F_G11F_B10F
    assert_reads_and_writes(
        attached.wrap(name, kind="texture"), lambda: app.read_raw_texture(name, RGB, FLOAT, first), first, 2 * first
    )


def test_depth_texture_is_read_only(app, attached, rng):
    depth = rng.random((4, 6, 1), np.float32)
    tensor = attached.wrap(app.context.depth_texture((6, 4), depth))
    np.testing.assert_allclose(tensor.numpy(), depth, atol=1e-6)
    with pytest.raises(UnsupportedError, match="holds depth"):
        tensor.write(depth)


@pytest.mark.parametrize(
    ("shape", "dtype", "offset"), [((4, 8), "f4", 0), ((7,), "f4", 0), ((3, 5), "u1", 3), ((4,), "f2", 0)]
)
@pytest.mark.parametrize("by_name", [False, True])
def test_buffers_keep_their_other_bytes(app, attached, rng, shape, dtype, offset, by_name):
    first, second = (make_random_array(rng, shape, dtype) for _ in range(2))
    before, after = b"<" * offset, b">" * 40
    buffer = app.context.buffer(before + first.tobytes() + after)
    tensor = attached.wrap(buffer.glo if by_name else buffer, shape, dtype, offset=offset)
    assert_same_bits(tensor.numpy(), first)
    tensor.write(second)
    assert buffer.read() == before + second.tobytes() + after


def test_operators_see_the_current_contents_of_an_external_object(app, attached, rng):
    x = make_random_array(rng, (4, 6, 2))
    source, target = app.create_texture(x), app.create_texture(np.zeros((6, 4, 2), np.float32))
    inputs, outputs = [attached.wrap(source)], [attached.wrap(target)]
    permute = GLPermute(attached, dims=(1, 0, 2))
    permute.onResize(inputs, outputs)
    for frame in (x, -x):
        source.write(frame)
        permute.onExecute(inputs, outputs)
        assert target.read() == frame.transpose(1, 0, 2).tobytes()


def test_in_place_texture_update_is_visible_to_the_next_draw(app, attached, rng):
    x = make_random_array(rng, (1, 8, 8, 4))
    texture, context = app.create_texture(x[0]), app.context
    state = attached.wrap(texture).view_with_shape(*x.shape)
    session = InferenceSession(make_model([make_node("Add", "x x")], {"x": x}), backend=attached)
    program = context.program(
        "#version 430\nvoid main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }",
        "#version 430\nuniform sampler2D t; out vec4 c; void main() { c = texelFetch(t, ivec2(gl_FragCoord.xy), 0); }",
    )
    screen = context.simple_framebuffer((8, 8), dtype="f4")
    screen.use()
    texture.use(0)
    for factor in (2, 4, 8):
        session.run(None, {"x": state}, out={"y": state})
        context.vertex_array(program, []).render(vertices=3)
        assert screen.read(components=4, dtype="f4") == (factor * x).tobytes()


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
def test_frames_take_one_dispatch_each_way(app, attached, rng, dtype):
    frame = (rng.random((12, 20, 4)) * (255 if dtype == "u1" else 1)).astype(dtype)
    source, target = (attached.wrap(app.create_texture(array)) for array in (frame, np.zeros_like(frame)))
    transform = FrameTransform((16, 16), "letterbox", flip=True, channels="bgr", mean=0.4, std=(0.2, 0.3, 0.4))
    with attached.profile() as timings:
        batch = transform.preprocess(source)
        transform.postprocess(batch, target)
    assert len(timings) == 2
    assert_same_bits(batch.numpy(), transform.preprocess(attached.tensor(frame)).numpy())
    assert_same_bits(target.numpy(), transform.postprocess(batch, attached.tensor(frame)).numpy())


def test_deleted_or_resized_objects_raise(app, attached):
    texture, buffer = app.create_texture(np.zeros((2, 2, 4), np.uint8)), app.context.buffer(reserve=64)
    name = app.create_raw_texture(0x8058, RGBA, UNSIGNED_BYTE, np.zeros((2, 2, 4), np.uint8))
    tensors = [attached.wrap(texture), attached.wrap(buffer), attached.wrap(name, kind="texture")]
    app.call("TexImage2D", 0x0DE1, 0, 0x8058, 1, 1, 0, RGBA, UNSIGNED_BYTE, None)
    texture.release()
    buffer.orphan(16)
    for tensor in tensors:
        with pytest.raises(InvalidArgumentError, match="after it was wrapped"):
            tensor.numpy()


def test_invalid_sources_raise(app, attached, backend):
    context = app.context
    texture, buffer, released = context.texture((2, 2), 4), context.buffer(reserve=64), context.texture((2, 2), 4)
    cases = [
        ("not ndarray", [np.zeros((2, 2))]),
        ("not TextureCube", [context.texture_cube((2, 2), 4)]),
        ("not a GL name", [0]),
        ("not a 2-D texture", [9999]),
        ("not a 2-D texture", [context.texture((2, 2), 4, samples=4)]),
        ("not a buffer", [9999, (4,)]),
        ("its own shape", [texture, (4,)]),
        ("does not fit", [buffer, (17,)]),
        ("is released", [released]),
    ]
    released.release()
    for message, arguments in cases:
        with pytest.raises(InvalidArgumentError, match=message):
            attached.wrap(*arguments)
    with pytest.raises(InvalidArgumentError, match=r"GLBackend\.attach"):
        backend.wrap(texture)


def test_buffer_is_flat_float32_by_default(app, rng):
    x = make_random_array(rng, (8,))
    buffer = app.context.buffer(x)
    with GLBackend.attach() as attached:
        tensor = attached.wrap(buffer)
        assert_reads_and_writes(tensor, lambda: np.frombuffer(buffer.read(), np.float32), x, -x)


@pytest.mark.parametrize("size", [1024, 1023])
def test_application_may_overwrite_an_input_while_the_device_is_busy(app, attached, size):
    buffer, texture = app.context.buffer(reserve=4 * size), app.create_texture(np.zeros((1, size, 1), np.float32))
    sources = [attached.wrap(buffer), attached.wrap(texture)]
    ballast = [attached.empty(2**12 if "llvmpipe" in attached.device.name else 2**26) for _ in range(2)]
    copies = []
    for step in range(8):
        buffer.write(np.full(size, step, np.float32))
        texture.write(np.full(size, step, np.float32))
        for _ in range(10):
            attached.copy(*ballast)
        copies += map(attached.clone, sources)
    assert [np.unique(x).tolist() for x in attached.read(copies)] == [[step // 2] for step in range(16)]


def test_float16_textures_round_to_nearest(app, attached, rng):
    y = (make_random_array(rng, (1, 4, 16, 16)) * 2.0 ** rng.integers(-26, 18, (1, 4, 16, 16))).astype(np.float32)
    y[0, 0, 0, :4] = np.nan, -np.inf, 65519, 65520
    texture = app.create_texture(np.zeros((16, 16, 4), np.float16))
    FrameTransform(channels="rgba", filter="nearest").postprocess(attached.tensor(y), attached.wrap(texture))
    with np.errstate(over="ignore"):
        expected = y[0].transpose(1, 2, 0).astype(np.float16)
    np.testing.assert_array_equal(np.frombuffer(texture.read(), np.float16), expected.ravel())
