"""Device selection, tensors, caches and closing."""

import dataclasses
import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from glbackend import GLBackend, GLBackendError, GLPermute
from tests.support.helpers import assert_same_bits, make_random_array, pack_reference

ROOT = Path(__file__).parents[1]


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env={**os.environ, **environment}, capture_output=True, text=True
    )


def test_default_device_is_a_gpu_if_there_is_one(unchecked_backend):
    devices = GLBackend.devices()
    assert unchecked_backend.device in devices
    assert unchecked_backend.device.software == all(device.software for device in devices)


def test_device_is_selected_by_index_or_name(backend, monkeypatch):
    monkeypatch.setenv("GLCONTEXT_DEVICE_INDEX", "99")  # glcontext's own override must not redirect us
    for selector in (backend.device.index, backend.device.name[:6].upper()):
        with GLBackend(selector) as chosen:
            assert chosen.device.name == backend.device.name
    with pytest.raises(GLBackendError, match=r"no device matches 'abacus'; the devices are \d"):
        GLBackend("abacus")


def test_software_renderer_warning_is_logged_once(backend):
    result = run_python("from glbackend import GLBackend; GLBackend(); GLBackend()")
    assert result.stderr.count("found no GPU") == int(backend.device.software)


@pytest.mark.parametrize("failure", ["no driver", "no EGL", "old driver"])
def test_missing_or_old_driver_error_has_install_advice(backend, failure):
    if failure == "old driver" and not backend.device.software:
        pytest.skip("only Mesa can report an older version")
    environment = {
        "no driver": {"__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent.json"},
        "old driver": {"MESA_GL_VERSION_OVERRIDE": "4.1"},
    }.get(failure, {})
    prelude = "import glbackend.gl.platforms as p; p.EGL._LIBRARY = 'libNone.so'; " if failure == "no EGL" else ""
    last_line = run_python(prelude + "import glbackend; glbackend.GLBackend()", **environment).stderr.splitlines()[-1]
    assert "DriverError" in last_line
    assert "OpenGL 4.3" in last_line
    assert "apt-get install libegl1" in last_line


def test_backend_works_without_onnx():
    result = run_python(
        "import sys; sys.modules['onnx'] = None\n"
        "import glbackend, numpy\n"
        "print(glbackend.GLBackend().tensor(numpy.arange(3), storage='image').numpy())\n"
        "glbackend.InferenceSession"
    )
    assert result.stdout == "[0 1 2]\n"
    assert "pip install onnx" in result.stderr


@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 4, 5), (1, 5, 41, 103)])
def test_round_trip_preserves_bits_in_each_storage(any_backend, rng, storage, shape):
    array = make_random_array(rng, shape)
    x = any_backend.tensor(array, storage)
    assert (x.shape, x.dtype, x.storage) == (shape, np.float32, storage)
    assert_same_bits(x.numpy(), array)
    assert_same_bits(x.numpy(packed=True), pack_reference(array, x.packing, x.packed_axis))


def test_tensor_accepts_any_memory_order(any_backend, rng):
    array = make_random_array(rng, (6, 8))
    read_only = array.copy()
    read_only.flags.writeable = False
    for variant in (
        array[::2, ::-1],
        np.asfortranarray(array),
        array.astype(">f4"),
        read_only,
        np.broadcast_to(array[0], (3, 8)),
    ):
        np.testing.assert_array_equal(any_backend.tensor(variant).numpy(), variant)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (2, -1)}, "negative size"),
        ({"shape": (1.5,)}, "made of integers"),
        ({"shape": (1,) * 9}, "rank 9 is over the limit of 8"),
        ({"shape": (2**20, 2**20)}, "over the limit"),
        ({"shape": (2**30,)}, "over the limit"),
        ({"shape": (2,), "dtype": "complex64"}, "not complex64"),
        ({"shape": (2,), "storage": "texture"}, "not 'texture'"),
        ({"shape": (2,), "packing": 3}, "packing is one of"),
    ],
)
def test_empty_rejects_invalid_arguments(backend, arguments, message):
    with pytest.raises(GLBackendError, match=message):
        backend.empty(**arguments)


def test_programs_are_cached_by_source_and_defines(backend):
    with GLBackend(backend.device) as new_backend:
        counts = []
        for shape, dtype in [((3, 5), "float32"), ((7, 9), "float32"), ((7, 9), "int32"), ((7, 9), "float16")]:
            x, permute = new_backend.empty(shape, dtype), GLPermute(new_backend, (1, 0))
            permute.onResize([x], permute.outputs_for([x]))
            counts.append(len(new_backend.programs))
    assert counts[0] == counts[1] == counts[2] == counts[3] - 1


def test_execute_compiles_and_allocates_nothing(backend):
    x, permute = backend.empty((3, 70, 5), storage="image"), GLPermute(backend, (2, 0, 1))
    outputs = permute.outputs_for([x])
    permute.onResize([x], outputs)
    before = len(backend.programs), backend.pool.allocated_bytes
    permute.onExecute([x], outputs)
    assert (len(backend.programs), backend.pool.allocated_bytes) == before


def test_on_resize_and_on_execute_reject_mismatched_tensors(backend, other_backend):
    x, y, permute = backend.empty((3, 3)), backend.empty((3, 3)), GLPermute(backend, (1, 0))
    with pytest.raises(GLBackendError, match="onResize before onExecute"):
        permute.onExecute([x], [y])
    with pytest.raises(GLBackendError, match=r"gives float32\[3, 3\].*outputs are float32\[9\]"):
        permute.onResize([x], [backend.empty(9)])
    permute.onResize([x], [y])
    for other, message in [
        (backend.empty((3, 4)), r"resized for float32\[3, 3\].*given float32\[3, 4\]"),
        (backend.empty((3, 3), storage="image"), "image"),
        (other_backend.empty((3, 3)), "another backend"),
        (np.zeros((3, 3), np.float32), "expected a Tensor"),
        (y, "shares its memory"),
    ]:
        with pytest.raises(GLBackendError, match=message):
            permute.onExecute([other], [y])


def test_memory_is_recycled_and_freed(backend):
    with GLBackend(backend.device) as new_backend:
        for _ in range(50):
            new_backend.empty(2**18)
        assert new_backend.pool.allocated_bytes == 2**20
        gc.collect()
        with new_backend.context:
            new_backend.pool.trim()
        assert new_backend.pool.allocated_bytes == 0


def test_closed_backend_raises_and_does_not_affect_others(backend):
    other_tensor = backend.tensor(np.arange(4))
    with GLBackend(backend.device) as closed:
        x = closed.tensor(np.ones(4))
    closed.close()
    for use in (x.numpy, lambda: closed.empty(1)):
        with pytest.raises(GLBackendError, match="closed"):
            use()
    del x
    np.testing.assert_array_equal(other_tensor.numpy(), np.arange(4))


def test_gl_errors_are_raised(backend):
    with pytest.raises(GLBackendError, match="GL error 0x0501"), backend.context:
        backend.context.gl.UseProgram(2**30)
    assert backend.tensor(np.float32(2)).numpy() == 2


def test_64_bit_dtypes_raise_without_the_int64_extension(backend):
    with GLBackend(dataclasses.replace(backend.device, extensions=frozenset())) as minimal_backend:
        np.testing.assert_array_equal(minimal_backend.tensor(np.eye(2, dtype="f4"), "image").numpy(), np.eye(2))
        with pytest.raises(GLBackendError, match="lacks GL_ARB_gpu_shader_int64"):
            minimal_backend.tensor(np.eye(2), "image")


def test_other_threads_work_after_the_application_destroys_its_current_context():
    result = run_python(
        "import concurrent.futures, glbackend, moderngl\n"
        "backend = glbackend.GLBackend()\n"
        "moderngl.create_context(standalone=True, backend='egl', libgl='libEGL.so.1').release()\n"
        "x = backend.tensor([1, 2])\n"
        "print(concurrent.futures.ThreadPoolExecutor().submit(x.numpy).result())"
    )
    assert result.stdout == "[1 2]\n", result.stderr
