"""Views read and write their base as NumPy's do."""

from unittest import mock

import numpy as np
import pytest

from glbackend import FrameTransform, GLPermute, GLUnary, InferenceSession, InvalidArgumentError
from glbackend import functional as F
from glbackend.runtime.recorder import Recorder
from tests.support.application import attach_as_gpu, open_application
from tests.support.helpers import assert_same_bits, make_model, make_node, make_random_array

LAYOUTS = {
    "buffer": {},
    "image": {"storage": "image"},
    "unpacked image": {"storage": "image", "packing": 1},
    "packed": {"packing": 8, "packed_axis": 0},
    "packed last axis": {"storage": "image", "packed_axis": -1},
}
VIEWS = {
    "row": lambda module, x: x[-1],
    "element": lambda module, x: x[0, 5, 2, ...],
    "negative steps": lambda module, x: x[::-1, 5:0:-2, ::2],
    "chained": lambda module, x: x[:, 1:][..., None, ::-1][0][::3],
    "whole": lambda module, x: x[...],
    "empty": lambda module, x: x[:, 4:2],
    "transposed": lambda module, x: module.transpose(x[:, 1:], (2, 0, 1)).T[:, 1::2],
    "reshaped": lambda module, x: x.reshape(-1, 3)[1::2],
    "reshaped row": lambda module, x: x[-1].reshape(3, 2, 5)[::-1, 1],
    "flattened": lambda module, x: x.reshape(-1),
    "unit axes": lambda module, x: module.squeeze(module.expand_dims(x[:, 2:3], 0), 2),
}


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", VIEWS)
def test_view_reads_and_writes_its_base(backend, rng, name, layout, batch_size):
    expected = make_random_array(rng, (batch_size, 6, 5))
    base = backend.tensor(expected, **LAYOUTS[layout])
    view, expected_view = VIEWS[name](F, base), VIEWS[name](np, expected)
    assert_same_bits(view.numpy(), expected_view)
    expected_view[...] = make_random_array(rng, expected_view.shape)
    view.write(expected_view)
    assert_same_bits(base.numpy(packed=True), backend.tensor(expected, **LAYOUTS[layout]).numpy(packed=True))
    assert_same_bits(view.numpy(), expected_view)
    expected[...] = make_random_array(rng, expected.shape)
    base.write(expected)
    assert_same_bits(view.numpy(), expected_view)


@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64"])
def test_assignment_preserves_adjacent_elements(any_backend, rng, dtype, storage):
    expected, values = make_random_array(rng, (5, 7), dtype), make_random_array(rng, (3, 3), dtype)
    tensor = any_backend.tensor(expected, storage)
    tensor[::-2, 1::2] = expected[::-2, 1::2] = values
    assert_same_bits(tensor.numpy(), expected)


def test_assignment_works_over_the_buffer_size_limit(small_backend, rng):
    expected = make_random_array(rng, (60, 70))
    tensor = small_backend.tensor(expected)
    tensor[1:, ::-1] = expected[1:, ::-1] = make_random_array(rng, (59, 70))
    assert_same_bits(tensor.numpy(), expected)


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_assignment_broadcasts_casts_and_overlaps(backend, storage):
    def assign_elements(x, convert):
        x[0] = 7
        x[:, 1] = [1, 2, 3, 4]
        x[1:3] = convert(np.int32([[[5, 6, 7, 8]]]))
        x[1:] = x[:-1]
        x[...] = x.T
        x[::-1] = x
        x[2] += 0.5
        x[3, 3] = x[0, 1]
        return x

    array = np.arange(16, dtype=np.float32).reshape(4, 4)
    actual = assign_elements(backend.tensor(array, storage), backend.tensor)
    assert_same_bits(actual.numpy(), assign_elements(array, np.asarray))


@pytest.mark.parametrize("value", [np.ones(2), np.ones((2, 3)), 300, "text", [[1], [1, 2]], None])
def test_invalid_assignment_raises_and_writes_nothing(backend, value):
    tensor = backend.tensor(np.zeros((2, 3), np.uint8))
    with pytest.raises(InvalidArgumentError):
        tensor[0] = value
    assert not tensor.numpy().any()


def test_reshape_of_a_transposed_view_reaches_the_base(backend):
    base = backend.tensor(np.zeros((2, 3), np.int32))
    base.T.reshape(-1)[1:4] = [1, 2, 3]
    assert base.numpy().tolist() == [[0, 2, 0], [1, 3, 0]]


def test_augmented_assignment_rebinds_the_name(backend):
    base = backend.tensor(np.zeros((2, 3), np.float32))
    row = base[0]
    row += 1
    assert (row.numpy().sum(), base.numpy().sum()) == (3, 0)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_broadcast_view_follows_its_base_and_is_read_only(backend, batch_size):
    base = backend.tensor(np.zeros((1, 3), np.float32))
    view = F.broadcast_to(base, (batch_size, 3))
    assert not view.numpy().any()
    base[0, 1] = 5
    assert view.numpy().tolist() == [[0, 5, 0]] * batch_size
    for target in (view, view[0], view.reshape(-1)):
        with pytest.raises(InvalidArgumentError, match="read-only"):
            target.write(np.ones(target.shape, np.float32))


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize(
    "function",
    [lambda x: x.astype(np.float32), F.clip, lambda x: F.concat([x]), lambda x: F.max(x, axis=()), F.permute],
)
def test_other_results_do_not_alias_their_operand(backend, function, batch_size):
    base = backend.tensor(np.zeros((batch_size, 3), np.float32))
    for operand in (base, base[0]):
        function(operand)[...] = 1
        assert not operand.numpy().any()


def test_layout_function_that_returns_its_input_returns_the_view(backend):
    base = backend.tensor(np.zeros((2, 3), np.float32))
    F.to_storage(base[1], "buffer")[...] = 1
    assert base.numpy().tolist() == [[0, 0, 0], [1, 1, 1]]


def test_unchanged_view_is_gathered_once(backend):
    view = backend.tensor(np.zeros((2, 3), np.float32))[1]
    with backend.profile() as timings:
        for _ in range(3):
            F.neg(view)
    assert len(timings) == 4


@pytest.mark.parametrize("batch_size", [1, 2])
def test_copy_and_execution_write_through_a_view(backend, batch_size):
    base = backend.tensor(np.zeros((batch_size, 3), np.float32))
    row, column = base[-1], base[:, 0]
    assert not column.numpy().any()
    backend.copy(backend.tensor(np.float32([1, 2, 3]), "image"), row)
    assert column.numpy()[-1] == 1
    negate = GLUnary(backend, "neg")
    negate.onResize([row], [row])
    negate.onExecute([row], [row])
    assert base.numpy().tolist() == [[0, 0, 0]] * (batch_size - 1) + [[-1, -2, -3]]
    assert column.numpy()[-1] == -1
    ones = backend.tensor(np.ones(base.shape, np.float32))
    permute = GLPermute(backend, (0, 1))
    permute.onResize([ones], [base])
    permute.onExecute([ones], [base])
    assert column.numpy().tolist() == [1] * batch_size


def test_session_writes_outputs_into_views(backend):
    feeds = {"x": np.float32([[1, 2]])}
    nodes = [make_node("Neg", "x", "y"), make_node("Identity", "x", "z")]
    session = InferenceSession(make_model(nodes, feeds, outputs=("y", "z")), backend=backend)
    state = backend.tensor(np.float32([[1, 2], [3, 4], [5, 6]]))
    session.run(None, {"x": state[:1]}, out={"y": state[:1], "z": state[2:]})
    assert state.numpy().tolist() == [[-1, -2], [3, 4], [1, 2]]
    with pytest.raises(InvalidArgumentError, match="same tensor"):
        session.run(None, feeds, out={"y": state[:1], "z": state[None, 0, ::-1]})
    with pytest.raises(InvalidArgumentError, match="read-only"):
        session.run(None, feeds, out={"y": state[1:2], "z": F.broadcast_to(state[0], (1, 2))})
    assert state.numpy().tolist() == [[-1, -2], [3, 4], [1, 2]]


@pytest.mark.parametrize("batch_size", [1, 2])
def test_frame_transform_writes_into_views(backend, rng, batch_size):
    frame = rng.integers(1, 256, (4, 4, 3), np.uint8)
    batch = backend.tensor(np.zeros((batch_size, 3, 4, 4), np.float32))
    canvas, expected = backend.tensor(np.zeros((6, 7, 3), np.uint8)), np.zeros((6, 7, 3), np.uint8)
    FrameTransform().preprocess(backend.tensor(frame), out=batch[-1:])
    np.testing.assert_allclose(batch.numpy()[-1], frame.transpose(2, 0, 1) / 255, rtol=1e-6)
    FrameTransform().postprocess(batch[-1:], out=canvas[1:5, :4])
    expected[1:5, :4] = frame
    assert_same_bits(canvas.numpy(), expected)


@pytest.mark.parametrize("channel_count", [3, 4])
def test_view_reads_and_writes_a_wrapped_texture(backend, rng, channel_count):
    expected = rng.integers(0, 256, (8, 8, channel_count), np.uint8)
    with open_application(backend.device.index) as application, attach_as_gpu() as attached:
        texture = application.create_texture(np.zeros_like(expected))
        view = attached.wrap(texture)[:4, 2:6]
        view.numpy()
        texture.write(expected.tobytes())
        assert_same_bits(view.numpy(), expected[:4, 2:6])
        FrameTransform().postprocess(attached.tensor(np.ones((1, 3, 4, 4), np.float32)), out=view)
        expected[:4, 2:6] = 255
        assert texture.read() == expected.tobytes()


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda target, x: target.__setitem__(0, 1),
        lambda target, x: target.write(np.ones((2, 2), np.float32)),
        lambda target, x: target[0].write(np.ones(2, np.float32)),
        lambda target, x: x.backend.copy(x, target),
    ],
)
def test_write_inside_a_compiled_function_raises(backend, write, captured):
    state, x = (backend.tensor(np.zeros((2, 2), np.float32)) for _ in range(2))
    with pytest.raises(InvalidArgumentError, match="cannot write"):
        backend.compile(lambda t: write(state if captured else t, t))(x)
    assert not state.numpy().any()


@pytest.mark.parametrize("batch_size", [1, 2])
def test_compiled_function_reads_views_in_each_call_and_returns_copies(backend, batch_size):
    base = backend.tensor(np.zeros((batch_size, 2), np.float32))
    row = base[0]
    compiled = backend.compile(lambda t, u: (t[0], u + row, t))
    for value in (1, 2, 3):
        base[...] = value
        results = compiled(base, row)
        assert [y.numpy().max() for y in results] == [value, 2 * value, value]
        for y in results:
            y[...] = -1
        assert base.numpy().min() == value


SIZED_VIEWS = {
    "transposed": lambda x, n: x.T,
    "prefix": lambda x, n: x[:, : n // 2],
    "index": lambda x, n: x[:, n - 3],
    "negative step": lambda x, n: x[::-1, n - 2 : 1 : -2],
    "chained": lambda x, n: x[:, 1:].reshape(-1, 2)[n // 3 :],
}


@pytest.mark.parametrize("layout", ["buffer", "image", "packed"])
@pytest.mark.parametrize("name", SIZED_VIEWS)
def test_view_reads_and_writes_its_base_for_many_sizes(backend, rng, name, layout):
    for size in [*range(20, 32), 3, 4, 5, 64]:
        expected = make_random_array(rng, (2 + size % 3, size, 4))
        base = backend.tensor(expected, **LAYOUTS[layout])
        view, expected_view = SIZED_VIEWS[name](base, size), SIZED_VIEWS[name](expected, size)
        assert_same_bits(view.numpy(), expected_view)
        values = make_random_array(rng, view.shape)
        view.write(values)
        expected.flat[SIZED_VIEWS[name](np.arange(expected.size).reshape(expected.shape), size)] = values
        assert_same_bits(base.numpy(), expected)


@pytest.mark.parametrize("name", SIZED_VIEWS)
def test_new_sizes_of_a_view_are_seldom_recorded(backend, name):
    def copy_views(sizes):
        for size in sizes:
            source, target = backend.empty((3, size, 4)), backend.empty((3, size, 4))
            SIZED_VIEWS[name](target, size)[...] = SIZED_VIEWS[name](source, size)

    copy_views(range(100, 124))
    with mock.patch.object(Recorder, "dispatch", autospec=True, side_effect=Recorder.dispatch) as dispatch:
        copy_views(range(124, 164))
    assert dispatch.call_count <= 4
