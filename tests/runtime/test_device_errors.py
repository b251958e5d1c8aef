"""An index error that a shader finds belongs to its run and to the tensors derived from it, and to nothing else."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from glbackend import Execution, FrameTransform, GLBackend, GLUnary, InferenceSession, InvalidArgumentError
from glbackend import functional as F
from tests.support.application import open_application

TABLE = np.float32([10, 20, 30])
GATHER = "g (float[n] x, int64[k] i) => (float[k] y) { y = Gather(x, i) }"


@pytest.fixture(
    scope="module", params=[(True, True), (False, True), (False, False)], ids=["software", "gpu", "unchecked"]
)
def backend(request, unchecked_backend):
    is_software, is_checked = request.param
    with GLBackend(dataclasses.replace(unchecked_backend.device, software=is_software), checked=is_checked) as backend:
        yield backend


def open_session(text, backend):
    return InferenceSession(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]>{text}'), backend=backend)


def gather_element(backend, index):
    return F.take(backend.tensor(TABLE), backend.tensor(np.int32([index])))


def assert_raises_index_error(function, index):
    with pytest.raises(InvalidArgumentError, match=f"Gather: index {index} is out of range"):
        function()


def test_each_result_raises_its_own_error_at_every_read(backend):
    session = open_session(GATHER, backend)
    first, good, second = (session.run(None, {"x": TABLE, "i": [index]}, as_tensors=True)[0] for index in (7, 1, -9))
    for _ in range(2):
        assert session.run(None, {"x": TABLE, "i": [2]})[0] == 30
        assert_raises_index_error(second.numpy, -9)
        assert good.numpy() == 20
        assert_raises_index_error(first.numpy, 7)


def test_error_is_independent_of_the_thread(backend):
    with ThreadPoolExecutor(1) as pool:
        bad = pool.submit(gather_element, backend, 3).result()
        assert pool.submit(gather_element(backend, 0).numpy).result() == 10
    assert_raises_index_error(bad.numpy, 3)


@pytest.mark.parametrize("is_read_first", [False, True])
def test_derived_tensors_raise(backend, is_read_first):
    bad, good = gather_element(backend, 5), gather_element(backend, 1)
    if is_read_first:
        assert_raises_index_error(bad.numpy, 5)
    negation = open_session("g (float[n] x) => (float[n] y) { y = Neg(x) }", backend)

    def copy_to_image(x):
        backend.copy(x, image := backend.empty(1, storage="image"))
        return image

    functions = [
        F.neg, backend.clone, copy_to_image, lambda x: x.reshape(1, 1), lambda x: good + x * 0,
        backend.compile(lambda x: x + good), lambda x: backend.compile(lambda y: x + y)(good),
        lambda x: negation.run(None, {"x": x}, as_tensors=True)[0],
        lambda x: negation.run(None, {"x": x}, out={"y": backend.empty(1)})[0],
    ]  # fmt: skip
    for function in functions:
        for _ in range(3):  # later small calls are deferred
            derived = function(bad)
            assert np.isfinite(function(good).numpy()).all()
            assert_raises_index_error(derived.numpy, 5)
    assert_raises_index_error(lambda: negation.run(None, {"x": bad}), 5)
    assert_raises_index_error(backend.read_async([good, bad]).result, 5)


def test_overwriting_a_tensor_clears_its_error(backend):
    good, negation = gather_element(backend, 1), GLUnary(backend, "neg")
    negation.onResize([good], [backend.empty(1)])
    session = open_session(GATHER, backend)
    writers = [
        lambda y: y.write(np.float32([-20])),
        lambda y: backend.copy(-good, y),
        lambda y: negation.onExecute([good], [y]),
        lambda y: session.run(None, {"x": -TABLE, "i": [1]}, out={"y": y}),
    ]
    for write in writers:
        write(target := gather_element(backend, 4))
        assert target.numpy() == -20


def test_frame_transform_clears_the_error_of_its_target(backend):
    image = backend.tensor(np.ones((1, 1, 1, 1), np.float32))
    target = gather_element(backend, 4).reshape(1, 1)
    assert FrameTransform(channels="gray").postprocess(image, out=target).numpy() == 1


def test_temporary_image_keeps_no_error_for_the_next_run(backend):
    class CopyThroughImage(Execution):
        def output_specs(self, inputs):
            return [inputs[0]]

        def onResize(self, inputs, outputs):
            self.copy(self.convert(inputs[0], inputs[0].spec._replace(storage="image")), outputs[0])

    execution = CopyThroughImage(backend)
    assert_raises_index_error(F.execute(execution, gather_element(backend, 3))[0].numpy, 3)
    assert F.execute(execution, gather_element(backend, 2))[0].numpy() == 30


def test_error_belongs_to_every_output_of_the_run(backend):
    session = open_session(
        """g (float[n] x, int64[k] i) => (float[k] y, int64[1] s, float[n] z) {
            y = Gather(x, i) s = Shape(y) z = Identity(x) }""",
        backend,
    )
    x = backend.tensor(TABLE)
    for names in (["s"], ["z"]):
        feeds = {"x": x, "i": [8]}
        assert_raises_index_error(lambda names=names, feeds=feeds: session.run(names, feeds), 8)
        assert_raises_index_error(session.submit(names, feeds, as_tensors=True).result, 8)
        assert_raises_index_error(session.run(names, feeds, as_tensors=True)[0].numpy, 8)
    assert x.numpy().tolist() == TABLE.tolist()


def test_run_that_fails_on_the_host_leaves_no_error_behind(backend):
    session = open_session(
        """g (float[n] x, int64[k] i, int64[1] s, int64 n) => (float[k] y) {
            g = Gather(x, i)
            l = Loop(n, , g) <body = b (int64 t, bool c, float[k] v) => (bool d, float[k] w) {
                d = Identity(c) w = Neg(v) }>
            y = Reshape(l, s) }""",
        backend,
    )
    with pytest.raises(InvalidArgumentError, match="cannot reshape"):
        session.run(None, {"x": TABLE, "i": [7, 0], "n": 1, "s": [1]})
    assert session.run(None, {"x": TABLE, "i": [1], "n": 1, "s": [1]})[0] == -20


@pytest.mark.parametrize("bad_step", [None, 3, 390])
def test_long_loop_without_read_back_keeps_its_error_in_bounded_memory(unchecked_backend, bad_step):
    backend = unchecked_backend
    table, good, bad = (backend.tensor(array) for array in (TABLE, np.int32([0]), np.int32([6])))
    total = backend.tensor(np.float32([0]))
    for step in range(400):
        total = total + F.take(table, bad if step == bad_step else good)
        assert len(total.allocation.error_checks) <= 128
    if bad_step is None:
        assert total.numpy() == 4000
    else:
        assert_raises_index_error(total.numpy, 6)


def test_write_to_an_external_buffer_raises_at_once(unchecked_backend):
    with open_application(unchecked_backend.device.index) as application, GLBackend.attach() as attached:
        buffer = application.context.buffer(reserve=4)
        target = attached.wrap(buffer)
        assert_raises_index_error(lambda: attached.copy(gather_element(attached, 9), target), 9)
        buffer.write(np.float32([1]))
        assert target.numpy() == 1
