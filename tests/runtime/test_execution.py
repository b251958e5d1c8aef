"""The examples of a user's own operator and of the two stages."""

import custom_operator
import numpy as np
import pytest
import two_stages

from glbackend import Execution, GLBackend, GLBackendError
from glbackend import functional as F
from tests.support.helpers import assert_matches, make_random_array


def compute_sobel(x):
    padded = np.pad(x.astype(np.float64), [(0, 0)] * (x.ndim - 2) + [(1, 1)] * 2, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (-2, -1))
    weights = np.outer([1, 2, 1], [-1, 0, 1])
    return np.hypot((windows * weights).sum((-2, -1)), (windows * weights.T).sum((-2, -1))).astype(x.dtype)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float16, 1e-3)])
@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_one_shader_supports_each_storage_and_dtype(backend, rng, storage, dtype, tolerance):
    array = make_random_array(rng, (2, 3, 9, 13), dtype)
    execution, x = custom_operator.Sobel(backend), backend.tensor(array, storage)
    (y,) = execution.outputs_for([x])
    execution.onResize([x], [y])
    execution.onExecute([x], [y])
    assert y.storage == storage
    assert_matches([y.numpy()], [compute_sobel(array)], tolerance)


def test_new_size_compiles_nothing(backend):
    execution, counts = custom_operator.Sobel(backend), set()
    for size in (5, 6, 70):
        F.execute(execution, backend.tensor(np.ones((size, size), np.float32)))
        counts.add(len(backend.programs))
    assert len(counts) == 1


@pytest.mark.parametrize("lengths", [(0, 2, 0, 3, 0, 4, 1, 2, 2), (3, 2, 3, 3, 0, 0, 2, 5, 0)])
def test_scalar_and_list_params_reach_the_shader(backend, tmp_path, lengths):
    params, elements = {}, []
    for param_index, length in enumerate(lengths):  # 0 stands for a scalar
        name, kind = f"p{param_index}", (int, float)[param_index % 2]
        values = [kind(len(elements) + index + 1) for index in range(length or 1)]
        params[name] = values if length else values[0]
        elements += [f"{name}[{index}]" for index in range(length)] or [name]
    shader = tmp_path / "parameters.comp"
    stores = "".join(f"y_store({index}, float({element}));" for index, element in enumerate(elements))
    shader.write_text(f"void main() {{ {stores} }}")

    class Parameters(Execution):
        def output_specs(self, inputs):
            return list(inputs)

        def onResize(self, inputs, outputs):
            self.dispatch(shader, writes={"y": outputs[0]}, params=params, threads=1)

    (y,) = F.execute(Parameters(backend), backend.tensor(np.zeros(len(elements), np.float32)))
    np.testing.assert_array_equal(y.numpy(), np.arange(len(elements)) + 1)


def test_compile_error_names_the_file_and_line(tmp_path):
    shader = tmp_path / "typo.comp"
    shader.write_text("void main() {\n\n  y_store(THREAD, undeclared);\n}\n")

    class Typo(Execution):
        def output_specs(self, inputs):
            return list(inputs)

        def onResize(self, inputs, outputs):
            self.dispatch(shader, writes={"y": outputs[0]}, threads=1)

    with GLBackend() as backend, pytest.raises(GLBackendError, match=r"(?s)typo\.comp.*0[:(]3\b.*undeclared"):
        F.execute(Typo(backend), backend.tensor(np.ones(1, np.float32)))


def test_custom_operator_example_draws_a_ring(capsys):
    custom_operator.main()
    lines = capsys.readouterr().out.split()
    assert lines[8] == "." * 7 + "##" + "." * 23 + "##" + "." * 7


def test_two_stages_example_matches_every_frame(capsys):
    two_stages.main()
    assert "10 of 10 frames" in capsys.readouterr().out
